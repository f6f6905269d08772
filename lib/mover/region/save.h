/* SPDX-License-Identifier: MIT */
/* Gets all that a context owes to files, and to wrapped memory, there. */
#pragma once

#include "lib/mover/chunk/model.h"
#include "lib/mover/region/flush.h"

/*
 * The first for NULL, and NULL after the last. A walk may let go of the lock while it counts among
 * its region's flushes.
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

/* These three want the lock, and let go of it meanwhile. Makes the present error name its file. */
int region_blame(const struct gputopo_region *region, int failure);

/* As region_flush(), but new writers wait for it, and a failure names the file. */
int region_save(struct gputopo_region *region, enum flush_mode mode);

/* Waits for its checkpoint, if one is running. */
void region_finish_checkpoint(struct gputopo_region *region);

/* As gputopo_flush(), without the lock. */
int manager_save(struct region_manager *manager);

/* At a normal exit, regions in files are flushed and checkpoints are finished. */

/* How long an exit waits for a device, or a lock, while nothing is saved. Tests shorten it. */
extern unsigned int exit_patience_milliseconds;

/* The lock must not be held. Removing waits for an exit that is saving its regions. */
void exit_add(struct region_manager *manager);
void exit_remove(struct region_manager *manager);
