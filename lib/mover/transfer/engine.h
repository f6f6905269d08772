/* SPDX-License-Identifier: MIT */
/* What a device's transfers share: threads, pinned slots, lanes and counts. */
#pragma once

#include "lib/mover/memory/pools.h"

/* A device, with the state of this layer and those below. */
struct engine {
	struct pools pools;
	struct workers *disk_workers; /* apart, since a disk may hold them up for long */

	pthread_mutex_t lock;
	struct list idle_slots, idle_lanes;
	size_t slots_taken;

	atomic_bool warned_of_batch, warned_of_route;
	atomic_bool knows_links;
	_Atomic(uint64_t) bytes_by_route[GPUTOPO_ROUTE_STAGED + 1], batch_fallbacks;
};

/* Pinned memory near the device, as long as the setting staging-chunk. */
struct slot {
	struct pages pages;
	char *on_device; /* its address for a kernel; or NULL */
	struct list entry;
};

static inline struct engine *engine_of(const struct gputopo_device *device)
{
	return container_of(pools_of(device), struct engine, pools);
}

/* Stop it even after a failure, and before the pools. */
int engine_start(struct engine *engine);
void engine_stop(struct engine *engine);

/*
 * A device has two slots for each of its threads. When those are taken it gives NULL, but to a
 * transfer that has none yet, so that none ever waits for another.
 */
int slot_take(struct engine *engine, bool is_first, struct slot **slot);
void slot_give_back(struct engine *engine, struct slot *slot);

/* A queue for one transfer. It is idle when it is taken, and when it is given back. */
int lane_take(struct engine *engine, struct gputopo_queue **lane);
void lane_give_back(struct engine *engine, struct gputopo_queue *lane);
