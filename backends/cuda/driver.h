/* SPDX-License-Identifier: MIT */
/* The driver's functions that the back end uses, and how it enters a device's context. */
#pragma once

#include <stdatomic.h>

#include "backends/cuda/loader.h"
#include "lib/base/util.h"

#define CUDA_BACKEND_FUNCTIONS(X)                   \
	X(cuDeviceGetCount, 2000)                   \
	X(cuDriverGetVersion, 2020)                 \
	X(cuDeviceGetName, 2000)                    \
	X(cuDeviceTotalMem, 3020)                   \
	X(cuDeviceGetUuid, 11040)                   \
	X(cuDeviceGet, 2000)                        \
	X(cuDeviceGetAttribute, 2000)               \
	X(cuDevicePrimaryCtxRetain, 7000)           \
	X(cuDevicePrimaryCtxRelease, 11000)         \
	X(cuDevicePrimaryCtxGetState, 7000)         \
	X(cuCtxSynchronize, 2000)                   \
	X(cuCtxGetCurrent, 4000)                    \
	X(cuCtxPushCurrent, 4000)                   \
	X(cuCtxPopCurrent, 4000)                    \
	X(cuThreadExchangeStreamCaptureMode, 10010) \
	X(cuStreamCreate, 2000)                     \
	X(cuStreamDestroy, 4000)                    \
	X(cuStreamGetCtx, 9020)                     \
	X(cuStreamIsCapturing, 10000)               \
	X(cuStreamSynchronize, 2000)                \
	X(cuStreamQuery, 2000)                      \
	X(cuMemHostAlloc, 2020)                     \
	X(cuMemFreeHost, 2000)                      \
	X(cuMemHostGetDevicePointer, 3020)          \
	X(cuStreamWaitEvent, 3020)                  \
	X(cuLaunchHostFunc, 10000)                  \
	X(cuMemcpyHtoDAsync, 3020)                  \
	X(cuMemcpyDtoHAsync, 3020)                  \
	X(cuMemcpyDtoDAsync, 3020)                  \
	X(cuMemcpy3DAsync, 3020)                    \
	X(cuMemsetD8Async, 3020)                    \
	X(cuMemcpyPeerAsync, 4000)                  \
	X(cuDeviceCanAccessPeer, 4000)              \
	X(cuCtxEnablePeerAccess, 4000)              \
	X(cuCtxDisablePeerAccess, 4000)             \
	X(cuModuleLoadData, 2000)                   \
	X(cuModuleUnload, 2000)                     \
	X(cuModuleGetFunction, 2000)                \
	X(cuLaunchKernel, 4000)                     \
	X(cuCtxGetLimit, 3010)                      \
	X(cuCtxSetLimit, 3010)                      \
	X(cuCtxResetPersistingL2Cache, 11000)       \
	X(cuStreamGetAttribute, 11000)              \
	X(cuStreamSetAttribute, 11000)              \
	X(cuMemPrefetchAsync, 8000)                 \
	X(cuMemAdvise, 8000)                        \
	X(cuEventElapsedTime, 2000)                 \
	X(cuEventCreate, 2000)                      \
	X(cuEventRecord, 2000)                      \
	X(cuEventQuery, 2000)                       \
	X(cuEventSynchronize, 2000)                 \
	X(cuEventDestroy, 4000)                     \
	X(cuMemGetInfo, 3020)                       \
	X(cuMemAlloc, 3020)                         \
	X(cuMemFree, 3020)                          \
	X(cuMemHostRegister, 6050)                  \
	X(cuMemHostUnregister, 4000)                \
	X(cuPointerGetAttributes, 7000)             \
	X(cuMemGetAllocationGranularity, 10020)     \
	X(cuMemAddressReserve, 10020)               \
	X(cuMemAddressFree, 10020)                  \
	X(cuMemCreate, 10020)                       \
	X(cuMemRelease, 10020)                      \
	X(cuMemMap, 10020)                          \
	X(cuMemUnmap, 10020)                        \
	X(cuMemSetAccess, 10020)

struct cuda_driver {
	CUDA_BACKEND_FUNCTIONS(CUDA_FIELD)
};

/* Filled by cuda_driver_start(), and constant from then on. */
extern struct cuda_driver cuda;

int cuda_driver_start(void);

enum cuda_kernel {
	KERNEL_PIECES,
	KERNEL_STRIDED,
	KERNEL_L2,
	KERNEL_PACK_BEGIN, /* this and the rest are in the packing module */
	KERNEL_PACK_TILES,
	KERNEL_PACK_END,
	KERNEL_UNPACK,
	KERNEL_HASH_PARTS,
	KERNEL_HASH_JOIN,
	CUDA_KERNELS
};

struct cuda_device {
	int index;
	CUdevice handle;
	CUcontext context; /* the primary one, which the runtime API shares */

	/* Made when they are first needed. */
	_Atomic(void *) idle; /* a stream, which is asked for the context's errors */
	pthread_mutex_t lock; /* which only those who need the module wait for */
	CUmodule module, packing_module;
	CUfunction kernels[CUDA_KERNELS];

	pthread_mutex_t events_lock;
	CUevent spare_events[64];
	size_t spare_count;

	size_t windows, set_aside_before; /* in L2 */
};

struct cuda_scope {
	int result;
	bool pushed, relaxed;
	CUstreamCaptureMode mode;
};

/* Inline, since a small copy has few nanoseconds to spare. */
static inline struct cuda_scope cuda_enter(const struct cuda_device *device)
{
	struct cuda_scope scope = { .mode = CU_STREAM_CAPTURE_MODE_RELAXED };
	CUcontext current;

	scope.result = CUDA(cuCtxGetCurrent, &current);
	if (scope.result == 0 && current != device->context) {
		scope.result = CUDA(cuCtxPushCurrent, device->context);
		scope.pushed = scope.result == 0;
	}
	/* Else a capture on any other stream would forbid our calls, and be spoilt by them. */
	if (scope.result == 0)
		scope.result = CUDA(cuThreadExchangeStreamCaptureMode, &scope.mode);
	scope.relaxed = scope.result == 0;
	return scope;
}

static inline void cuda_leave(struct cuda_scope *scope)
{
	CUcontext popped;

	if (scope->relaxed)
		cuda.cuThreadExchangeStreamCaptureMode(&scope->mode);
	if (scope->pushed)
		cuda.cuCtxPopCurrent(&popped);
}

/* Makes the device's context current to the end of the block. Check scope.result. */
#define CUDA_SCOPE(device) CLEANUP(cuda_leave) struct cuda_scope scope = cuda_enter(device)

/* A driver call inside a CUDA_SCOPE, unless that could not be entered. */
#define CUDA_IN_SCOPE(name, ...) \
	(scope.result < 0 ? scope.result : cuda_check(cuda.name(__VA_ARGS__), #name))

/* 1 for success, and 0 for "not ready". */
static inline int cuda_is_done(CUresult result, const char *call)
{
	if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY)
		return result == CUDA_SUCCESS;
	return cuda_check(result, call);
}

static inline CUdeviceptr device_address(const void *pointer)
{
	return (uintptr_t)pointer;
}
