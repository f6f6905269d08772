/* SPDX-License-Identifier: MIT */
/* Keeps a chunk's copies in step, and their uses in order. */
#pragma once

#include "lib/mover/region/model.h"

/* The nearest good copy for a stale replica, once both are ready. NULL is the host's. */
int replica_find_source(struct replica *replica, struct replica **peer,
			struct gputopo_event **blocking_event);

/* Whether no thread is pinning or copying it. */
int chunk_not_in_transit(const struct chunk *chunk, struct gputopo_event **blocking_event);

/* Whether the queue's stream can wait by itself for all that it must follow. */
int replica_can_precede(const struct replica *replica, const struct gputopo_queue *queue,
			bool writing, struct gputopo_event **blocking_event);

/* Then this orders its later work after that. */
int replica_precede(const struct replica *replica, struct gputopo_queue *queue, bool writing);

/* Whether nothing is using its memory. */
int replica_at_rest(const struct replica *replica, struct gputopo_event **blocking_event);

/* Whether it has the only good copy. */
bool replica_is_dirty(const struct replica *replica);

/* Starts to bring the host's copy up to date, if it is not. No view may be writing it. A copy
 * that needs a thread is in the way until it is done. */
int chunk_save(struct chunk *chunk, struct gputopo_event **blocking_event);

/* Whether the host may use its copy, as it is. */
int chunk_ready_for_host(const struct chunk *chunk, bool writing,
			 struct gputopo_event **blocking_event);

bool chunk_is_being_written(const struct chunk *chunk);
