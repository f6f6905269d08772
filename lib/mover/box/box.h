/* SPDX-License-Identifier: MIT */
/*
 * Boxes of an array. Inside the library its axes go from the fastest to the slowest, and the first
 * counts bytes, so that order and element size play no part. All of this is pure.
 */
#pragma once

#include "lib/base/util.h"

#define AXES 3
#define BOXES_IN_RANGE (2 * AXES - 1)

struct range {
	size_t offset, length;
};

struct box {
	size_t from[AXES], to[AXES]; /* to is past the end */
};

struct layout {
	size_t extent[AXES];
	size_t tile[AXES], tiles[AXES]; /* their size, and how many there are */
};

static inline size_t box_width(const struct box *box, size_t axis)
{
	return box->to[axis] - box->from[axis];
}

static inline size_t box_size(const struct box *box)
{
	return box_width(box, 0) * box_width(box, 1) * box_width(box, 2);
}

static inline bool boxes_overlap(const struct box *a, const struct box *b)
{
	for (size_t i = 0; i < AXES; i++)
		if (a->to[i] <= b->from[i] || b->to[i] <= a->from[i])
			return false;
	return true;
}

static inline bool box_contains(const struct box *outer, const struct box *inner)
{
	for (size_t i = 0; i < AXES; i++)
		if (inner->from[i] < outer->from[i] || inner->to[i] > outer->to[i])
			return false;
	return true;
}

/* Returns the intersection of two boxes that overlap. */
struct box box_common(const struct box *a, const struct box *b);
struct box box_around(const struct box *a, const struct box *b);

static inline struct box layout_whole(const struct layout *layout)
{
	return (struct box){ { 0 }, { layout->extent[0], layout->extent[1], layout->extent[2] } };
}

/* Returns the least box that has the range, and whose bytes are contiguous in the array. */
struct box layout_around(const struct layout *layout, struct range range);

/* Returns the largest box that the range begins with. */
struct box layout_first_box(const struct layout *layout, struct range range);

/* Gives the boxes that make up the range, in order, and returns how many there are. */
size_t layout_split(const struct layout *layout, struct range range,
		    struct box boxes[BOXES_IN_RANGE]);

/* Gives the tiles that the box covers all or nearly all of, as one box. Returns false for none. */
bool layout_covered(const struct layout *layout, const struct box *box, struct box *covered);
