/* SPDX-License-Identifier: MIT */
/*
 * A retired view has ended, but its memory can still be read. It holds nothing: its chunks are
 * evicted as others are, except that their memory stays with them, outside any budget.
 */
#pragma once

#include "lib/mover/region/hold.h"

/* Gives the list of the view's queue, if any, so that adding cannot fail. The lock is held. */
int retired_prepare(const struct gputopo_view *view, struct list **of_queue);

/* Retires a view that has just been counted off. */
void retired_add(struct gputopo_view *view, struct list *of_queue);

/* Returns whether any retired view points into the host memory of a region that has no file. */
bool retired_use_backing(const struct gputopo_region *region);

/* The views' queues must be gone. */
void retired_free_all(struct gputopo_region *region);

/* Releases a retired view, and takes the lock. Returns 1 if its region stayed only for it. */
int retired_release(struct gputopo_view *view);
