/* SPDX-License-Identifier: MIT */
/* Strided blocks. */
#include "lib/base/error.h"
#include "lib/mover/memory/registry.h"
#include "lib/mover/transfer/batch.h"
#include "lib/mover/transfer/local.h"
#include "lib/mover/transfer/scatter.h"

/* Without a kernel, the engine beats the driver on a pageable block only with rows this long. */
#define LONG_ROW (64 * KIB)

struct box {
	struct leg starts;
	struct strided shape;
	size_t to_extent, from_extent;
	unsigned int flags;
};

static int measure_side(const struct strided *shape, struct strides *strides, size_t *extent)
{
	size_t in_plane;

	strides->row = shape->height > 1 ? strides->row : shape->width;
	if (__builtin_mul_overflow(shape->height - 1, strides->row, &in_plane) ||
	    __builtin_add_overflow(in_plane, shape->width, &in_plane) ||
	    __builtin_mul_overflow(shape->depth - 1, strides->plane, extent) ||
	    __builtin_add_overflow(*extent, in_plane, extent))
		return error_set(-ERANGE, "the block is larger than memory");
	if (strides->row < shape->width || (shape->depth > 1 && strides->plane < in_plane))
		return error_set(-EINVAL,
				 "a stride is shorter than a row or plane; give strides in bytes");
	strides->plane = shape->depth > 1 ? strides->plane : 0;
	return 0;
}

static struct transfer as_transfer(const struct gputopo_queue *queue, const struct box *box)
{
	return (struct transfer){ queue->device, &box->starts, box->shape.height * box->shape.depth,
				  box->flags, &box->shape };
}

static int run_rows(struct gputopo_queue *queue, const struct box *box)
{
	const struct transfer rows = as_transfer(queue, box);
	AUTO_HELPERS struct helpers *helpers = NULL;
	struct cursor cursor = { 0 };
	struct leg *legs = NULL;
	int r = batch_enter(queue, WORKSPACE_LEGS, &helpers, &legs);

	while (r == 0 && cursor.leg < rows.count) {
		size_t count = 0;

		while (count < LEGS_AT_ONCE && cursor.leg < rows.count)
			legs[count++] = transfer_next(&rows, &cursor, SIZE_MAX);
		r = batch_run(queue, legs, count, box->flags);
	}
	return r;
}

/* 1 if an end starts in pageable memory. */
static int starts_pageable(struct gputopo_device *device, const struct leg *starts)
{
	int r = starts->to.device ? 1 : local_is_pinned(device, place_address(&starts->to), 1);

	if (r > 0 && !starts->from.device)
		r = local_is_pinned(device, place_address(&starts->from), 1);
	return r < 0 ? r : !r;
}

static int run_rectangle(struct gputopo_queue *queue, const struct box *box)
{
	const struct leg *starts = &box->starts;
	const struct place *host = starts->to.device ? &starts->from : &starts->to;
	const struct move move = leg_as_move(starts);
	struct pointer_kind kind = { .extent = SIZE_MAX };
	int r = host->device ? 0 :
			       registry_classify(queue->device, place_address(host), false, &kind);
	bool is_pageable = kind.extent < (host == &starts->to ? box->to_extent : box->from_extent);

	if (r == 0 && is_pageable)
		r = box->flags & GPUTOPO_STRICT ? local_refuse_pageable() : queue_finish(queue);
	if (r < 0)
		return r;
	r = BACKEND(queue->device, stream_rectangle, queue->stream, &move, &box->shape);
	if (r == -ENOTSUP)
		return run_rows(queue, box);
	return r == 0 && is_pageable ? queue_finish(queue) : r;
}

static int run_box(struct gputopo_queue *queue, const void *data)
{
	const struct box *box = data;
	struct strided shape = box->shape;
	char *to = NULL, *from = NULL;
	int r;

	if (!queue->device->backend->stream_rectangle || shape.width >= LONG_ROW) {
		const struct transfer transfer = as_transfer(queue, box);

		r = starts_pageable(queue->device, &box->starts);
		if (r != 0)
			return r < 0 ? r : local_run_pageable(queue, &transfer);
	}
	if (queue->device->backend->stream_rectangle)
		return leg_device(&box->starts) ? run_rectangle(queue, box) : run_rows(queue, box);
	r = scatter_reach(queue->device, &box->starts.to, box->to_extent, &to);
	if (r == 0)
		r = scatter_reach(queue->device, &box->starts.from, box->from_extent, &from);
	if (r < 0 || !to || !from)
		return r < 0 ? r : run_rows(queue, box);
	shape.to.start = (uintptr_t)to;
	shape.from.start = (uintptr_t)from;
	return BACKEND(queue->device, stream_strided, queue->stream, &shape);
}

static int run_anywhere(struct gputopo_queue *queue, const void *data)
{
	const struct box *box = data;

	if (!box->shape.width)
		return 0;
	return leg_joins_devices(&box->starts) ?
		       run_rows(queue, box) :
		       helpers_run_on(queue, leg_device(&box->starts), run_box, box);
}

static int resolve_box(const struct gputopo_queue *queue, const struct gputopo_place *to,
		       const struct gputopo_place *from, const struct gputopo_block *block,
		       struct box *box)
{
	int r;

	box->shape = (struct strided){ { 0, block->to_row_stride, block->to_plane_stride },
				       { 0, block->from_row_stride, block->from_plane_stride },
				       block->width,
				       block->rows,
				       block->planes };
	r = measure_side(&box->shape, &box->shape.to, &box->to_extent);
	if (r == 0)
		r = measure_side(&box->shape, &box->shape.from, &box->from_extent);
	if (r == 0)
		r = place_resolve(queue, to, box->to_extent, &box->starts.to);
	return r != 0 ? r : place_resolve(queue, from, box->from_extent, &box->starts.from);
}

int gputopo_copy_block(struct gputopo_queue *queue, struct gputopo_place to,
		       struct gputopo_place from, const struct gputopo_block *block,
		       unsigned int flags, struct gputopo_event **event)
{
	int r = block ? batch_check(queue, &flags) : error_null_argument();
	struct box box = { .flags = flags };

	if (r == 0 && block->width && block->rows && block->planes)
		r = resolve_box(queue, &to, &from, block, &box);
	if (r != 0)
		return r;
	if (flags & GPUTOPO_ASYNC)
		return copy_defer(queue, (struct deferred_work){ run_anywhere }, &box, sizeof(box),
				  event);
	return batch_conclude(queue, run_anywhere(queue, &box), event);
}
