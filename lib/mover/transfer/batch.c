/* SPDX-License-Identifier: MIT */
/* Pieces and strided blocks: checks them, and shares them out among the devices. */
#include "lib/base/error.h"
#include "lib/mover/memory/registry.h"
#include "lib/mover/transfer/bridge.h"
#include "lib/mover/transfer/copy.h"
#include "lib/mover/transfer/local.h"
#include "lib/mover/transfer/scatter.h"

#define LEGS_AT_ONCE PIECES_MAX
#define LEGS_IN_CACHE 256

/* Legs that have the same devices at their ends. */
struct run {
	const struct leg *legs;
	size_t count;
	unsigned int flags;
};

static int scatter_run(struct gputopo_queue *queue, const void *data)
{
	const struct run *run = data;

	return scatter(queue, run->legs, run->count, run->flags);
}

static int enter(struct gputopo_queue *queue, enum bridge_workspace which, struct bridge **bridge,
		 struct leg **legs)
{
	int r = bridge_enter(queue, bridge);

	if (r != 0)
		return r;
	*legs = bridge_workspace(*bridge, which, LEGS_AT_ONCE * sizeof(**legs));
	return *legs ? 0 : -ENOMEM;
}

/* The legs that fit, with one end of each side by side in the packed memory. Gives their count. */
static size_t lay_out(const struct run *run, struct leg *packed, bool gathers, struct leg *halves)
{
	size_t room = BRIDGE_SLOTS * packed->to.device->environment->settings.staging_chunk,
	       count = 0;

	for (packed->size = 0; count < min_size(run->count, LEGS_AT_ONCE) &&
			       run->legs[count].size <= room - packed->size;
	     count++) {
		halves[count] = run->legs[count];
		if (gathers)
			halves[count].to = place_after(packed->from, packed->size);
		else
			halves[count].from = place_after(packed->to, packed->size);
		packed->size += round_up(halves[count].size, 16);
	}
	return count;
}

/* Gathers on one device, sends that by the best route, and scatters on the other. */
static int run_across(struct gputopo_queue *queue, struct run run)
{
	struct leg *halves = NULL;
	AUTO_BRIDGE struct bridge *bridge = NULL;
	struct leg packed = { .size = 0 };
	int r = enter(queue, WORKSPACE_HALVES, &bridge, &halves);

	if (r == 0)
		r = bridge_device_memory(bridge, run.legs->from.device, &packed.from);
	if (r == 0)
		r = bridge_device_memory(bridge, run.legs->to.device, &packed.to);
	while (r == 0 && run.count) {
		const struct run half = { halves, lay_out(&run, &packed, true, halves), run.flags };

		r = half.count ? bridge_run_on(queue, packed.from.device, scatter_run, &half) : 0;
		if (r == 0 && (!half.count || packed.size))
			r = copy_leg(queue, half.count ? &packed : run.legs, run.flags);
		if (r == 0 && lay_out(&run, &packed, false, halves))
			r = bridge_run_on(queue, packed.to.device, scatter_run, &half);
		run.legs += max_size(half.count, 1);
		run.count -= max_size(half.count, 1);
	}
	return r;
}

static bool are_alike(const struct leg *a, const struct leg *b)
{
	if (leg_joins_devices(a) || leg_joins_devices(b))
		return a->to.device == b->to.device && a->from.device == b->from.device;
	return leg_device(a) == leg_device(b);
}

static int run_legs(struct gputopo_queue *queue, const struct leg *legs, size_t count,
		    unsigned int flags)
{
	int r = 0;

	for (const struct leg *end = legs + count; legs < end && r == 0;) {
		struct run run = { legs, 1, flags };

		while (legs + run.count < end && are_alike(legs, legs + run.count))
			run.count++;
		r = leg_joins_devices(legs) ?
			    run_across(queue, run) :
			    bridge_run_on(queue, leg_device(legs), scatter_run, &run);
		legs += run.count;
	}
	return r;
}

static int check(struct gputopo_queue *queue, unsigned int *flags)
{
	int r = copy_check(queue, flags, GPUTOPO_STRICT);

	return r != 0 ? r : queue_check(queue);
}

/* Unlike one copy, a batch may be refused when part of it is on its way. */
static int conclude(struct gputopo_queue *queue, int result, struct gputopo_event **event)
{
	return result < 0 ? queue_abandon(queue, result) : copy_conclude(queue, result, event);
}

int gputopo_copy_pieces(struct gputopo_queue *queue, const struct gputopo_piece *pieces,
			size_t count, unsigned int flags, struct gputopo_event **event)
{
	AUTO_BRIDGE struct bridge *bridge = NULL;
	struct leg *legs = NULL;
	int r = pieces || !count ? check(queue, &flags) : error_null_argument();

	if (r == 0)
		r = enter(queue, WORKSPACE_LEGS, &bridge, &legs);
	for (size_t at = 0; r == 0 && at < count; at += LEGS_IN_CACHE)
		r = legs_resolve(queue, pieces, at, min_size(count - at, LEGS_IN_CACHE), legs);
	if (r != 0)
		return r;
	/* The first of very many start early, and the rest are prepared while they move. */
	for (size_t at = 0, some; r == 0 && at < count; at += some) {
		some = min_size(count - at,
				at || count < LEGS_AT_ONCE / 2 ? LEGS_AT_ONCE : 3 * LEGS_IN_CACHE);
		r = legs_resolve(queue, pieces, at, some, legs);
		if (r == 0)
			r = run_legs(queue, legs, some, flags);
	}
	return conclude(queue, r, event);
}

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

static int run_rows(struct gputopo_queue *queue, const struct box *box)
{
	const struct strided *shape = &box->shape;
	const size_t rows = shape->height * shape->depth;
	AUTO_BRIDGE struct bridge *bridge = NULL;
	struct leg *legs = NULL;
	int r = enter(queue, WORKSPACE_LEGS, &bridge, &legs);

	for (size_t row = 0; row < rows && r == 0; row++) {
		size_t y = row % shape->height, z = row / shape->height,
		       count = row % LEGS_AT_ONCE + 1;

		legs[count - 1] = (struct leg){
			place_after(box->starts.to, z * shape->to.plane + y * shape->to.row),
			place_after(box->starts.from, z * shape->from.plane + y * shape->from.row),
			shape->width
		};
		if (count == LEGS_AT_ONCE || row + 1 == rows)
			r = run_legs(queue, legs, count, box->flags);
	}
	return r;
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

int gputopo_copy_block(struct gputopo_queue *queue, struct gputopo_place to,
		       struct gputopo_place from, const struct gputopo_block *block,
		       unsigned int flags, struct gputopo_event **event)
{
	int r = block ? check(queue, &flags) : error_null_argument();
	struct box box = { .flags = flags };

	if (r != 0 || !block->width || !block->rows || !block->planes)
		return r != 0 ? r : conclude(queue, 0, event);
	box.shape = (struct strided){ { 0, block->to_row_stride, block->to_plane_stride },
				      { 0, block->from_row_stride, block->from_plane_stride },
				      block->width,
				      block->rows,
				      block->planes };
	r = measure_side(&box.shape, &box.shape.to, &box.to_extent);
	if (r == 0)
		r = measure_side(&box.shape, &box.shape.from, &box.from_extent);
	if (r == 0)
		r = place_resolve(queue, &to, box.to_extent, &box.starts.to);
	if (r == 0)
		r = place_resolve(queue, &from, box.from_extent, &box.starts.from);
	if (r != 0)
		return r;
	r = leg_joins_devices(&box.starts) ?
		    run_rows(queue, &box) :
		    bridge_run_on(queue, leg_device(&box.starts), run_box, &box);
	return conclude(queue, r, event);
}
