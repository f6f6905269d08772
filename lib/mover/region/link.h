/* SPDX-License-Identifier: MIT */
/*
 * What goes to a device when. A demand starts at once. A guess is a wish until little is in flight,
 * so that a demand never finds many ahead of it. They want the lock.
 */
#pragma once

#include "lib/mover/region/model.h"

/* Gets a held replica's data on its way; if it is to be overwritten, only its memory. */
int link_demand(struct replica *replica, bool overwrites, struct gputopo_event **obstacle);

/* Counts the use of a replica that may have been prefetched. */
void link_count_use(struct replica *replica);

/* For a stale replica. */
void link_wish(struct replica *replica, enum priority priority);

/* Starts the wishes that can go now, and leaves the rest to a thread. */
void link_serve(struct cache *cache);

/* Ends that thread. The lock must not be held. */
void link_stop(struct prefetcher *prefetcher);
