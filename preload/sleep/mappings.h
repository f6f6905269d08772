/* SPDX-License-Identifier: MIT */
/*
 * The program's device memory, as the virtual memory calls see it. All of it is under one lock,
 * which the callers of these functions hold.
 */
#pragma once

#include "lib/base/list.h"
#include "preload/sleep/functions.h"
#include "preload/sleep/status.h"

#define DEVICES_MAX CHANNEL_GPUS

extern pthread_mutex_t memory_lock;

/* Physical memory. It has another handle after each sleep. */
struct backing {
	CUmemGenericAllocationHandle handle;
	bool has_handle; /* not while it sleeps, nor if it is the driver's own allocation */
	bool is_imported; /* another process counts it */
	CUmemAllocationProp kind;
	size_t size;
	size_t references; /* mappings, and handles that the program holds */
	enum stay stay;
	const struct mapping *saved_through; /* while it sleeps */
};

/* What cuMemAlloc() has returned. */
struct block {
	CUdeviceptr address;
	size_t size;
	unsigned long long id;
	struct list link;
};

struct mapping {
	CUdeviceptr address;
	size_t size, offset;
	struct backing *backing;
	uint64_t readers, writers; /* devices, as bits */
	bool is_unmapped; /* while it sleeps */

	/* For a mapping that stands for allocations. The program's own have no context. */
	CUcontext context;
	CUdevice device;
	struct list blocks; /* by address; none if the driver allocated it */
	size_t used;
	uint64_t exporter; /* of one that was opened by IPC */
	size_t opens;
};

/* It has one reference, and no handle yet. NULL if there is no memory. */
struct backing *backing_new(const CUmemAllocationProp *kind, size_t size);
CUresult backing_create(struct backing *backing);
void backing_release(struct backing *backing);
void backing_put(struct backing *backing);

/* The first reason is the one that is reported. */
void backing_keep_awake(struct backing *backing, enum stay stay);

/* Notes a mapping, which takes a reference. NULL if there is no memory. */
struct mapping *mapping_add(CUdeviceptr address, size_t size, size_t offset,
			    struct backing *backing);
void mapping_remove(struct mapping *mapping);

/* Has the driver give the readers and the writers their rights. */
CUresult mapping_grant(const struct mapping *mapping);

/* The first that ends after the address, and the one that holds it; or NULL. */
struct mapping *mapping_from(CUdeviceptr address);
struct mapping *mapping_at(CUdeviceptr address);

/* Those that overlap the range. The body may remove the one that it is given. */
#define mappings_foreach_in(mapping, start, length)      \
	for (CUdeviceptr mapping##_at = (start);         \
	     ((mapping) = mapping_from(mapping##_at)) && \
	     (mapping)->address < (start) + (length) &&  \
	     (mapping##_at = (mapping)->address + (mapping)->size);)

#define mappings_foreach(mapping) mappings_foreach_in (mapping, 0, SIZE_MAX)

static inline uint64_t device_bit(CUdevice device)
{
	return device >= 0 && device < DEVICES_MAX ? 1ULL << device : 0;
}
