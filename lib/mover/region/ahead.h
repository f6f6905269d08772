/* SPDX-License-Identifier: MIT */
/* Tells the predictors of accesses, and acts on what they expect. The caller holds the lock. */
#pragma once

#include "lib/mover/chunk/cache.h"

/* The access's device is NULL for the host, and else has its scheduler started. */
void ahead_observe(const struct access *access);

/*
 * Starts the prefetches. Before a kernel's launch it stops a step short, since making room is slow.
 */
void ahead_look(struct region_manager *manager, struct gputopo_device *device, bool all_the_way);

/* Returns the predictor that knows best what the device, or the host, will do. */
const struct predictor *ahead_predictor(const struct region_manager *manager,
					const struct gputopo_device *device);

/* Returns how many accesses ahead the region is prefetched. */
size_t ahead_distance(const struct gputopo_region *region, const struct gputopo_device *device);

/* Gives the replica memory, protects it for that many accesses, and may ask for its data. */
int ahead_prepare(struct replica *replica, struct claim claim, enum tier tier, uint64_t accesses,
		  bool fetches, enum priority priority);

/* This is gputopo_review_patterns(), and takes the lock itself. */
void manager_review(struct region_manager *manager);
