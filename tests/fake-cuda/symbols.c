/* SPDX-License-Identifier: MIT */
/* cuGetProcAddress. It answers only to the version whose signature the function has. */
#include "tests/fake-cuda/fake.h"

#include <cudaTypedefs.h>

/* The conditional has the compiler compare each signature with its version's. */
#define SYMBOL(name, version)                                                           \
	{                                                                               \
#name, version, (void (*)(void))(1 ? name : (PFN_##name##_v##version)0) \
	}

/* One that has another export for the per-thread default stream. */
#define STREAMED(name, version, per_thread)                                              \
	{                                                                                \
#name, version, (void (*)(void))(1 ? name : (PFN_##name##_v##version)0), \
			(void (*)(void))per_thread                                       \
	}

static const struct {
	const char *name;
	int version;
	void (*function)(void), (*per_thread)(void);
} symbols[] = {
	SYMBOL(cuCtxDisablePeerAccess, 4000),
	SYMBOL(cuCtxEnablePeerAccess, 4000),
	SYMBOL(cuCtxGetCurrent, 4000),
	SYMBOL(cuCtxGetDevice, 2000),
	SYMBOL(cuCtxGetLimit, 3010),
	SYMBOL(cuCtxResetPersistingL2Cache, 11000),
	SYMBOL(cuCtxSetLimit, 3010),
	SYMBOL(cuCtxPopCurrent, 4000),
	SYMBOL(cuCtxPushCurrent, 4000),
	SYMBOL(cuCtxSetCurrent, 4000),
	SYMBOL(cuCtxSynchronize, 2000),
	SYMBOL(cuDeviceCanAccessPeer, 4000),
	SYMBOL(cuDeviceGet, 2000),
	SYMBOL(cuDeviceGetAttribute, 2000),
	SYMBOL(cuDeviceGetCount, 2000),
	SYMBOL(cuDeviceGetName, 2000),
	SYMBOL(cuDeviceGetUuid, 11040),
	SYMBOL(cuDeviceTotalMem, 3020),
	SYMBOL(cuDriverGetVersion, 2020),
	SYMBOL(cuDevicePrimaryCtxGetState, 7000),
	SYMBOL(cuDevicePrimaryCtxRelease, 11000),
	SYMBOL(cuDevicePrimaryCtxReset, 11000),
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
	SYMBOL(cuMemAllocHost, 3020),
	SYMBOL(cuMemCreate, 10020),
	SYMBOL(cuMemFree, 3020),
	SYMBOL(cuMemFreeHost, 2000),
	SYMBOL(cuMemGetAddressRange, 3020),
	SYMBOL(cuMemGetAllocationGranularity, 10020),
	SYMBOL(cuMemGetInfo, 3020),
	SYMBOL(cuMemHostAlloc, 2020),
	SYMBOL(cuMemHostGetDevicePointer, 3020),
	SYMBOL(cuMemHostGetFlags, 2030),
	SYMBOL(cuMemHostRegister, 6050),
	SYMBOL(cuMemHostUnregister, 4000),
	SYMBOL(cuMemMap, 10020),
	SYMBOL(cuMemRelease, 10020),
	SYMBOL(cuMemSetAccess, 10020),
	SYMBOL(cuMemUnmap, 10020),
	SYMBOL(cuMemcpyDtoDAsync, 3020),
	STREAMED(cuMemcpy, 4000, cuMemcpy_ptds),
	STREAMED(cuMemcpyAsync, 4000, cuMemcpyAsync_ptsz),
	STREAMED(cuMemcpy2D, 3020, cuMemcpy2D_v2_ptds),
	STREAMED(cuMemcpy2DAsync, 3020, cuMemcpy2DAsync_v2_ptsz),
	STREAMED(cuMemcpy2DUnaligned, 3020, cuMemcpy2DUnaligned_v2_ptds),
	STREAMED(cuMemcpy3D, 3020, cuMemcpy3D_v2_ptds),
	STREAMED(cuMemcpy3DAsync, 3020, cuMemcpy3DAsync_v2_ptsz),
	STREAMED(cuMemcpyDtoH, 3020, cuMemcpyDtoH_v2_ptds),
	STREAMED(cuMemcpyDtoHAsync, 3020, cuMemcpyDtoHAsync_v2_ptsz),
	STREAMED(cuMemcpyHtoD, 3020, cuMemcpyHtoD_v2_ptds),
	STREAMED(cuMemcpyHtoDAsync, 3020, cuMemcpyHtoDAsync_v2_ptsz),
	SYMBOL(cuMemcpyPeerAsync, 4000),
	SYMBOL(cuMemsetD8Async, 3020),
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
	SYMBOL(cuStreamGetFlags, 5050),
	SYMBOL(cuStreamIsCapturing, 10000),
	SYMBOL(cuStreamQuery, 2000),
	SYMBOL(cuStreamSynchronize, 2000),
	SYMBOL(cuStreamWaitEvent, 3020),
	SYMBOL(cuThreadExchangeStreamCaptureMode, 10010),
	{ "cuMemPrefetchAsync", 8000, (void (*)(void))fake_prefetch },
	{ "cuStreamBeginRecaptureToGraph", 13030, (void (*)(void))fake_begin_recapture },
	{ "cuStreamBeginCaptureToCig", 13010, (void (*)(void))fake_begin_cig_capture },
	{ "cuStreamEndCaptureToCig", 13010, (void (*)(void))fake_end_cig_capture },
	{ "cuStreamBeginCaptureOfTheFuture", 99000, (void (*)(void))fake_begin_future_capture },
	{ "cuMemcpyWithAttributesAsync", 13020, (void (*)(void))fake_copy_with_attributes },
	{ "cuMemAdvise", 8000, (void (*)(void))fake_advise },
};

/* The form that every driver has, and the one with a status. Newer headers give that the name. */
__attribute__((visibility("default"))) CUresult find_symbol(
	const char *name, void **function, int version,
	cuuint64_t flags) __asm__("cuGetProcAddress");
__attribute__((visibility("default"))) CUresult find_with_status(
	const char *name, void **function, int version, cuuint64_t flags,
	int *status) __asm__("cuGetProcAddress_v2");

static CUresult newer_free(void *address)
{
	return cuMemFreeHost(address);
}

static CUresult newer_copy(size_t size, CUdeviceptr to, CUdeviceptr from)
{
	return cuMemcpy(to, from, size);
}

static uintptr_t address_of(const char *name, int version, bool is_per_thread)
{
	if (strcmp(name, "cuGetProcAddress") == 0)
		return version < 12000 ? (uintptr_t)find_symbol : (uintptr_t)find_with_status;
	if (version == 99000 && getenv("FAKE_CUDA_NEWER") && strcmp(name, "cuMemFreeHost") == 0)
		return (uintptr_t)newer_free;
	if (version == 99000 && getenv("FAKE_CUDA_NEWER") && strcmp(name, "cuMemcpy") == 0)
		return (uintptr_t)newer_copy;
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		const bool has_own = is_per_thread && symbols[i].per_thread;

		if (strcmp(symbols[i].name, name) == 0 &&
		    version == (has_own ? 7000 : symbols[i].version))
			return (uintptr_t)(has_own ? symbols[i].per_thread : symbols[i].function);
	}
	return 0;
}

CUresult find_symbol(const char *name, void **function, int version, cuuint64_t flags)
{
	*function = (void *)address_of(name, version,
				       flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
	return CUDA_SUCCESS;
}

CUresult find_with_status(const char *name, void **function, int version, cuuint64_t flags,
			  int *status)
{
	const CUresult result = find_symbol(name, function, version, flags);

	if (status)
		*status = !*function;
	return result;
}
