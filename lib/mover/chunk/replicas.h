/* SPDX-License-Identifier: MIT */
/* Gives replicas memory on their device, within a cache's budget. The caller holds the lock. */
#pragma once

#include "lib/mover/chunk/cache.h"

/* Finds or makes the group's cache on the device, and settles its budget. */
int replicas_get_cache(struct gputopo_group *group, struct gputopo_device *device,
		       struct cache **cache);

/* Returns NULL if the group has not used the device. */
struct cache *replicas_find_cache(const struct gputopo_group *group,
				  const struct gputopo_device *device);

/* These count a view on the replica, which keeps it from eviction, and count one off. */
void replica_hold(struct replica *replica);
void replica_let_go(struct replica *replica);

/* Notes a use of the replica. */
void replica_touch(struct replica *replica);

/* Ends the protection of a replica's entry, and any wish to fetch it. */
void replica_unprotect(struct cache_entry *entry);

/* Sets whether the replica is among those that its cache keeps resident. */
void replica_choose(struct replica *replica, bool is_chosen);

/* Makes an absent replica stale, and evicts others as needed. */
int replica_give_memory(struct replica *replica, struct claim claim,
			struct gputopo_event **blocking_event);

/* Evicts until at most that much is resident. It fails with -ENOSPC if views hold more. */
int replicas_shrink(struct cache *cache, size_t bytes, struct gputopo_event **blocking_event);

/* Drops the chunk's packed forms, on the host and on every device, before a write. */
void chunk_invalidate_packed(struct chunk *chunk);

/* Makes the writer's copy the only good one. With NULL, that is the host's. */
void chunk_invalidate_others(struct chunk *chunk, struct replica *writer);

/* Takes away any memory of a replica that is at rest, and whose data is no longer wanted. */
void replica_discard(struct replica *replica);

/* Counts a retired view off. If it was the last to keep evicted memory, that must be at rest. */
void replica_end_retired_view(struct replica *replica);
