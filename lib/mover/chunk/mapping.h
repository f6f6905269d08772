/* SPDX-License-Identifier: MIT */
/* A region's table of chunks, and its mapping on each device. The caller holds the lock. */
#pragma once

#include "lib/mover/chunk/model.h"

/* Makes the table of chunks, the first time. */
int region_start(struct gputopo_region *region);

/* Returns the size that the chunks have, or would have if the region were used now. */
size_t region_chunk_size(const struct gputopo_region *region);

/* Finds or makes the region's mapping on the device. */
int mapping_get(struct gputopo_region *region, struct gputopo_device *device,
		struct device_mapping **mapping);

/* Takes from a region at rest all replicas and host pages that no retired view keeps. */
void mappings_empty(struct gputopo_region *region);

/* The mappings must have no memory left. */
void mappings_free(struct gputopo_region *region);
