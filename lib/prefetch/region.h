/* SPDX-License-Identifier: MIT */
/* A region: its host pages, its stretch of the device's address space, and its chunks. */
#pragma once

#include "lib/memory/registry.h"
#include "lib/prefetch/cache.h"
#include "lib/prefetch/predictor.h"

struct gputopo_region {
	struct cache *cache;
	struct pages pages;
	void *space; /* NULL where the runtime cannot remap */
	size_t space_size, chunk_size, chunk_count;
	struct chunk *chunks;
	atomic_bool prefetch;

	/* Under the cache's lock. */
	struct list link, views;
	struct predictor predictor;
	struct gputopo_region_stats stats;
};

struct gputopo_view {
	struct gputopo_region *region;
	struct gputopo_queue *queue; /* NULL on the host */
	struct range range;
	bool writing;
	struct chunk *first, *end;
	void *memory;
	size_t offset;
	struct gputopo_buffer *assembled; /* a copy of chunks that are not contiguous */
	struct list link;
};

/* Fails for NULL, and in a child of fork(). */
int region_check(const struct gputopo_region *region);

/* Frees them whatever is held. The application's queues must have finished. */
void regions_free_all(struct cache *cache);
