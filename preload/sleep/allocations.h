/* SPDX-License-Identifier: MIT */
/* Hooks that serve cuMemAlloc() from mapped memory, which can go while its addresses stay. */
#pragma once

#include "preload/sleep/mappings.h"

__typeof__(cuMemAlloc) allocation_new;
__typeof__(cuMemAllocPitch) allocation_new_pitched;
__typeof__(cuMemAllocManaged) allocation_new_managed;
__typeof__(cuMemFree) allocation_free;
__typeof__(cuMemFreeAsync) allocation_free_async, allocation_free_async_per_thread;
__typeof__(cuCtxEnablePeerAccess) allocation_enable_peer;
__typeof__(cuCtxDisablePeerAccess) allocation_disable_peer;

/* Whether blocks have been allocated on more than one device. */
bool allocations_span_devices(void);

/* Frees what was allocated in a context that has ended. */
void allocations_drop(CUcontext context);

/* Waits for the current context's work, as cuMemFree() does, and so leaves a capture intact. */
CUresult allocations_wait(void);

/* The rest need memory_lock. This maps a backing for the current context and its peers. */
CUresult allocation_map(struct backing *backing, struct mapping **mapping);
void allocation_unmap(struct mapping *mapping);

/* Puts a block into the mapping, before that link of its list. NULL if there is no memory. */
struct block *block_add(struct mapping *mapping, struct list *before, CUdeviceptr address,
			size_t size);

/* The block that holds the address, or NULL. The mapping may be NULL. */
struct block *block_at(const struct mapping *mapping, CUdeviceptr address);
