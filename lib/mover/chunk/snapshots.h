/* SPDX-License-Identifier: MIT */
/*
 * A snapshot keeps boxes of a region as they were at its start, until each has been read once. A
 * chunk is read where it is, unless it had to be set aside first. The caller holds the lock.
 */
#pragma once

#include "lib/mover/chunk/disk.h"

struct snapshot_chunk {
	size_t unread; /* bytes */
	struct area copy; /* once it is set aside, on the host or on a device */
	char *pages; /* of a copy on the host */
};

struct snapshot {
	struct gputopo_region *region;
	struct snapshot_chunk *chunks;
	struct vector spare; /* pages of copies that have been read */
	size_t count, limit; /* of the copies on the host, with those that are being made */
	size_t being_made;
	size_t unsaved; /* chunks that are neither set aside nor read */
	struct failure failure; /* after which nothing more is set aside */
};

static inline struct snapshot_chunk *snapshot_state(const struct chunk *chunk)
{
	return &chunk->region->snapshot->chunks[chunk_index(chunk)];
}

/* The region's chunks must have been made. Its copies on the host take at most the budget. */
int snapshot_start(struct gputopo_region *region, size_t budget, struct snapshot *snapshot);

/* Adds a box. All are added before the lock is let go. */
void snapshot_want(struct snapshot *snapshot, const struct box *box);

/* Returns the room that the unsaved chunks take of which only the device has the latest bytes. */
size_t snapshot_size_on(const struct snapshot *snapshot, const struct gputopo_device *device);

/*
 * Queues copies of those chunks to the device's memory at *to, as far as the room lasts, so that
 * their writers need not wait for the link. It moves *to and *room past what it has used.
 */
int snapshot_set_aside_on(struct snapshot *snapshot, struct gputopo_queue *queue, struct place *to,
			  size_t *room);

/* Sets the chunk aside if it is unsaved. The host's copy must be the one that is wanted. */
int snapshot_set_aside(struct chunk *chunk, struct gputopo_event **blocking_event);

/* Reads a part of a busy chunk's host copy, and lets go of the lock meanwhile. */
int snapshot_read_host(const struct chunk *chunk, const struct area *to, const struct box *part);

/* Counts bytes of the chunk as read. After the last, the chunk is free to change. */
void snapshot_note_read(struct chunk *chunk, size_t bytes);

/* Keeps the first failure, and gives up on the unsaved chunks. */
void snapshot_fail(struct gputopo_region *region, int failure);

/* Gives up on the unsaved chunks, and returns whether no copy is being made any more. */
bool snapshot_stop(struct snapshot *snapshot);

/* Frees the copies of a snapshot that has stopped. The lock is not held. */
void snapshot_clear(struct snapshot *snapshot);
