/* SPDX-License-Identifier: MIT */
/*
 * The program's pinned memory. A large allocation is libgputopo's pages with a registration of
 * their own, which the driver treats as it does its own allocations but for the calls here. Each
 * takes the function that the program meant to call, and that function's arguments.
 */
#pragma once

#include "preload/driver.h"

CUresult pinned_alloc(PFN_cuMemHostAlloc_v2020 real, void **pointer, size_t size,
		      unsigned int flags);
CUresult pinned_alloc_plain(PFN_cuMemAllocHost_v3020 real, void **pointer, size_t size);
CUresult pinned_free(PFN_cuMemFreeHost_v2000 real, void *pointer);
CUresult pinned_register(PFN_cuMemHostRegister_v6050 real, void *pointer, size_t size,
			 unsigned int flags);
CUresult pinned_unregister(PFN_cuMemHostUnregister_v4000 real, void *pointer);
CUresult pinned_get_flags(PFN_cuMemHostGetFlags_v2030 real, unsigned int *flags, void *pointer);

/* Gives back the pages of a primary context that has ended, and its registrations with it. */
void pinned_drop_all(CUdevice device);
