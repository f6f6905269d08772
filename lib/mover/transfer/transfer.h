/* SPDX-License-Identifier: MIT */
/* A request to the executor, and how it is cut into pieces. The cutting is pure. */
#pragma once

#include "lib/mover/transfer/place.h"

/* The most that one entry of a kernel's table moves, which is the work of one warp. */
#define TABLE_ENTRY_MAX (16 * KIB)

/* The way from one device to another: the first queue fills blocks, and the second drains them. */
struct staged_route {
	struct gputopo_queue *queues[2];
	struct place blocks; /* STAGED_ROUTE_BLOCKS times as long as the setting staging-chunk */
	bool is_chained; /* the streams can wait for each other, so that no thread need */
	int (*enqueue)(struct gputopo_queue *queue, const void *segment);
};

/* The parts of a file that were not pinned in place. There is room for all of the transfer's. */
struct leftovers {
	struct segment *segments;
	size_t count;
};

/* All its sources are of one kind, and on one device or in one file. So are its destinations. */
struct transfer {
	/*
	 * Its threads and staging buffers are near this device. With NULL it moves a region's rows
	 * between host memory and a file or other host memory, with no staging, and needs a shape.
	 */
	struct gputopo_device *device;
	const struct segment *segments;
	size_t count;
	unsigned int flags;
	/* If set, the segments are its rows, and only the first is given. */
	const struct strided *shape;
	const struct staged_route *staged_route; /* if both ends are devices */
	const struct environment *environment; /* if it has no device */
	struct gputopo_queue *queue; /* that remembers its plan, if it has a device */
	bool follows_queue; /* it begins after that queue's work, and not at once */
	bool is_single, starts_pinned; /* as in struct copy_facts */
	struct leftovers *leftovers; /* the executor's, once it has tried to pin a file in place */
};

struct cursor {
	size_t segment, offset;
};

/* Consecutive bytes of a transfer: a part of each of some segments, side by side in a block. */
struct transfer_piece {
	struct cursor start;
	size_t size, parts;
	size_t lead; /* bytes of the block before them, so that they are aligned as in their file */
	struct place block; /* part of a staging buffer */
	char *block_on_device; /* for a kernel; or NULL */
	/* A piece that is pinned in place lies at its block plus its offset in the file. */
	struct file_window *window;
	uint64_t file_end;
};

static inline const struct environment *transfer_environment(const struct transfer *transfer)
{
	return transfer->device ? transfer->device->environment : transfer->environment;
}

/*
 * Counts bytes that have arrived, and fails if the application has cancelled the copy. Work that a
 * region does on the way, such as an eviction, is no part of the copy and always goes on.
 */
static inline int transfer_report(const struct transfer *transfer, size_t bytes)
{
	return (transfer->flags & (GPUTOPO_ASYNC | COPY_FOR_REGION)) == GPUTOPO_ASYNC ?
		       task_report(bytes) :
		       0;
}

size_t segments_size(const struct segment *segments, size_t count);
size_t transfer_size(const struct transfer *transfer);

/* Gives at most that many bytes at the cursor, which moves past them and any empty segments. */
struct segment transfer_next(const struct transfer *transfer, struct cursor *cursor, size_t most);

/* Returns where the transfer's bytes start. The cursor's segment is the count if it has none. */
struct cursor transfer_start(const struct transfer *transfer);

/* Fills in all but the block. A staged piece is contiguous in any file, with room for its table. */
void transfer_cut(const struct transfer *transfer, struct cursor *cursor, size_t block_size,
		  struct transfer_piece *piece);

/* Gives the room at the end of a block for the table of a piece with that many parts. */
size_t table_size(size_t block_size, size_t parts);
