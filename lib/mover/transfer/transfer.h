/* SPDX-License-Identifier: MIT */
/* A request to the engine, and how it is cut into pieces. This part is pure. */
#pragma once

#include "lib/mover/transfer/place.h"

/* Of offsets, sizes and addresses, for I/O around the page cache. */
#define FILE_ALIGNMENT 4096

/* The most that one entry of a kernel's table moves, which is the work of one warp. */
#define TABLE_ENTRY_MAX (16 * KIB)

/* The way from one device to another: the first queue fills slots, and the second drains them. */
#define DETOUR_SLOTS 4

struct detour {
	struct gputopo_queue *queues[2];
	struct place slots; /* each as long as the setting staging-chunk */
	bool is_chained; /* the streams can wait for each other, so that no thread need */
	int (*enqueue)(struct gputopo_queue *queue, const void *leg);
};

/* All its sources are of one kind, and on one device or in one file. So are its destinations. */
struct transfer {
	struct gputopo_device *device; /* whose threads and slots it uses */
	const struct leg *legs;
	size_t count;
	unsigned int flags;
	/* If set, the legs are its rows, and only the first is given. */
	const struct strided *shape;
	const struct detour *detour; /* if both ends are devices */
};

struct cursor {
	size_t leg, offset;
};

/*
 * Consecutive bytes of a transfer. Their segments, one from each leg, lie side by side in a cell.
 */
struct transfer_piece {
	struct cursor start;
	size_t size, segments;
	size_t lead; /* bytes of the cell before them, so that they are aligned as in their file */
	struct place cell; /* part of a slot */
	char *cell_on_device; /* for a kernel; or NULL */
};

size_t transfer_size(const struct transfer *transfer);

/* At most that many bytes of the leg at the cursor, which moves past them and any empty legs. */
struct leg transfer_next(const struct transfer *transfer, struct cursor *cursor, size_t most);

/* Where its bytes start; the cursor's leg is its count if it has none. */
struct cursor transfer_start(const struct transfer *transfer);

/* Fills in all but the cell. A piece is contiguous in any file, and leaves room for its table. */
void transfer_cut(const struct transfer *transfer, struct cursor *cursor, size_t cell_size,
		  struct transfer_piece *piece);

/* At the end of a cell, for a piece of several segments. */
size_t table_size(size_t cell_size, size_t segments);
