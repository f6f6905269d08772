/* SPDX-License-Identifier: MIT */
/* cuGetProcAddress. It answers only to the version whose signature the function has. */
#include "tests/fake-cuda/fake.h"

#include <cudaTypedefs.h>

/* The conditional has the compiler compare each signature with its version's. */
#define SYMBOL(name, version)                                                           \
	{                                                                               \
#name, version, (void (*)(void))(1 ? name : (PFN_##name##_v##version)0) \
	}

static const struct {
	const char *name;
	int version;
	void (*function)(void);
} symbols[] = {
	SYMBOL(cuCtxDisablePeerAccess, 4000),
	SYMBOL(cuCtxEnablePeerAccess, 4000),
	SYMBOL(cuCtxGetCurrent, 4000),
	SYMBOL(cuCtxGetLimit, 3010),
	SYMBOL(cuCtxResetPersistingL2Cache, 11000),
	SYMBOL(cuCtxSetLimit, 3010),
	SYMBOL(cuCtxPopCurrent, 4000),
	SYMBOL(cuCtxPushCurrent, 4000),
	SYMBOL(cuCtxSetCurrent, 4000),
	SYMBOL(cuDeviceCanAccessPeer, 4000),
	SYMBOL(cuDeviceGet, 2000),
	SYMBOL(cuDeviceGetAttribute, 2000),
	SYMBOL(cuDeviceGetCount, 2000),
	SYMBOL(cuDeviceGetName, 2000),
	SYMBOL(cuDeviceGetUuid, 11040),
	SYMBOL(cuDeviceTotalMem, 3020),
	SYMBOL(cuDriverGetVersion, 2020),
	SYMBOL(cuDevicePrimaryCtxRelease, 11000),
	SYMBOL(cuDevicePrimaryCtxRetain, 7000),
	SYMBOL(cuEventCreate, 2000),
	SYMBOL(cuEventDestroy, 4000),
	SYMBOL(cuEventElapsedTime, 2000),
	SYMBOL(cuEventQuery, 2000),
	SYMBOL(cuEventRecord, 2000),
	SYMBOL(cuEventSynchronize, 2000),
	SYMBOL(cuGetErrorString, 6000),
	SYMBOL(cuGraphDestroy, 10000),
	SYMBOL(cuGraphExecDestroy, 10000),
	SYMBOL(cuGraphInstantiateWithFlags, 11040),
	SYMBOL(cuGraphLaunch, 10000),
	SYMBOL(cuInit, 2000),
	SYMBOL(cuLaunchHostFunc, 10000),
	SYMBOL(cuLaunchKernel, 4000),
	SYMBOL(cuMemAddressFree, 10020),
	SYMBOL(cuMemAddressReserve, 10020),
	SYMBOL(cuMemAlloc, 3020),
	SYMBOL(cuMemCreate, 10020),
	SYMBOL(cuMemFree, 3020),
	SYMBOL(cuMemFreeHost, 2000),
	SYMBOL(cuMemGetAllocationGranularity, 10020),
	SYMBOL(cuMemGetInfo, 3020),
	SYMBOL(cuMemHostAlloc, 2020),
	SYMBOL(cuMemHostGetDevicePointer, 3020),
	SYMBOL(cuMemHostRegister, 6050),
	SYMBOL(cuMemHostUnregister, 4000),
	SYMBOL(cuMemMap, 10020),
	SYMBOL(cuMemRelease, 10020),
	SYMBOL(cuMemSetAccess, 10020),
	SYMBOL(cuMemUnmap, 10020),
	SYMBOL(cuMemcpyDtoDAsync, 3020),
	SYMBOL(cuMemcpyDtoH, 3020),
	SYMBOL(cuMemcpyDtoHAsync, 3020),
	SYMBOL(cuMemcpyHtoD, 3020),
	SYMBOL(cuMemcpyHtoDAsync, 3020),
	SYMBOL(cuMemcpyPeerAsync, 4000),
	SYMBOL(cuModuleGetFunction, 2000),
	SYMBOL(cuModuleLoadData, 2000),
	SYMBOL(cuModuleUnload, 2000),
	SYMBOL(cuPointerGetAttributes, 7000),
	SYMBOL(cuStreamBeginCapture, 10010),
	SYMBOL(cuStreamCreate, 2000),
	SYMBOL(cuStreamDestroy, 4000),
	SYMBOL(cuStreamEndCapture, 10000),
	SYMBOL(cuStreamGetAttribute, 11000),
	SYMBOL(cuStreamSetAttribute, 11000),
	SYMBOL(cuStreamGetCtx, 9020),
	SYMBOL(cuStreamIsCapturing, 10000),
	SYMBOL(cuStreamQuery, 2000),
	SYMBOL(cuStreamSynchronize, 2000),
	SYMBOL(cuStreamWaitEvent, 3020),
	SYMBOL(cuThreadExchangeStreamCaptureMode, 10010),
	{ "cuMemPrefetchAsync", 8000, (void (*)(void))fake_prefetch },
	{ "cuMemAdvise", 8000, (void (*)(void))fake_advise },
};

/* The form that every driver has. Newer headers take its name for the one with a status. */
__attribute__((visibility("default"))) CUresult find_symbol(
	const char *name, void **function, int version,
	cuuint64_t flags) __asm__("cuGetProcAddress");

CUresult find_symbol(const char *name, void **function, int version, cuuint64_t flags)
{
	*function = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++)
		if (strcmp(symbols[i].name, name) == 0 && symbols[i].version == version)
			memcpy(function, &symbols[i].function, sizeof(*function));
	return CUDA_SUCCESS;
}
