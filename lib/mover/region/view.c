/* SPDX-License-Identifier: MIT */
/* Acquiring and releasing a range or a box of a region. */
#include "lib/mover/region/view.h"

#include "lib/base/text.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/disk.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/region/ahead.h"
#include "lib/mover/region/assembly.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/exit.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/flush.h"
#include "lib/mover/region/managed.h"
#include "lib/mover/region/region.h"
#include "lib/mover/region/resident.h"
#include "lib/mover/region/retired.h"

/* Kernels are timed only within this many accesses of a fetch. */
#define TIMED_AFTER_FETCH 8

static int fill_host(const struct request *request, struct chunk *chunk, bool is_prefetch,
		     struct gputopo_event **blocking_event)
{
	int r;

	if (request_overwrites(request, chunk))
		return host_page_make(chunk, is_prefetch, blocking_event);
	r = chunk_save(chunk, is_prefetch, blocking_event);
	return r < 0 ? r : host_page_load(chunk, is_prefetch, blocking_event);
}

/*
 * A writer needs all its chunks ready at once, since an eviction may start to save one meanwhile.
 */
static int host_is_ready(const struct gputopo_view *view, struct chunk **from,
			 struct gputopo_event **blocking_event)
{
	const struct request *request = &view->request;
	int r = 0;

	while (r == 0 && *from) {
		r = fences_passed(&(*from)->host_uses.writes, &request->box, blocking_event);
		if (r == 0 && request_writes(request, *from))
			r = chunk_ready_for_host_write(*from, &request->core, blocking_event);
		if (r == 0)
			*from = chunks_next(view->held, *from);
	}
	if (view_is_writing(view))
		*from = view->held.first;
	return r;
}

/* Every write-back is started before the first is waited for. */
static int bring_to_host(const struct gputopo_view *view)
{
	struct region_manager *manager = view->region->manager;
	struct chunk *from = view->held.first;
	int r = 0;

	if (view->held.first != view->held.last)
		view_foreach (chunk, view) {
			AUTO_EVENT struct gputopo_event *blocking_event = NULL;

			if (r == 0)
				r = fill_host(&view->request, chunk, false, &blocking_event);
			r = r == -EAGAIN ? 0 : r;
		}
	view_foreach (chunk, view)
		if (r == 0)
			RETRY(manager, r, fill_host(&view->request, chunk, false, &blocking_event));
	if (r == 0)
		RETRY(manager, r, host_is_ready(view, &from, &blocking_event));
	return r;
}

static int make_room_on_host(struct gputopo_view *view)
{
	struct region_manager *manager = view->region->manager;
	int r = 0;

	if (view->region->file)
		RETRY(manager, r, host_pages_make_room(view->region->group, 0, &blocking_event));
	backing_collect(manager, NULL);
	return r < 0 ? r : view_allocate(view);
}

static int trim_pools(struct gputopo_view *view)
{
	MANAGER_UNLOCKED(view->region->manager);

	return pool_trim(pools_of(view->queue->device)->on_device);
}

static bool is_read(struct chunk *chunk, const void *request)
{
	return !request_overwrites(request, chunk);
}

/* Returns whether the view needs no data moved, and owes that to no prefetch. */
static bool is_hit(const struct gputopo_view *view)
{
	if (!view->mapping || view->is_copy || view->region->sequence_scheduler)
		return false;
	view_foreach (chunk, view) {
		const struct replica *replica = mapping_replica(view->mapping, chunk);

		if (replica->state != REPLICA_VALID || replica->is_prefetched)
			return false;
	}
	return true;
}

/*
 * Predicting takes longer than the rest of an acquire. So it pauses once the predictor remembers
 * nothing but hits, and the next miss resumes it.
 */
static bool is_predicted(const struct gputopo_view *view)
{
	return !(view->request.flags & VIEW_UNSEEN) &&
	       view->region->manager->hits <= REPEATS_HISTORY;
}

static int demand_all(struct gputopo_view *view)
{
	int r = 0;

	view_foreach (chunk, view) {
		if (r < 0)
			break;
		read_ahead_in(view->held, chunk, is_read, &view->request);
		RETRY(view->region->manager, r,
		      fetch_on_demand(mapping_replica(view->mapping, chunk), view->queue,
				      request_overwrites(&view->request, chunk), &blocking_event));
	}
	return r;
}

static const struct box *written_box(const struct gputopo_view *view, const struct chunk *chunk)
{
	return request_writes(&view->request, chunk) ? &view->request.core : NULL;
}

static int can_precede(const struct gputopo_view *view, struct gputopo_event **blocking_event)
{
	int r = 0;

	view_foreach (chunk, view) {
		const struct box *written = written_box(view, chunk);

		if (r == 0)
			r = uses_can_precede(&mapping_replica(view->mapping, chunk)->uses,
					     view->queue, &view->request.box, written,
					     blocking_event);
		if (r == 0 && written)
			r = chunk_not_busy(chunk, blocking_event);
	}
	return r;
}

static int make_room_on_device(struct gputopo_view *view)
{
	struct cache *cache = view->mapping->cache;
	int r;

	if (cache->held_bytes > cache->budget)
		return error_set(
			-ENOSPC,
			"with this view of %s, views would hold %s of %s in chunks of %s, and the budget is %s; release a view, ask for less, or raise region-budget",
			SIZE_TEXT(box_size(&view->request.box)), SIZE_TEXT(cache->held_bytes),
			view->queue->device->id, SIZE_TEXT(view->region->chunk_size),
			SIZE_TEXT(cache->budget));
	if (!view->is_copy)
		return 0;
	if (!view->held.first && !view->is_unpacked &&
	    chunks_size(view->whole) > cache->budget - cache->held_bytes)
		view->whole = (struct chunks){ NULL };
	RETRY(cache->manager, r,
	      replicas_shrink(cache, max_size(cache->budget, cache->held_bytes), &blocking_event));
	return r < 0 ? r : view_allocate(view);
}

static int bring_to_device(struct gputopo_view *view)
{
	struct scheduler *scheduler = view->mapping->scheduler;
	int r = make_room_on_device(view);

	scheduler->last_queue = view->queue->serial;
	if (r == 0 && (r = demand_all(view)) == -ENOMEM && trim_pools(view) == 0)
		r = demand_all(view);
	if (r == 0)
		RETRY(scheduler->manager, r, can_precede(view, &blocking_event));
	view_foreach (chunk, view)
		if (r == 0)
			r = replica_precede(mapping_replica(view->mapping, chunk), view->queue,
					    &view->request.box, written_box(view, chunk));
	return r;
}

static int preserve_all(const struct gputopo_view *view)
{
	int r = 0;

	view_foreach (chunk, view)
		if (r == 0 && request_writes(&view->request, chunk))
			RETRY(view->region->manager, r,
			      chunk_preserve(chunk, !view->mapping, &blocking_event));
	return r;
}

/* Makes the view's memory the only good copy of the chunk. */
static void take_over(const struct gputopo_view *view, struct chunk *chunk)
{
	struct replica *replica = view->mapping ? mapping_replica(view->mapping, chunk) : NULL;

	if (replica ? replica->state != REPLICA_VALID : !chunk_is_on_host(chunk)) {
		chunk->discarder = view;
		chunk->discarder_hides_writes = chunk_is_dirty(chunk);
	}
	chunk_invalidate_others(chunk, replica);
}

/* A copy's bytes become dirty only when it is put back. */
static int make_dirty(const struct gputopo_view *view)
{
	struct box boxes[BOXES_IN_RANGE];
	size_t count;
	int r = 0;

	if (!view->region->file || !view_is_writing(view) || view->is_copy)
		return 0;
	count = view_written_boxes(view, boxes);
	view_foreach (chunk, view)
		if (r == 0)
			r = dirty_reserve(chunk, boxes, count);
	view_foreach (chunk, view)
		if (r == 0)
			dirty_add(chunk, boxes, count);
	return r;
}

static int bring(struct gputopo_view *view)
{
	int r;

	if (region_is_managed(view->region))
		return managed_acquire(view);
	r = view->region->snapshot ? preserve_all(view) : 0;
	if (r == 0)
		r = view->queue	  ? bring_to_device(view) :
		    view->is_copy ? make_room_on_host(view) :
				    bring_to_host(view);
	if (r == 0)
		r = view_locate(view);
	/* This comes last, so that a view which fails has changed nothing. */
	if (r == 0)
		r = make_dirty(view);
	view_foreach (chunk, view)
		if (r == 0 && request_writes(&view->request, chunk))
			take_over(view, chunk);
	return r;
}

static void start_timing(struct gputopo_view *view)
{
	struct scheduler *scheduler = view->mapping->scheduler;
	double seconds;

	if (stopwatch_read(&scheduler->compute_time, &seconds))
		distance_note_compute(&scheduler->distance, seconds, scheduler->compute_bytes);
	view->is_timed = !scheduler->compute_time.start &&
			 view->region->mode == GPUTOPO_PREFETCH_MODE_ADAPTIVE &&
			 scheduler->fetched_at &&
			 scheduler->manager->clock < scheduler->fetched_at + TIMED_AFTER_FETCH;
	if (!view->is_timed)
		return;
	stopwatch_start(&scheduler->compute_time, view->queue);
	view->is_timed = scheduler->compute_time.start;
	scheduler->compute_bytes = max_size(chunks_size(view->whole), view->region->chunk_size);
}

static void count(struct gputopo_view *view, bool held)
{
	view_count(view, held);
	if (view->queue) {
		view->queue->views += held ? 1 : SIZE_MAX;
		view->region->manager->views_held += held ? 1 : SIZE_MAX;
	}
}

static bool keeps_resident(const struct gputopo_view *view)
{
	return view->mapping && view->mapping->cache->residency.is_on;
}

/*
 * A loop with a resident part is one order for each queue, whichever threads run it. PyTorch, for
 * one, runs a backward pass on a thread of its own. The access is NULL at a release.
 */
static void predict(const struct gputopo_view *view, const struct access *access)
{
	struct region_manager *manager = view->region->manager;

	manager->acting_for = keeps_resident(view) ? view->queue->serial : 0;
	if (access)
		ahead_observe(access);
	ahead_look(manager, view_device(view), !access);
	manager->acting_for = 0;
}

static void learn_from(struct gputopo_view *view)
{
	struct access access;

	if (!access_from_request(view->region, view_device(view), &view->request, view->whole,
				 &access))
		return;
	if (keeps_resident(view) && resident_note_use(view))
		return;
	/* Where such a loop turns back, its last chunks would be evicted just before their reuse.
	 */
	access.counts_twice = keeps_resident(view);
	predict(view, &access);
	if (view->mapping && !keeps_resident(view))
		start_timing(view);
}

static int acquire(struct gputopo_view *view)
{
	struct gputopo_region *region = view->region;
	MANAGER_LOCKED(region->manager);
	int r = region_start(region);

	if (r == 0 && view->queue && !region_is_managed(region))
		r = mapping_get(region, view->queue->device, &view->mapping);
	if (r == 0)
		r = view_pack_chunks(view);
	if (r != 0)
		return r;
	if (view_is_writing(view))
		region_admit_writer(region);
	r = view_choose_place(view, chunks_touched(region, &view->request.box));
	if (r < 0)
		return r;
	region->manager->hits = is_hit(view) ? region->manager->hits + 1 : 0;
	/* The view holds its chunks first, since every wait lets go of the lock. */
	count(view, true);
	r = bring(view);
	if (r < 0)
		count(view, false);
	else if (is_predicted(view))
		learn_from(view);
	return r;
}

int view_acquire(struct gputopo_region *region, struct gputopo_queue *queue,
		 const struct request *request, struct gputopo_view **view)
{
	struct gputopo_view *made = malloc(sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	*made = (struct gputopo_view){ region, queue, *request };
	r = acquire(made);
	if (r == 0)
		*view = made;
	else
		view_free(made);
	return r;
}

int gputopo_region_acquire(struct gputopo_region *region, struct gputopo_queue *queue,
			   size_t offset, size_t length, unsigned int flags,
			   struct gputopo_view **view)
{
	struct request request;
	int r = view ? request_of_range(region, queue ? queue->device : NULL,
					(struct range){ offset, length }, flags, &request) :
		       error_null_argument();

	if (r == 0 && queue)
		r = queue_check(queue);
	return r != 0 ? r : view_acquire(region, queue, &request, view);
}

int gputopo_region_acquire_box(struct gputopo_region *region, struct gputopo_queue *queue,
			       const struct gputopo_box *box, unsigned int flags,
			       struct gputopo_view **view)
{
	struct request request;
	int r = view ? request_of_box(region, queue ? queue->device : NULL, box, flags, &request) :
		       error_null_argument();

	if (r == 0 && queue)
		r = queue_check(queue);
	return r != 0 ? r : view_acquire(region, queue, &request, view);
}

static int end(struct gputopo_view *view, bool retires)
{
	MANAGER_LOCKED(view->region->manager);
	struct list *of_queue = NULL;
	int r = retires ? retired_prepare(view, &of_queue) : 0;

	if (r < 0)
		return r;
	if (view->is_timed)
		stopwatch_stop(&view->mapping->scheduler->compute_time, view->queue);
	view->is_timed = false;
	r = view_put_back(view);
	/* The copies that a view is made of have left fences of their own. */
	if (r == 0 && view->queue && !view->is_copy)
		r = view->mapping ? view_fence(view) : managed_release(view);
	if (r < 0)
		return r;
	count(view, false);
	if (retires)
		retired_add(view, of_queue);
	if (is_predicted(view))
		predict(view, NULL);
	return 0;
}

static int check_and_end(struct gputopo_view *view, bool retires)
{
	struct region_manager *manager = view->region->manager;
	const bool writes_file = view->region->file && view_is_writing(view);
	int r = view->queue ? queue_check(view->queue) : region_check(view->region);

	if (r < 0)
		return r;
	/* What is put back must have been written. */
	if (view->queue && view->is_copy)
		queue_catch_up(view->queue);
	r = end(view, retires);
	if (r == 0 && !retires)
		view_free(view);
	if (writes_file)
		exit_note_unsaved(manager);
	return r;
}

int gputopo_view_retire(struct gputopo_view *view)
{
	return !view || view->is_retired ? 0 : check_and_end(view, true);
}

static int release_retired(struct gputopo_view *view)
{
	struct gputopo_region *region = view->region;
	int r = retired_release(view);

	if (r > 0)
		region_destroy(region);
	return r < 0 ? r : 0;
}

int gputopo_view_release(struct gputopo_view *view)
{
	if (!view)
		return 0;
	return view->is_retired ? release_retired(view) : check_and_end(view, false);
}

int view_release_own(struct gputopo_view *view)
{
	int r = gputopo_view_release(view);

	return r < 0 ? gputopo_view_release(view) : 0;
}

void *gputopo_view_get_pointer(const struct gputopo_view *view)
{
	return view ? view->memory : NULL;
}

size_t gputopo_view_get_offset(const struct gputopo_view *view)
{
	return view ? view->offset : 0;
}

int gputopo_view_is_copy(const struct gputopo_view *view)
{
	return view && view->is_copy;
}

size_t gputopo_view_get_stride(const struct gputopo_view *view, int dimension)
{
	const struct gputopo_shape *shape = view ? &view->region->shape : NULL;

	if (!shape || dimension < 0 || dimension >= shape->dimensions)
		return 0;
	return (size_t[]){ shape->element_size, view->area.row,
			   view->area.plane }[shape_axis(shape, dimension)] /
	       shape->element_size;
}

static int find_address(struct gputopo_region *region, struct gputopo_device *device,
			void **address)
{
	MANAGER_LOCKED(region->manager);
	struct device_mapping *mapping;
	int r = region_start(region);

	if (r == 0)
		r = mapping_get(region, device, &mapping);
	if (r != 0)
		return r;
	if (region->is_tiled)
		return error_set(
			-ENOTSUP,
			"a region with a shape has no fixed address; use each view's pointer");
	if (!mapping->space)
		return error_set(
			-ENOTSUP,
			"%s has no virtual memory calls, so a region has no fixed address there; use each view's pointer",
			device->id);
	mapping->has_fixed_address = true;
	*address = mapping->space;
	return 0;
}

int gputopo_region_get_address(struct gputopo_region *region, struct gputopo_device *device,
			       void **address)
{
	int r = address ? region_check_unmanaged(region) : error_null_argument();

	if (r == 0)
		r = device_check(device);
	if (r == 0)
		r = region_check_access(region, device, GPUTOPO_READ);
	return r != 0 ? r : find_address(region, device, address);
}
