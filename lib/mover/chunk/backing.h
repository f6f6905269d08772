/* SPDX-License-Identifier: MIT */
/* These functions make, pin and free the host memory of regions. */
#pragma once

#include "lib/mover/chunk/model.h"

/*
 * Maps zeroed pages and touches them, so that a lack of memory is an error now and not a kill
 * later. The lock must not be held. The pages go back with pages_unmap().
 */
int backing_map(struct region_manager *manager, size_t size, char **address);

/* These are the two steps of backing_map(), for pages that are touched later or never. */
int backing_reserve(struct region_manager *manager, size_t size, char **address);
int backing_touch(struct region_manager *manager, char *base, size_t size);

/*
 * These give a chunk of a packed region in memory its pages, and take them back. The chunk is busy,
 * and they let go of the lock meanwhile.
 */
int backing_fill(struct chunk *chunk);
void backing_empty(struct chunk *chunk);

/*
 * Gives back the memory of discarded host pages, and lets go of the lock meanwhile. A task that is
 * packing a chunk names it, since nothing else can be reading that chunk's old packed forms.
 */
void backing_collect(struct region_manager *manager, const struct chunk *packing);

/* Frees the pages of a region in memory. A second call does nothing. */
void backing_free(struct gputopo_region *region);

/* Returns the pinning that covers the chunk: its host page's, all tiles' or its own; or NULL. */
struct pages *backing_pinning(struct chunk *chunk);

/* The library's own pages are moved to their node and pinned when a device first uses them. */
static inline bool backing_needs_pinning(struct chunk *chunk)
{
	return chunk->host && !chunk->region->is_wrapped && !backing_pinning(chunk);
}

/*
 * Pins the pages if they need it. That takes milliseconds, so the chunk is busy, and the lock is
 * not held.
 */
int backing_pin(struct chunk *chunk, struct gputopo_device *device);
int backing_pin_host_page(struct host_page *host_page, struct gputopo_device *device);

/* Unpinning takes NULL, and may wait for the device. */
void backing_unpin(struct pages *pinning);

/* Returns 1 if the device can copy the chunk's host memory by itself, as it is now. */
int backing_is_pinned(const struct chunk *chunk, struct gputopo_device *device);
