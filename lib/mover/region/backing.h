/* SPDX-License-Identifier: MIT */
/* The host pages of a region that the library makes. */
#pragma once

#include "lib/mover/region/model.h"

/* Zeroed and touched, so that a lack of memory is an error now and not a kill later. */
int backing_new(struct gputopo_region *region);
void backing_free(struct gputopo_region *region);

/* The library's own pages are moved to their node and pinned when a device first uses them. */
static inline bool backing_needs_pinning(const struct chunk *chunk)
{
	return !chunk->pinning && !chunk->region->is_wrapped;
}

/* It takes milliseconds, so the chunk is in transit, and the lock is not held. */
int backing_pin(const struct chunk *chunk, struct gputopo_device *device, struct pages **pinning);
