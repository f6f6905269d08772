/* SPDX-License-Identifier: MIT */
/*
 * A piece pairs elements in a checkpoint's file with their places in memory. Saving and restoring
 * both move a range of the file at a time, and each piece gives its part of that range.
 */
#pragma once

#include "lib/checkpoint/record.h"
#include "lib/mover/chunk/model.h"

#define PIECE_AXES (DIMENSIONS_MAX + 1)

/* A local array, which has been checked. Its strides are in bytes. */
struct local_array {
	struct gputopo_region *region; /* or NULL */
	struct place first; /* the box's first element; in a region, only its offset */
	size_t strides[DIMENSIONS_MAX];
};

/* Its axes go from the fastest to the slowest, and the first counts bytes. */
struct piece_of_file {
	struct gputopo_region *region;
	struct place memory;
	size_t offset, end; /* in the file */
	size_t axes;
	size_t count[PIECE_AXES], file_stride[PIECE_AXES], memory_stride[PIECE_AXES];
};

/* Checks the memory of an array whose box is not empty. The error names the array. */
int local_array_resolve(struct region_manager *manager, const struct gputopo_array *array,
			unsigned int access, struct local_array *local);

/* Makes the piece that the array's box shares with the recorded one, and returns its size or 0. */
size_t piece_make(const struct gputopo_array *array, const struct local_array *local,
		  const struct recorded_box *recorded, struct piece_of_file *piece);

/* Returns the piece for bytes that lie without gaps both in the file and in memory. */
struct piece_of_file piece_of_line(struct place memory, size_t offset, size_t size);

/* Its side "to" is the memory's, and "from" the file's. Each start is an offset. */
typedef int (*block_fn)(const struct strided *block, const void *data);

/* Calls the function for the blocks that make up the piece's part of a range of the file. */
int piece_walk(const struct piece_of_file *piece, struct range range, block_fn function,
	       const void *data);

/* A mirror is memory that stands for a range of a file. */
struct mirror {
	const struct environment *environment;
	struct gputopo_queue *queue; /* for copies with a device, which are only queued; or NULL */
	struct place place;
	struct range range;
};

/* Copies the part of a piece that is in no region to the mirror, or back. */
int piece_copy(const struct piece_of_file *piece, const struct mirror *mirror, bool to_mirror);

typedef int (*region_box_fn)(struct gputopo_region *region, const struct box *box,
			     const struct area *in_mirror, void *data);

/* Calls the function for the boxes of its region that make up a piece's part of the mirror. */
int piece_walk_region(const struct piece_of_file *piece, const struct mirror *mirror,
		      region_box_fn function, void *data);
