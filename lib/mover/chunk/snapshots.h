/* SPDX-License-Identifier: MIT */
/*
 * The chunks of a running checkpoint that have been set aside as they were at its start, and wait
 * for the disk. The caller holds the lock.
 */
#pragma once

#include "lib/mover/chunk/disk.h"

struct snapshot_copy {
	const struct chunk *chunk;
	char *pages;
	struct area area;
	struct list entry;
};

struct snapshot {
	struct stored stored; /* where they go */
	struct list full, spare;
	size_t count, limit;
	size_t unsaved; /* chunks that are yet to be set aside */
	struct failure failure; /* after which nothing more is */
};

/* Marks every chunk as unsaved. */
void snapshot_start(struct gputopo_region *region, struct snapshot *snapshot);

/* Sets the chunk aside if it is unsaved. The host's copy must be the one that is wanted. */
int snapshot_set_aside(struct chunk *chunk, struct gputopo_event **blocking_event);

/* Keeps the first failure, and gives up on the unsaved chunks. */
void snapshot_fail(struct gputopo_region *region, int failure);

/* Waits for the snapshot copies' I/O tasks and frees the copies, without the lock. */
void snapshot_stop(struct gputopo_region *region);
