/* SPDX-License-Identifier: MIT */
/* Reads a region as it was at its snapshot's start. The caller holds the regions' lock. */
#pragma once

#include "lib/mover/chunk/snapshots.h"

/*
 * Reads a part of a wanted box into host memory, and lets go of the lock meanwhile. After -EAGAIN
 * it goes on from *next, which starts as NULL. What lies on a device is only queued, on the queue
 * that set it aside.
 */
int snapshot_take_box(struct snapshot *snapshot, struct gputopo_queue *queue, const struct area *to,
		      const struct box *box, struct chunk **next,
		      struct gputopo_event **blocking_event);
