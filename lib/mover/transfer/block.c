/* SPDX-License-Identifier: MIT */
/* Strided blocks. */
#include "lib/mover/transfer/block.h"

#include "lib/base/error.h"
#include "lib/mover/memory/registry.h"
#include "lib/mover/transfer/batch.h"
#include "lib/mover/transfer/local.h"
#include "lib/mover/transfer/resources.h"
#include "lib/mover/transfer/scatter.h"

/* Without a kernel, the engine beats the driver on a pageable block only with rows this long. */
#define LONG_ROW (64 * KIB)

/* A copy engine is no quicker over a shorter row, so very many of those are a kernel's work. */
#define ENGINE_ROW 256
#define ENGINE_ROWS 4096

struct block_copy {
	struct segment starts;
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

static int measure(struct block_copy *copy)
{
	int r = measure_side(&copy->shape, &copy->shape.to, &copy->to_extent);

	return r < 0 ? r : measure_side(&copy->shape, &copy->shape.from, &copy->from_extent);
}

static struct transfer as_transfer(const struct gputopo_queue *queue, const struct block_copy *copy)
{
	return (struct transfer){ queue->device, &copy->starts,
				  copy->shape.height * copy->shape.depth, copy->flags,
				  &copy->shape };
}

static int run_rows(struct gputopo_queue *queue, const struct block_copy *copy)
{
	const struct transfer rows = as_transfer(queue, copy);

	return batch_run_rows(queue, &rows);
}

static int run_rectangle(struct gputopo_queue *queue, const struct block_copy *copy)
{
	const struct segment *starts = &copy->starts;
	const struct place *host = starts->to.device ? &starts->from : &starts->to;
	const struct move move = segment_as_move(starts);
	struct pointer_kind kind = { .extent = SIZE_MAX };
	int r = host->device ? 0 :
			       registry_classify(queue->device, place_address(host), false, &kind);
	bool is_pageable =
		kind.extent < (host == &starts->to ? copy->to_extent : copy->from_extent);

	/* CUDA refuses a command that runs out of a registration, and rows are cut there. */
	if (r == 0 && is_pageable && kind.is_pinned)
		return run_rows(queue, copy);
	if (r == 0 && is_pageable)
		r = copy->flags & GPUTOPO_STRICT ? local_refuse_pageable() : queue_finish(queue);
	if (r < 0)
		return r;
	queue_note_plan(
		queue, plan_of_one_stage(REASON_NO_KERNEL, is_pageable ? STAGE_DRIVER : STAGE_DMA));
	r = BACKEND(queue->device, stream_rectangle, queue->stream, &move, &copy->shape);
	/* CUDA may refuse a command that runs into a registration, too. */
	if (r == -ENOTSUP || (r < 0 && is_pageable))
		return run_rows(queue, copy);
	return r == 0 && is_pageable ? queue_finish(queue) : r;
}

bool block_needs_kernel(const struct strided *shape)
{
	return shape->width < ENGINE_ROW && shape->height * shape->depth > ENGINE_ROWS;
}

static int run_without_kernel(struct gputopo_queue *queue, const struct block_copy *copy)
{
	return segment_device(&copy->starts) && queue->device->backend->copies_rectangles ?
		       run_rectangle(queue, copy) :
		       run_rows(queue, copy);
}

static int run_local(struct gputopo_queue *queue, const void *data)
{
	const struct block_copy *copy = data;
	const bool has_kernels = copy_may_use_kernels(queue->device, copy->flags);
	struct strided shape = copy->shape;
	char *to = NULL, *from = NULL;
	int r;

	if (has_kernels || copy->flags & GPUTOPO_NO_KERNELS || shape.width >= LONG_ROW ||
	    !segment_device(&copy->starts)) {
		r = local_segment_is_pageable(queue->device, &copy->starts, 1);
		if (r != 0)
			return r < 0 ? r : local_run_pageable(queue, as_transfer(queue, copy));
	}
	if (!has_kernels)
		return run_without_kernel(queue, copy);
	r = scatter_reach(queue->device, &copy->starts.to, copy->to_extent, &to);
	if (r == 0)
		r = scatter_reach(queue->device, &copy->starts.from, copy->from_extent, &from);
	if (r < 0 || !to || !from)
		return r < 0 ? r : run_rows(queue, copy);
	if (copy->flags & COPY_FOR_REGION && queue->device->backend->copies_rectangles &&
	    !block_needs_kernel(&shape)) {
		const struct move move = segment_as_move(&copy->starts);

		r = BACKEND(queue->device, stream_rectangle, queue->stream, &move, &shape);
		if (r != -ENOTSUP)
			return r;
	}
	queue_note_plan(queue, plan_of_one_stage(REASON_KERNEL, STAGE_KERNEL));
	shape.to.start = (uintptr_t)to;
	shape.from.start = (uintptr_t)from;
	r = BACKEND(queue->device, stream_strided, queue->stream, &shape);
	return device_refused_kernel(queue->device, r) ? run_without_kernel(queue, copy) : r;
}

static int run_anywhere(struct gputopo_queue *queue, const void *data)
{
	const struct block_copy *copy = data;

	if (!copy->shape.width)
		return 0;
	return segment_joins_devices(&copy->starts) ?
		       run_rows(queue, copy) :
		       queue_run_on(queue, segment_device(&copy->starts), run_local, copy);
}

int copy_block(struct gputopo_queue *queue, const struct segment *starts,
	       const struct strided *shape, unsigned int flags)
{
	struct block_copy copy = { *starts, *shape, .flags = flags };
	int r = measure(&copy);

	return r < 0 ? r : run_anywhere(queue, &copy);
}

static int resolve_block(const struct gputopo_queue *queue, const struct gputopo_place *to,
			 const struct gputopo_place *from, const struct gputopo_block *block,
			 struct block_copy *copy)
{
	int r;

	copy->shape = (struct strided){ { 0, block->to_row_stride, block->to_plane_stride },
					{ 0, block->from_row_stride, block->from_plane_stride },
					block->width,
					block->rows,
					block->planes };
	r = measure(copy);
	if (r == 0)
		r = place_resolve(queue, to, copy->to_extent, &copy->starts.to);
	return r != 0 ? r : place_resolve(queue, from, copy->from_extent, &copy->starts.from);
}

int gputopo_copy_block(struct gputopo_queue *queue, struct gputopo_place to,
		       struct gputopo_place from, const struct gputopo_block *block,
		       unsigned int flags, struct gputopo_event **event)
{
	int r = block ? batch_check(queue, &flags) : error_null_argument();
	struct block_copy copy = { .flags = flags };

	if (r == 0 && block->width && block->rows && block->planes)
		r = resolve_block(queue, &to, &from, block, &copy);
	if (r != 0)
		return r;
	if (flags & GPUTOPO_ASYNC)
		return copy_defer(queue,
				  (struct deferred_work){ run_anywhere, NULL,
							  copy.shape.width * copy.shape.height *
								  copy.shape.depth },
				  &copy, sizeof(copy), event);
	return batch_conclude(queue, run_anywhere(queue, &copy), event);
}
