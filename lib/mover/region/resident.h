/* SPDX-License-Identifier: MIT */
/*
 * Chooses the chunks that a group keeps resident on a device, while the others stream past them.
 * The caller holds the lock.
 */
#pragma once

#include "lib/mover/chunk/model.h"

/* This is gputopo_group_keep_resident(), and lets go of the lock meanwhile. */
int resident_start(struct gputopo_group *group, struct cache *cache, size_t typical_view);

/* Chooses anew, as after a change of the budget. The chunks come when they are next used. */
int resident_choose(struct cache *cache);

/*
 * Counts a device view's use of its chunks, and now and then reviews the choice. Returns whether
 * all of them are chosen, so that the predictor has no use for this access.
 */
bool resident_note_use(const struct gputopo_view *view);
