/* SPDX-License-Identifier: MIT */
/* An area is memory or a file that holds a box of an array. */
#pragma once

#include "lib/mover/box/box.h"
#include "lib/mover/transfer/place.h"

struct area {
	struct place start;
	size_t origin[AXES]; /* the point that lies there */
	size_t row, plane; /* strides */
};

/* Returns an area that holds the box with no gaps. */
static inline struct area area_packed(struct place start, const struct box *box)
{
	return (struct area){ start,
			      { box->from[0], box->from[1], box->from[2] },
			      box_width(box, 0),
			      box_width(box, 0) * box_width(box, 1) };
}

static inline struct place area_at(const struct area *area, const size_t *point)
{
	return place_after(area->start, point[0] - area->origin[0] +
						(point[1] - area->origin[1]) * area->row +
						(point[2] - area->origin[2]) * area->plane);
}

/* Returns the distance in bytes from the part's first byte to its end. */
static inline size_t area_reach(const struct area *area, const struct box *part)
{
	return box_width(part, 0) + (box_width(part, 1) - 1) * area->row +
	       (box_width(part, 2) - 1) * area->plane;
}

/* Returns the shape of a copy of the part, in as few and as long rows as can be. */
struct strided area_shape(const struct area *to, const struct area *from, const struct box *part);

/* Queues a copy of the part, with the flags of copy_segment(). */
int area_copy(struct gputopo_queue *queue, const struct area *to, const struct area *from,
	      const struct box *part, unsigned int flags);

/* Copies between host memory and other host memory or a file, at once. */
int area_copy_by_cpu(const struct environment *environment, const struct area *to,
		     const struct area *from, const struct box *part);
