/* SPDX-License-Identifier: MIT */
#include "preload/primary.h"

#include "preload/gpu.h"
#include "preload/pinned.h"

CUresult primary_retain(PFN_cuDevicePrimaryCtxRetain_v7000 real, CUcontext *context,
			CUdevice device)
{
	const CUresult result = real(context, device);

	if (result == CUDA_SUCCESS && !is_inside) {
		gpu_note_retain(device);
		tally.has_used_cuda = true;
	}
	return result;
}

static bool has_ended(CUdevice device)
{
	unsigned int flags;
	int is_active = 1;

	return driver->is_complete &&
	       driver->cuDevicePrimaryCtxGetState(device, &flags, &is_active) == CUDA_SUCCESS &&
	       !is_active;
}

/* The engine holds a reference too, so it goes before any release that may be the last. */
CUresult primary_release(PFN_cuDevicePrimaryCtxRelease_v11000 real, CUdevice device)
{
	CUresult result;

	if (is_inside || !gpu_note_release(device))
		return real(device);
	gpu_suspend(device);
	result = real(device);
	if (result == CUDA_SUCCESS && has_ended(device))
		pinned_drop_all(device);
	gpu_resume(device);
	return result;
}

CUresult primary_reset(PFN_cuDevicePrimaryCtxReset_v11000 real, CUdevice device)
{
	CUresult result;

	if (is_inside)
		return real(device);
	gpu_suspend(device);
	result = real(device);
	if (result == CUDA_SUCCESS) {
		gpu_note_reset(device);
		pinned_drop_all(device);
	}
	gpu_resume(device);
	return result;
}
