/* SPDX-License-Identifier: MIT */
/* Keeps a chunk's copies in step, and their uses in order. */
#pragma once

#include "lib/mover/chunk/model.h"

/* The nearest good copy for a stale replica, once both are ready. NULL is the host's. */
int replica_find_source(struct replica *replica, bool is_prefetch, struct replica **peer,
			struct gputopo_event **blocking_event);

/* Packs the chunk if the device is about to fetch it for reading, and that is likely to pay. */
int replica_pack_source(struct replica *replica, size_t steps,
			struct gputopo_event **blocking_event);

/* Whether nothing is using its memory. */
int replica_at_rest(const struct replica *replica, struct gputopo_event **blocking_event);

/* Whether it has the only good copy. */
bool replica_is_dirty(const struct replica *replica);

/* Starts to bring the host's copy up to date, if it is not. No view may be writing it. A copy
 * that needs a thread is in the way until it is done. */
int chunk_save(struct chunk *chunk, bool is_prefetch, struct gputopo_event **blocking_event);

/* Whether nothing is using that box of the host's copy. */
int chunk_ready_for_host_write(const struct chunk *chunk, const struct box *box,
			       struct gputopo_event **blocking_event);

/* Before a write to the host's copy, or only to replicas: keeps what a checkpoint wants of it. */
int chunk_preserve(struct chunk *chunk, bool on_host, struct gputopo_event **blocking_event);
