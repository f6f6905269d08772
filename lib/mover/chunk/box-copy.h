/* SPDX-License-Identifier: MIT */
/*
 * Copies between a box of a region and other memory, a chunk's part at a time, and moves only those
 * bytes. A read is from the nearest good copy. A write goes to every good copy, unless it covers
 * enough of the chunk for one to become the only one.
 */
#pragma once

#include "lib/mover/chunk/chunk-set.h"

struct box_copy {
	struct gputopo_region *region;
	struct gputopo_queue *queue; /* NULL only if the other memory is the host's */
	struct area other;
	bool writes; /* to the region */
	struct device_mapping
		*mapping; /* where tiles that are overwritten may take memory; or NULL */
	bool is_put_back; /* of a view, which must not fail for want of room */
	bool has_waited; /* for the queue's earlier work; it starts as false */
};

/*
 * The caller holds the lock, and lets go of it meanwhile. A view must keep conflicting views off
 * the box.
 */
int box_copy_run(struct box_copy *copy, const struct box *box);
