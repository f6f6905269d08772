/* SPDX-License-Identifier: MIT */
/* Keeps a chunk's copies in step, and their uses in order. */
#pragma once

#include "lib/mover/region/model.h"

/* Where a stale replica's data comes from. */
struct supply {
	struct replica *peer; /* NULL for the host */
	bool blocks; /* the copy needs a thread */
};

/* The nearest good copy, once that and the replica are ready. */
int replica_find_supply(struct replica *replica, struct supply *supply,
			struct gputopo_event **obstacle);

/* Starts the copy. One that blocks is done with the lock let go. */
int replica_fetch(struct replica *replica, const struct supply *supply,
		  struct gputopo_queue *queue);

/* Orders the queue's later work after all that it must follow. */
int replica_precede(const struct replica *replica, struct gputopo_queue *queue, bool writing);

/* Whether nothing is using its memory. */
int replica_at_rest(const struct replica *replica, struct gputopo_event **obstacle);

/* Whether it has the only good copy. */
bool replica_is_dirty(const struct replica *replica);

/* Its data is no longer wanted. If that was prefetched, it counts as unused. */
void replica_write_off(struct replica *replica);

/* Starts to bring the host's copy up to date, if it is not. No view may be writing it. */
int chunk_save(struct chunk *chunk, struct gputopo_event **obstacle);

/* Whether the host may use its copy, as it is. */
int chunk_ready_for_host(const struct chunk *chunk, bool writing, struct gputopo_event **obstacle);

bool chunk_is_being_written(const struct chunk *chunk);
