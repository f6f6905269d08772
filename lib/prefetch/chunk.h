/* SPDX-License-Identifier: MIT */
/*
 * The unit in which a region moves. This file keeps its two copies in step and its uses in order;
 * the cache decides which chunks have device memory. All of it is under the cache's lock.
 *
 * Nothing here blocks. A function that would have to returns -EAGAIN, and in *obstacle a reference
 * to the event that the caller must wait for, without the lock, before it calls again. The
 * library's queues never wait for the application's, which would hold up every other region.
 */
#pragma once

#include "lib/prefetch/fences.h"

enum chunk_state {
	CHUNK_ABSENT, /* it has no device memory */
	CHUNK_STALE, /* only the host's copy is good */
	CHUNK_CLEAN, /* both are, once arrival and saving have completed */
	CHUNK_DIRTY /* only the device's is */
};

enum side { SIDE_HOST, SIDE_DEVICE };

struct chunk {
	struct span span;
	char *host;
	size_t size; /* of the data, which may be less than the span's */
	struct gputopo_region_stats *stats;

	enum chunk_state state;
	unsigned int views[2], writers[2]; /* by side */
	struct gputopo_event *arrival, *saving;
	struct fences reads, writes; /* of the device views that have been released */

	/* The cache's. */
	struct list link;
	uint64_t expected_until; /* 0 unless it is on the list of those expected */
	bool prefetched; /* and not acquired since */
};

/* Starts to upload a stale chunk. */
int chunk_fetch(struct chunk *chunk, struct gputopo_queue *uploads,
		struct gputopo_event **obstacle);

/* Starts to download it, if it is dirty. No device view may be writing it. */
int chunk_save(struct chunk *chunk, struct gputopo_queue *downloads,
	       struct gputopo_event **obstacle);

/* Orders the queue's later work after all that it must follow. */
int chunk_precede(const struct chunk *chunk, struct gputopo_queue *queue, bool writing);

/* Whether the host may use its copy of a chunk that is not dirty. */
int chunk_ready_for_host(const struct chunk *chunk, bool writing, struct gputopo_event **obstacle);

/* Whether nothing is using its device memory. */
int chunk_at_rest(const struct chunk *chunk, struct gputopo_event **obstacle);

/* Leaves it absent. */
void chunk_reset(struct chunk *chunk);
