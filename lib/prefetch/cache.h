/* SPDX-License-Identifier: MIT */
/*
 * The device memory that a device's regions share: which chunks have some, and which give way.
 * But for the first two, the functions want the lock held, and never block, as in chunk.h.
 */
#pragma once

#include "lib/prefetch/chunk.h"

struct cache {
	struct gputopo_device *device;
	pthread_mutex_t lock;
	struct list regions;

	/* From cache_start() on. The directions have a queue each, so that they overlap. */
	struct gputopo_queue *uploads, *downloads;
	size_t granule, budget;

	/* A chunk with device memory is held by a view, or on one of these, oldest first. */
	struct list idle, expected;
	size_t resident_bytes, held_bytes, expected_bytes;
	uint64_t clock; /* counts acquires */
	atomic_bool warned; /* that prefetching failed */
};

int cache_new(struct gputopo_device *device, struct cache **cache);

/* Its regions must be gone. */
void cache_free(struct cache *cache);

/* Makes the queues and settles the budget, the first time. */
int cache_start(struct cache *cache);

/* Counts a device view on the chunk, which keeps it from eviction, or counts one off. */
void cache_hold(struct cache *cache, struct chunk *chunk);
void cache_let_go(struct cache *cache, struct chunk *chunk);

/* Counts memory that a view holds beside its chunks, or counts it off. */
void cache_count_extra(struct cache *cache, size_t bytes, bool held);

/* Evicts until all fits in the budget, which what is held must. */
int cache_shrink(struct cache *cache, struct gputopo_event **obstacle);

/* Gets a held chunk's data on its way to the device, evicting others as needed. */
int cache_demand(struct cache *cache, struct chunk *chunk, struct gputopo_event **obstacle);

/* Does the same for chunks that are likely to come next, as far as that costs no wait. */
int cache_expect(struct cache *cache, struct chunk *chunks, size_t count);

/* Starts to write a chunk back if it is dirty, and that costs no wait. */
int cache_start_saving(struct cache *cache, struct chunk *chunk);

/* Starts to write back what must be evicted to make this much room. */
int cache_save_ahead(struct cache *cache, size_t bytes);

/* Counts an acquire, and stops protecting guesses that are not being renewed. */
void cache_tick(struct cache *cache);

/* Takes away any device memory of a chunk that is at rest, and whose data is no longer wanted. */
void cache_discard(struct cache *cache, struct chunk *chunk);

/* Waits for an obstacle with the lock let go. -EAGAIN if that went well. */
int cache_await(struct cache *cache, struct gputopo_event **obstacle);

/* Makes a call that takes &obstacle until nothing is in its way, and leaves its result in r. */
#define CACHE_RETRY(cache, r, call)                          \
	do {                                                 \
		struct gputopo_event *obstacle = NULL;       \
                                                             \
		(r) = (call);                                \
		if ((r) == -EAGAIN)                          \
			(r) = cache_await(cache, &obstacle); \
	} while ((r) == -EAGAIN)
