/* SPDX-License-Identifier: MIT */
/* The driver's exports that only sleeping needs. */
#pragma once

#include "preload/driver.h"

#define SLEEP_FUNCTIONS(X)                \
	X(cuCtxDestroy)                   \
	X(cuCtxSynchronize)               \
	X(cuDeviceGetCount)               \
	X(cuGetErrorString)               \
	X(cuMemAddressFree)               \
	X(cuMemAddressReserve)            \
	X(cuMemAlloc)                     \
	X(cuMemCreate)                    \
	X(cuMemExportToShareableHandle)   \
	X(cuMemFree)                      \
	X(cuMemGetAllocationGranularity)  \
	X(cuMemImportFromShareableHandle) \
	X(cuMemMap)                       \
	X(cuMemRelease)                   \
	X(cuMemSetAccess)                 \
	X(cuMemUnmap)                     \
	X(cuMemcpyPeerAsync)

/* These are NULL where the driver lacks them. */
#define OPTIONAL_FUNCTIONS(X)           \
	X(cuDeviceGetDefaultMemPool)    \
	X(cuDeviceGetGraphMemAttribute) \
	X(cuMemPoolGetAttribute)        \
	X(cuMemPoolTrimTo)

#define SLEEP_FIELD(name) __typeof__(name) *name;

struct functions {
	SLEEP_FUNCTIONS(SLEEP_FIELD)
	OPTIONAL_FUNCTIONS(SLEEP_FIELD)
	CUresult (*cuCtxSetFlags)(unsigned int flags);
	CUresult (*cuCtxGetFlags)(unsigned int *flags);
};

/* Constant once functions_find() has returned. */
extern struct functions cuda;

/* Whether the driver, which is loaded, has all that are not optional. Any thread may ask. */
bool functions_find(void);

const char *describe(CUresult result);

/* 0 for an attribute that the driver does not know. */
int attribute_of(CUdevice device, CUdevice_attribute attribute);

static inline void pop_context(const CUresult *pushed)
{
	CUcontext left;

	if (*pushed == CUDA_SUCCESS)
		driver->cuCtxPopCurrent(&left);
}

/* Makes the context current to the end of the block, or returns the driver's failure. */
#define TRY_IN_CONTEXT(context)                                                         \
	CLEANUP(pop_context) const CUresult pushed = driver->cuCtxPushCurrent(context); \
	TRY(pushed)

#define TRY(call)                          \
	do {                               \
		CUresult tried = (call);   \
		if (tried != CUDA_SUCCESS) \
			return tried;      \
	} while (0)
