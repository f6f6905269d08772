/* SPDX-License-Identifier: MIT */
/* What one device's transfers share: internal streams, a share of the staging pool, and counts. */
#pragma once

#include "lib/mover/transfer/staging-pool.h"

/* A device, with the state of this layer and those below. */
struct engine {
	struct pools pools;

	pthread_mutex_t lock;
	struct list idle_streams;
	atomic_size_t buffers_taken;

	atomic_bool warned_of_batch, warned_of_route;
	atomic_bool knows_links;
	_Atomic(uint64_t) bytes_by_route[GPUTOPO_ROUTE_STAGED + 1], batch_fallbacks;
};

static inline struct engine *engine_of(const struct gputopo_device *device)
{
	return container_of(pools_of(device), struct engine, pools);
}

/* The engine stops before the pools do. */
void engine_start(struct engine *engine);
void engine_stop(struct engine *engine);

/*
 * Takes a staging buffer near the device, as long as the setting staging-chunk. A device may have
 * two for each thread. Past that this gives NULL, but not to a transfer that has none yet, so that
 * no transfer ever waits for another.
 */
int engine_take_buffer(struct engine *engine, bool is_first, struct staging_buffer **buffer);
void engine_give_back(struct engine *engine, struct staging_buffer *buffer);

/* These two lend a transfer a queue, which is idle when it is taken and when it is given back. */
int internal_stream_take(struct engine *engine, struct gputopo_queue **stream);
void internal_stream_give_back(struct engine *engine, struct gputopo_queue *stream);
