/* SPDX-License-Identifier: MIT */
/* The program's contexts and memory pools, and the wait for all their work. */
#pragma once

#include "preload/driver.h"

/* Hooks. Every version of cuCtxCreate() has the context first, and at most five arguments. */
CUresult context_create(CUcontext *context, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);
__typeof__(cuCtxDestroy) context_destroy;
__typeof__(cuDevicePrimaryCtxReset) context_end_primary; /* by a reset or a release */
__typeof__(cuMemPoolCreate) context_create_pool;
__typeof__(cuMemPoolDestroy) context_destroy_pool;

/* Waits for the work of all contexts. No stream may be capturing. */
CUresult contexts_drain(void);

/* The devices that have a context, as bits. */
uint64_t contexts_devices(void);

/* Gives back what the pools do not use, and returns the bytes that they still have. */
size_t contexts_trim_pools(void);
