/* SPDX-License-Identifier: MIT */
/* Where a view's memory is: the region's own, or a copy that is gathered and put back. */
#pragma once

#include "lib/mover/chunk/model.h"
#include "lib/mover/region/hold.h"

/*
 * A device's view for reading a packed range is a copy, into which its own queue unpacks. That copy
 * comes from the pool in the queue's order, so it needs no mapping and no wait on the host, and
 * only the packed bytes stay in the budget after it. The caller holds the lock.
 */

/* Packs the chunks that the view would fetch whole for reading. It lets go of the lock. */
int view_pack_chunks(const struct gputopo_view *view);

/* All but the last want the lock. This chooses, and with that the chunks that it is to hold. */
int view_choose_place(struct gputopo_view *view, struct chunks touched);

/* These two let go of it meanwhile. Takes the memory of a copy; regions may have to give way. */
int view_allocate(struct gputopo_view *view);

/* Fills a copy, or with one that is not, finds its memory. What it holds must be ready. */
int view_locate(struct gputopo_view *view);

/* Copies back what was written, with the lock let go meanwhile. */
int view_put_back(const struct gputopo_view *view);

/* With its copy. */
void view_free(struct gputopo_view *view);
