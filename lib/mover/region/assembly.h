/* SPDX-License-Identifier: MIT */
/*
 * A view's memory is the region's own, or a copy that is gathered and put back.
 *
 * A device's view for reading a packed range is a copy too, into which its own queue unpacks. That
 * copy comes from the pool in the queue's order, so it needs no mapping and no wait on the host,
 * and only the packed bytes stay in the budget after it.
 *
 * The caller holds the lock, except for view_free().
 */
#pragma once

#include "lib/mover/chunk/model.h"
#include "lib/mover/region/hold.h"

/* Packs the chunks that the view would fetch whole for reading. It lets go of the lock. */
int view_pack_chunks(const struct gputopo_view *view);

/* Chooses where the view's memory is, and with that the chunks that it holds. */
int view_choose_place(struct gputopo_view *view, struct chunks touched);

/* Takes the memory of a copy, for which regions may have to give way. It lets go of the lock. */
int view_allocate(struct gputopo_view *view);

/* Finds the view's memory, and fills it if it is a copy. The held chunks must be ready. */
int view_locate(struct gputopo_view *view);

/* Copies back what was written, with the lock let go meanwhile. */
int view_put_back(const struct gputopo_view *view);

/* Frees the view, and its memory if that is a copy. */
void view_free(struct gputopo_view *view);
