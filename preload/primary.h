/* SPDX-License-Identifier: MIT */
/* The program's calls that start and end a primary context, which the engine must not prolong. */
#pragma once

#include "preload/driver.h"

CUresult primary_retain(PFN_cuDevicePrimaryCtxRetain_v7000 real, CUcontext *context,
			CUdevice device);
CUresult primary_release(PFN_cuDevicePrimaryCtxRelease_v11000 real, CUdevice device);
CUresult primary_reset(PFN_cuDevicePrimaryCtxReset_v11000 real, CUdevice device);
