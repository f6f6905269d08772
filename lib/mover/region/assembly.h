/* SPDX-License-Identifier: MIT */
/* Where a view's memory is. A runtime that cannot remap gets a copy of one that spans chunks. */
#pragma once

#include "lib/mover/region/model.h"

static inline bool view_needs_assembly(const struct gputopo_view *view)
{
	return view->image && !view->image->space && view->end - view->first > 1;
}

/* Takes the memory for that copy. The lock must not be held, since regions may have to give way. */
int view_allocate(struct gputopo_view *view);

/* Its replicas must be ready, in its queue's order. */
int view_locate(struct gputopo_view *view);

/* Copies back what was written. */
int view_put_back(const struct gputopo_view *view);
