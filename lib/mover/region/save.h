/* SPDX-License-Identifier: MIT */
/*
 * These functions write out all that a context owes to files and to wrapped memory: on request, and
 * at a normal exit.
 */
#pragma once

#include "lib/mover/chunk/model.h"
#include "lib/mover/region/flush.h"

/*
 * Returns the first region for NULL, and NULL after the last. A walk may let go of the lock while
 * it counts among its region's flushes.
 */
static inline struct gputopo_region *region_after(const struct region_manager *manager,
						  const struct gputopo_region *region)
{
	struct list *next = region ? region->entry.next : manager->regions.next;

	return next == &manager->regions ? NULL : container_of(next, struct gputopo_region, entry);
}

static inline bool region_is_writable_file(const struct gputopo_region *region)
{
	return region->file && region->flags & GPUTOPO_WRITE;
}

/* Makes the present error name the region's file. */
int region_blame(const struct gputopo_region *region, int failure);

/* Flushes the region while new writers wait. A failure names the file. The lock is held. */
int region_save(struct gputopo_region *region, enum flush_mode mode);

/* Waits for the region's checkpoint, if one is running. The lock is held. */
void region_finish_checkpoint(struct gputopo_region *region);

/* This is gputopo_flush(), and takes the lock itself. */
int manager_save(struct region_manager *manager);

/* An exit waits this long for a device, or a lock, while nothing is saved. Tests shorten it. */
extern unsigned int exit_patience_milliseconds;

/* The lock must not be held. Removing waits for an exit that is saving its regions. */
void exit_add(struct region_manager *manager);
void exit_remove(struct region_manager *manager);
