/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/scatter.h"

#include "lib/base/error.h"
#include "lib/mover/memory/registry.h"
#include "lib/mover/transfer/engine.h"
#include "lib/mover/transfer/local.h"
#include "lib/mover/transfer/resources.h"

#define KERNEL_SEGMENT_MAX (256 * KIB) /* a larger one is worth a command of its own */

/* The last registration that was looked up, since the next piece is likely to be in it. */
struct window {
	uintptr_t start;
	size_t size;
	char *on_device;
};

struct round {
	struct gputopo_queue *queue;
	struct resources *resources;
	unsigned int flags;
	struct window windows[2];
	size_t count, pageable_count;
	struct piece table[PIECES_MAX];
	struct segment pageable[PIECES_MAX]; /* which are left to the engine */
};

/* Gives NULL for pageable memory, and may cut the size short at the end of a registration. */
static inline int reach(struct gputopo_device *device, struct window *window,
			const struct place *place, size_t *size, char **address)
{
	char *own = place_address(place);
	size_t within = (uintptr_t)own - window->start;
	struct pointer_kind kind;

	*address = place->device ? own : NULL;
	if (place->device)
		return 0;
	if (within >= window->size) {
		int r = registry_classify(device, own, true, &kind);

		if (r < 0 || !kind.on_device)
			return r;
		*window = (struct window){ (uintptr_t)own - kind.before, kind.before + kind.extent,
					   kind.on_device - kind.before };
		within = kind.before;
	}
	*size = min_size(*size, window->size - within);
	*address = window->on_device + within;
	return 0;
}

int scatter_reach(struct gputopo_device *device, const struct place *place, size_t size,
		  char **address)
{
	size_t reached = size;
	int r = reach(device, &(struct window){ 0 }, place, &reached, address);

	if (reached < size)
		*address = NULL;
	return r;
}

static int flush(struct round *round)
{
	struct gputopo_queue *queue = round->queue;
	size_t count = round->count, size = count * sizeof(struct piece);
	struct mapped table;
	int r = count ? resources_table(round->resources, size, &table) : 0;

	if (r != 0 || !count)
		return r;
	memcpy(table.host, round->table, size);
	round->count = 0;
	queue_note_plan(queue, plan_of_one_stage(REASON_KERNEL, STAGE_KERNEL));
	return BACKEND(queue->device, stream_pieces, queue->stream, (void *)table.on_device, count);
}

/* The segments that go the same way as the first are one transfer. */
static int run_pageable(struct round *round)
{
	struct segment *segments = round->pageable, *end = segments + round->pageable_count;
	int r = 0;

	while (segments < end && r == 0) {
		struct transfer transfer = { round->queue->device, segments, 0, round->flags };

		for (struct segment *segment = segments; segment < end; segment++) {
			const struct segment own = *segment;

			if (own.to.device != segments->to.device ||
			    own.from.device != segments->from.device)
				continue;
			*segment = segments[transfer.count];
			segments[transfer.count++] = own;
		}
		r = local_run_pageable(round->queue, transfer);
		segments += transfer.count;
	}
	return r;
}

/* Adds the start of the segment, or deals with all of it, and cuts its size to what that was. */
static int add_part(struct round *round, struct segment *segment)
{
	struct gputopo_device *device = round->queue->device;
	size_t size = min_size(segment->size, TABLE_ENTRY_MAX);
	char *to = NULL, *from = NULL;
	int r = round->count == PIECES_MAX ? flush(round) : 0;

	if (r == 0)
		r = reach(device, &round->windows[0], &segment->to, &size, &to);
	if (r == 0)
		r = reach(device, &round->windows[1], &segment->from, &size, &from);
	if (r < 0)
		return r;
	if (!to || !from) {
		round->pageable[round->pageable_count++] = *segment;
		return round->flags & GPUTOPO_STRICT ? local_refuse_pageable() : 0;
	}
	if (segment->size > KERNEL_SEGMENT_MAX)
		return local_copy(round->queue, segment, round->flags);
	segment->size = size;
	round->table[round->count++] = (struct piece){ (uintptr_t)to, (uintptr_t)from, size };
	return 0;
}

/* Most segments are small, and in the same registration as the last. Others give 0. */
static inline uint64_t address_if_known(const struct window *window, const struct place *place,
					size_t size)
{
	uintptr_t address = (uintptr_t)place->memory + place->offset;

	if (place->device)
		return address;
	return range_fits(address - window->start, size, window->size) ?
		       (uintptr_t)window->on_device + (address - window->start) :
		       0;
}

static int add_segment(struct round *round, const struct segment *segment)
{
	const struct piece piece = {
		address_if_known(&round->windows[0], &segment->to, segment->size),
		address_if_known(&round->windows[1], &segment->from, segment->size), segment->size
	};
	int r = 0;

	if (piece.to && piece.from && piece.size && piece.size <= TABLE_ENTRY_MAX &&
	    round->count < PIECES_MAX) {
		round->table[round->count++] = piece;
		return 0;
	}
	for (size_t at = 0; at < segment->size && r == 0;) {
		struct segment part = segment_part(segment, at, SIZE_MAX);

		r = add_part(round, &part);
		at += part.size;
	}
	return r;
}

static int refuse_one_operation(const struct gputopo_device *device, unsigned int flags)
{
	const char *reason = "there is no pinned memory for its table";

	if (flags & GPUTOPO_NO_KERNELS)
		reason = "GPUTOPO_NO_KERNELS forbids its kernel";
	else if (!device_has_kernels(device))
		reason = device->backend->has_kernels ? "the driver cannot compile its kernel" :
							"OpenCL has no call for that";
	return error_set(-ENOTSUP, "a batch on %s cannot be one operation: %s", device->id, reason);
}

/* Each pageable segment would wait for the queue, so those are left to the engine, all together. */
static int one_by_one(struct round *round, const struct segment *segments, size_t count)
{
	struct gputopo_device *device = round->queue->device;
	int r = refuse_one_operation(device, round->flags);

	if (round->flags & COPY_ONLY_DIRECT)
		return r;
	/* A lack of kernels has had its own warning. */
	if (device->lacks_kernels)
		engine_of(device)->warned_of_batch = true;
	log_fallback(&device->environment->log, &engine_of(device)->warned_of_batch,
		     "%s; it goes piece by piece", error_message());
	engine_of(device)->batch_fallbacks++;
	round->pageable_count = 0;
	r = 0;
	for (const struct segment *segment = segments; segment < segments + count && r == 0;
	     segment++) {
		if (!segment->size)
			continue;
		r = local_segment_is_pageable(device, segment, segment->size);
		if (r > 0)
			round->pageable[round->pageable_count++] = *segment;
		if (r >= 0)
			r = r ? 0 : local_copy(round->queue, segment, round->flags);
	}
	queue_note_plan(round->queue, plan_of_one_stage(REASON_NO_KERNEL, STAGE_DMA));
	return r;
}

static int by_kernel(struct round *round, const struct segment *segments, size_t count)
{
	int r = 0;

	for (size_t i = 0; i < count && r == 0; i++)
		r = add_segment(round, &segments[i]);
	return r < 0 ? r : flush(round);
}

int scatter(struct gputopo_queue *queue, const struct segment *segments, size_t count,
	    unsigned int flags)
{
	AUTO_RESOURCES struct resources *resources = NULL;
	struct round *round;
	bool has_kernel;
	int r = resources_enter(queue, &resources);

	if (r == 0 && copy_may_use_kernels(queue->device, flags))
		r = resources_have_tables(resources);
	if (r < 0)
		return r;
	has_kernel = r > 0;
	round = resources_workspace(resources, WORKSPACE_ROUND, sizeof(*round));
	if (!round)
		return -ENOMEM;
	memset(round, 0, offsetof(struct round, table));
	round->queue = queue;
	round->resources = resources;
	round->flags = flags;
	r = has_kernel ? by_kernel(round, segments, count) : 0;
	/* The segments of a batch are apart, so it does no harm to copy some of them again. */
	if (!has_kernel || device_refused_kernel(queue->device, r))
		r = one_by_one(round, segments, count);
	return r < 0 ? r : run_pageable(round);
}
