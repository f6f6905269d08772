/* SPDX-License-Identifier: MIT */
#include "lib/mover/box/area.h"

#include "lib/mover/transfer/block.h"
#include "lib/mover/transfer/copy.h"
#include "lib/mover/transfer/engine.h"
#include "lib/mover/transfer/executor.h"

static void take_planes_as_rows(struct strided *shape)
{
	shape->height = shape->depth;
	shape->depth = 1;
	shape->to.row = shape->to.plane;
	shape->from.row = shape->from.plane;
}

struct strided area_shape(const struct area *to, const struct area *from, const struct box *part)
{
	struct strided shape = { { 0, to->row, to->plane },
				 { 0, from->row, from->plane },
				 box_width(part, 0),
				 box_width(part, 1),
				 box_width(part, 2) };

	for (size_t i = 1; i < AXES; i++) {
		if (shape.height > 1 &&
		    (shape.to.row != shape.width || shape.from.row != shape.width))
			break;
		shape.width *= shape.height;
		take_planes_as_rows(&shape);
	}
	if (shape.to.plane == shape.to.row * shape.height &&
	    shape.from.plane == shape.from.row * shape.height) {
		shape.height *= shape.depth;
		shape.depth = 1;
	}
	return shape;
}

/* A block between two devices needs scratch memory on both, while rows need none. */
static int copy_rows(struct gputopo_queue *queue, const struct segment *first,
		     const struct strided *shape, unsigned int flags)
{
	const struct transfer rows = { NULL, first, shape->height * shape->depth, 0, shape };
	int r = 0;

	log_fallback(&queue->device->environment->log, &engine_of(queue->device)->warned_of_batch,
		     "%s; a box goes between the devices row by row", error_message());
	for (struct cursor cursor = { 0 }; r == 0 && cursor.segment < rows.count;) {
		const struct segment row = transfer_next(&rows, &cursor, SIZE_MAX);

		r = copy_segment(queue, &row, flags);
	}
	return r;
}

int area_copy(struct gputopo_queue *queue, const struct area *to, const struct area *from,
	      const struct box *part, unsigned int flags)
{
	const struct strided shape = area_shape(to, from, part);
	const struct segment first = { area_at(to, part->from), area_at(from, part->from),
				       shape.width };
	int r;

	flags |= COPY_FOR_REGION;
	if (shape.height == 1)
		return copy_segment(queue, &first, flags);
	r = copy_block(queue, &first, &shape, flags);
	return r == -ENOMEM && segment_joins_devices(&first) ?
		       copy_rows(queue, &first, &shape, flags) :
		       r;
}

int area_copy_by_cpu(const struct environment *environment, const struct area *to,
		     const struct area *from, const struct box *part)
{
	const struct strided shape = area_shape(to, from, part);
	const struct segment first = { area_at(to, part->from), area_at(from, part->from) };

	return executor_run(&(struct transfer){ NULL, &first, shape.height * shape.depth,
						COPY_FOR_REGION, &shape,
						.environment = environment });
}
