/* SPDX-License-Identifier: MIT */
/* Batches of pieces: checks them, and shares them out among the devices. */
#include "lib/mover/transfer/batch.h"

#include "lib/mover/transfer/copy.h"
#include "lib/mover/transfer/resources.h"
#include "lib/mover/transfer/scatter.h"

#define SEGMENTS_IN_CACHE 256

/* Segments that have the same devices at their ends. */
struct run {
	const struct segment *segments;
	size_t count;
	unsigned int flags;
};

static int scatter_run(struct gputopo_queue *queue, const void *data)
{
	const struct run *run = data;

	return scatter(queue, run->segments, run->count, run->flags);
}

/* Enters the queue's resources, and gives a workspace for PIECES_MAX segments. */
static int batch_enter(struct gputopo_queue *queue, enum workspace which,
		       struct resources **resources, struct segment **segments)
{
	int r = resources_enter(queue, resources);

	if (r != 0)
		return r;
	*segments = resources_workspace(*resources, which, PIECES_MAX * sizeof(**segments));
	return *segments ? 0 : -ENOMEM;
}

/* Lays one end of each segment side by side in the packed memory. Returns how many fit. */
static size_t lay_out(const struct run *run, struct segment *packed, bool gathers,
		      struct segment *halves)
{
	size_t room = STAGED_ROUTE_BLOCKS * packed->to.device->environment->settings.staging_chunk,
	       count = 0;

	for (packed->size = 0; count < min_size(run->count, PIECES_MAX) &&
			       run->segments[count].size <= room - packed->size;
	     count++) {
		halves[count] = run->segments[count];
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
	struct segment *halves = NULL;
	AUTO_RESOURCES struct resources *resources = NULL;
	struct segment packed = { .size = 0 };
	const bool may_evict = !(run.flags & COPY_FOR_REGION);
	int r = batch_enter(queue, WORKSPACE_HALVES, &resources, &halves);

	if (r == 0)
		r = resources_device_memory(resources, run.segments->from.device, may_evict,
					    &packed.from);
	if (r == 0)
		r = resources_device_memory(resources, run.segments->to.device, may_evict,
					    &packed.to);
	while (r == 0 && run.count) {
		const struct run half = { halves, lay_out(&run, &packed, true, halves), run.flags };

		r = half.count ? queue_run_on(queue, packed.from.device, scatter_run, &half) : 0;
		if (r == 0 && (!half.count || packed.size))
			r = copy_segment(queue, half.count ? &packed : run.segments, run.flags);
		if (r == 0 && lay_out(&run, &packed, false, halves))
			r = queue_run_on(queue, packed.to.device, scatter_run, &half);
		run.segments += max_size(half.count, 1);
		run.count -= max_size(half.count, 1);
	}
	return r;
}

static bool are_alike(const struct segment *a, const struct segment *b)
{
	if (segment_joins_devices(a) || segment_joins_devices(b))
		return a->to.device == b->to.device && a->from.device == b->from.device;
	return segment_device(a) == segment_device(b);
}

/* There are at most PIECES_MAX segments. */
static int batch_run(struct gputopo_queue *queue, const struct segment *segments, size_t count,
		     unsigned int flags)
{
	int r = 0;

	for (const struct segment *end = segments + count; segments < end && r == 0;) {
		struct run run = { segments, 1, flags };

		while (segments + run.count < end && are_alike(segments, segments + run.count))
			run.count++;
		r = segment_joins_devices(segments) ?
			    run_across(queue, run) :
			    queue_run_on(queue, segment_device(segments), scatter_run, &run);
		segments += run.count;
	}
	return r;
}

int batch_run_rows(struct gputopo_queue *queue, const struct transfer *rows)
{
	AUTO_RESOURCES struct resources *resources = NULL;
	struct cursor cursor = { 0 };
	struct segment *segments = NULL;
	int r = batch_enter(queue, WORKSPACE_SEGMENTS, &resources, &segments);

	while (r == 0 && cursor.segment < rows->count) {
		size_t count = 0;

		while (count < PIECES_MAX && cursor.segment < rows->count)
			segments[count++] = transfer_next(rows, &cursor, SIZE_MAX);
		r = batch_run(queue, segments, count, rows->flags);
	}
	return r;
}

int batch_check(struct gputopo_queue *queue, unsigned int *flags)
{
	int r = copy_check(queue, flags, GPUTOPO_STRICT | GPUTOPO_NO_KERNELS);

	if (r != 0)
		return r;
	queue_note_work(queue);
	return queue_check(queue);
}

int batch_conclude(struct gputopo_queue *queue, int result, struct gputopo_event **event)
{
	return result < 0 ? queue_abandon(queue, result) : copy_conclude(queue, result, event);
}

static int run_deferred(struct gputopo_queue *proxy, const void *data)
{
	const struct run *run = data;
	int r = 0;

	for (size_t at = 0; r == 0 && at < run->count; at += PIECES_MAX) {
		r = task_report(0);
		if (r == 0)
			r = batch_run(proxy, run->segments + at,
				      min_size(run->count - at, PIECES_MAX), run->flags);
	}
	return r;
}

static void release_deferred(const void *run)
{
	free((void *)(uintptr_t)((const struct run *)run)->segments);
}

static int defer_pieces(struct gputopo_queue *queue, const struct gputopo_piece *pieces,
			size_t count, unsigned int flags, struct gputopo_event **event)
{
	AUTO_FREE struct segment *segments = calloc(max_size(count, 1), sizeof(*segments));
	int r = segments ? segments_resolve(queue, pieces, 0, count, segments) : error_no_memory();
	struct deferred_work work = { run_deferred, release_deferred };

	if (r != 0)
		return r;
	work.size = segments_size(segments, count);
	return copy_defer(queue, work, &(struct run){ steal(&segments), count, flags },
			  sizeof(struct run), event);
}

int gputopo_copy_pieces(struct gputopo_queue *queue, const struct gputopo_piece *pieces,
			size_t count, unsigned int flags, struct gputopo_event **event)
{
	AUTO_RESOURCES struct resources *resources = NULL;
	struct segment *segments = NULL;
	int r = pieces || !count ? batch_check(queue, &flags) : error_null_argument();

	if (r == 0 && flags & GPUTOPO_ASYNC)
		return defer_pieces(queue, pieces, count, flags, event);
	if (r == 0)
		r = batch_enter(queue, WORKSPACE_SEGMENTS, &resources, &segments);
	for (size_t at = 0; r == 0 && at < count; at += SEGMENTS_IN_CACHE)
		r = segments_resolve(queue, pieces, at, min_size(count - at, SEGMENTS_IN_CACHE),
				     segments);
	if (r != 0)
		return r;
	/* The first of very many start early, and the rest are prepared while they move. */
	for (size_t at = 0, some; r == 0 && at < count; at += some) {
		some = min_size(count - at,
				at || count < PIECES_MAX / 2 ? PIECES_MAX : 3 * SEGMENTS_IN_CACHE);
		r = segments_resolve(queue, pieces, at, some, segments);
		if (r == 0)
			r = batch_run(queue, segments, some, flags);
	}
	return batch_conclude(queue, r, event);
}
