/* SPDX-License-Identifier: MIT */
/* These functions keep a chunk's copies in step. */
#pragma once

#include "lib/mover/chunk/model.h"

/* Finds the nearest good copy for a stale replica, once both are ready. A NULL peer is the host. */
int replica_find_source(struct replica *replica, bool is_prefetch, struct replica **peer,
			struct gputopo_event **blocking_event);

/* Returns whether the device would have to fetch the chunk, and packing it is likely to pay. */
bool replica_wants_packing(struct replica *replica);

/* Starts to pack the chunk if so, for a device that is about to read it. */
int replica_pack_source(struct replica *replica, size_t steps,
			struct gputopo_event **blocking_event);

/* Returns 0 once nothing is using the replica's memory. */
int replica_at_rest(const struct replica *replica, struct gputopo_event **blocking_event);

/* Returns whether the replica has the only good copy. */
bool replica_is_dirty(const struct replica *replica);

/*
 * Starts to bring the host's copy up to date, if it is stale. No view may be writing the chunk. A
 * copy that needs a thread gives -EAGAIN until it is done.
 */
int chunk_save(struct chunk *chunk, bool is_prefetch, struct gputopo_event **blocking_event);

/* Returns 0 once nothing is using that box of the host's copy. */
int chunk_ready_for_host_write(const struct chunk *chunk, const struct box *box,
			       struct gputopo_event **blocking_event);

/* Keeps what a checkpoint wants of the chunk, before a write to the host's copy or to replicas. */
int chunk_preserve(struct chunk *chunk, bool on_host, struct gputopo_event **blocking_event);
