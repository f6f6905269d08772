/* SPDX-License-Identifier: MIT */
/* What a view keeps from others while it is held, and leaves behind. The caller holds the lock. */
#pragma once

#include "lib/mover/chunk/chunk-set.h"

/* A request may have these beside the public flags. */
#define VIEW_UNSEEN (1U << 31) /* the library's own use, which is no access to learn from */
#define VIEW_FOR_COPY (1U << 30) /* a copy to or from the region, which is on no side */

static inline struct gputopo_device *view_device(const struct gputopo_view *view)
{
	return view->queue ? view->queue->device : NULL;
}

static inline bool view_is_writing(const struct gputopo_view *view)
{
	return view->request.flags & GPUTOPO_WRITE;
}

#define view_foreach(chunk, view) chunk_foreach (chunk, (view)->held)

/* Returns the name of another side that holds the chunk in the view's way, or NULL. */
const char *view_find_conflict(const struct gputopo_view *view, const struct chunk *chunk);

/* Fails with -EBUSY if another side holds some of the view's bytes, and either would write them. */
int view_check_overlap(const struct gputopo_view *view);

/* Fails likewise if its own side writes some of the same bytes, and one of the two is a copy. */
int view_check_lost_updates(const struct gputopo_view *view);

/* Gives the boxes that the view may write, which leave out its halo. Returns how many there are. */
size_t view_written_boxes(const struct gputopo_view *view, struct box boxes[BOXES_IN_RANGE]);

/* Counts the view on its chunks, its budget and its region, or counts it off. */
void view_count(struct gputopo_view *view, bool held);

/* Has later users of the view's replicas wait for its queue's work so far. */
int view_fence(const struct gputopo_view *view);
