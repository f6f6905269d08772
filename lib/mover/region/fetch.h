/* SPDX-License-Identifier: MIT */
/*
 * These functions decide what goes to a device when. A demand starts at once. A prefetch waits
 * until little is in flight, so that a demand never finds many ahead of it. The caller holds the
 * lock.
 */
#pragma once

#include "lib/mover/chunk/model.h"

/* Gives a held replica memory, and gets its data on its way unless that is to be overwritten. */
int fetch_on_demand(struct replica *replica, const struct gputopo_queue *queue, bool overwrites,
		    struct gputopo_event **blocking_event);

/* Returns the accesses within which a requested chunk must be used, or else is given up. */
static inline uint64_t request_lifetime(const struct gputopo_region *region)
{
	return 64 + 2 * region->chunk_count;
}

/* Puts a stale replica among the prefetches that wait. */
void fetch_later(struct replica *replica, enum priority priority);

/* Starts the prefetches that can go now, and leaves the rest to a task. */
void fetch_start_waiting(struct scheduler *scheduler);

/* Ends those tasks. The lock must not be held. */
void fetch_stop_tasks(struct region_manager *manager);
