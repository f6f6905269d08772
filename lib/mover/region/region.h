/* SPDX-License-Identifier: MIT */
/* Making and freeing regions, and the prefetcher that a context's regions share. */
#pragma once

#include "lib/mover/region/model.h"

int prefetcher_new(const struct environment *environment, struct prefetcher **prefetcher);

/* Frees its regions whatever is held. The application's queues must have finished. */
void prefetcher_empty(struct prefetcher *prefetcher);
void prefetcher_free(struct prefetcher *prefetcher);

/* With NULL, the pages are the library's. */
int region_new(struct prefetcher *prefetcher, void *memory, size_t size, unsigned int flags,
	       struct gputopo_region **region);

/* Fails for NULL, and in a child of fork(). */
int region_check(const struct gputopo_region *region);

/* The device is NULL for the host. flags must have GPUTOPO_READ or GPUTOPO_WRITE. */
int region_check_access(const struct gputopo_region *region, struct gputopo_device *device,
			struct range range, unsigned int flags);
