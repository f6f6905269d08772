/* SPDX-License-Identifier: MIT */
/* Acquiring and releasing a range of a region. */
#include "lib/mover/region/view.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/region/ahead.h"
#include "lib/mover/region/assembly.h"
#include "lib/mover/region/cache.h"
#include "lib/mover/region/chunk.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/image.h"
#include "lib/mover/region/managed.h"
#include "lib/mover/region/region.h"

/* Kernels are timed only within this many accesses of a fetch. */
#define TIMED_AFTER_FETCH 8

static bool is_writing(const struct gputopo_view *view)
{
	return view->flags & GPUTOPO_WRITE;
}

static struct gputopo_device *device_of(const struct gputopo_view *view)
{
	return view->queue ? view->queue->device : NULL;
}

static const char *find_rival(const struct gputopo_view *view, const struct chunk *chunk)
{
	replica_foreach (replica, chunk)
		if (replica->cache->device != device_of(view) &&
		    (is_writing(view) ? replica->views : replica->writers))
			return replica->cache->device->id;
	return view->queue && (is_writing(view) ? chunk->views : chunk->writers) ? "the host" :
										   NULL;
}

static int check_rivals(const struct gputopo_view *view)
{
	view_foreach (chunk, view)
		if (find_rival(view, chunk))
			return error_set(
				-EBUSY,
				"%s holds a view of the chunk of %s at offset %td, and one of the two would write it; release that view first",
				find_rival(view, chunk), SIZE_TEXT(view->region->chunk_size),
				chunk->host - view->region->host);
	return 0;
}

static void count_view(struct gputopo_view *view, bool held)
{
	const unsigned int one = held ? 1 : UINT_MAX;

	view_foreach (chunk, view) {
		struct replica *replica = view->image ? image_replica(view->image, chunk) : NULL;

		if (replica) {
			replica->writers += is_writing(view) ? one : 0;
			(held ? cache_hold : cache_let_go)(replica);
		} else if (!region_is_managed(view->region)) {
			chunk->writers += is_writing(view) ? one : 0;
			chunk->views += one;
		}
	}
	if (view_needs_assembly(view))
		cache_count_extra(view->image->cache, view->range.length, held);
	if (view->queue) {
		view->queue->views += held ? 1 : SIZE_MAX;
		view->region->prefetcher->views_held += held ? 1 : SIZE_MAX;
	}
	if (held)
		list_append(&view->region->views, &view->entry);
	else
		list_remove(&view->entry);
}

/* Every write-back is started before the first is waited for. */
static int bring_to_host(const struct gputopo_view *view)
{
	struct prefetcher *prefetcher = view->region->prefetcher;
	int r = 0;

	view_foreach (chunk, view) {
		AUTO_EVENT struct gputopo_event *blocking_event = NULL;

		if (r == 0 && !range_overwrites(view->range, view->flags, chunk))
			r = chunk_save(chunk, &blocking_event);
		r = r == -EAGAIN ? 0 : r;
	}
	view_foreach (chunk, view)
		if (r == 0 && !range_overwrites(view->range, view->flags, chunk))
			RETRY(prefetcher, r, chunk_save(chunk, &blocking_event));
	/* Again until none is in the way, since an eviction may start to save one meanwhile. */
	for (const struct chunk *chunk = view->first; r == 0 && chunk < view->end;) {
		struct gputopo_event *blocking_event = NULL;

		r = chunk_ready_for_host(chunk++, is_writing(view), &blocking_event);
		if (r == -EAGAIN &&
		    (r = prefetcher_await(prefetcher, &blocking_event)) == -EAGAIN) {
			chunk = is_writing(view) ? view->first : chunk - 1;
			r = 0;
		}
	}
	return r;
}

static int unlocked(struct gputopo_view *view, int (*function)(struct gputopo_view *view))
{
	int r;

	pthread_mutex_unlock(&view->region->prefetcher->lock);
	r = function(view);
	pthread_mutex_lock(&view->region->prefetcher->lock);
	return r;
}

static int trim_pools(struct gputopo_view *view)
{
	return pool_trim(pools_of(view->queue->device)->on_device);
}

static int demand_all(struct gputopo_view *view)
{
	int r = 0;

	view_foreach (chunk, view)
		if (r == 0)
			RETRY(view->region->prefetcher, r,
			      fetch_on_demand(image_replica(view->image, chunk), view->queue,
					      range_overwrites(view->range, view->flags, chunk),
					      &blocking_event));
	return r;
}

static int can_precede(const struct gputopo_view *view, struct gputopo_event **blocking_event)
{
	int r = 0;

	view_foreach (chunk, view)
		if (r == 0)
			r = replica_can_precede(image_replica(view->image, chunk), view->queue,
						is_writing(view), blocking_event);
	return r;
}

static int bring_to_device(struct gputopo_view *view)
{
	struct cache *cache = view->image->cache;
	int r = 0;

	cache->last_queue = view->queue->serial;
	if (cache->held_bytes > cache->budget)
		return error_set(
			-ENOSPC,
			"with this view of %s, views would hold %s of %s in chunks of %s, and the budget is %s; release a view, ask for less, or raise region-budget",
			SIZE_TEXT(view->range.length), SIZE_TEXT(cache->held_bytes),
			cache->device->id, SIZE_TEXT(view->region->chunk_size),
			SIZE_TEXT(cache->budget));
	if (view_needs_assembly(view)) {
		RETRY(cache->prefetcher, r,
		      cache_shrink(cache, max_size(cache->budget, cache->held_bytes),
				   &blocking_event));
		r = r < 0 ? r : unlocked(view, view_allocate);
	}
	if (r == 0 && (r = demand_all(view)) == -ENOMEM && unlocked(view, trim_pools) == 0)
		r = demand_all(view);
	if (r == 0)
		RETRY(cache->prefetcher, r, can_precede(view, &blocking_event));
	view_foreach (chunk, view)
		if (r == 0)
			r = replica_precede(image_replica(view->image, chunk), view->queue,
					    is_writing(view));
	return r < 0 ? r : view_locate(view);
}

static int bring(struct gputopo_view *view)
{
	int r;

	if (region_is_managed(view->region))
		return managed_acquire(view);
	r = view->queue ? bring_to_device(view) : bring_to_host(view);
	/* Last, so that a view which fails has changed nothing. */
	view_foreach (chunk, view)
		if (r == 0 && is_writing(view))
			cache_invalidate_others(
				chunk, view->image ? image_replica(view->image, chunk) : NULL);
	return r;
}

static void start_timing(struct gputopo_view *view)
{
	struct cache *cache = view->image->cache;
	double seconds;

	if (stopwatch_read(&cache->compute_time, &seconds))
		distance_note_compute(&cache->distance, seconds, cache->compute_bytes);
	view->is_timed = !cache->compute_time.start &&
			 view->region->mode == GPUTOPO_PREFETCH_MODE_ADAPTIVE &&
			 cache->fetched_at &&
			 cache->prefetcher->clock < cache->fetched_at + TIMED_AFTER_FETCH;
	if (!view->is_timed)
		return;
	stopwatch_start(&cache->compute_time, view->queue);
	view->is_timed = cache->compute_time.start;
	cache->compute_bytes = (size_t)(view->end - view->first) * view->region->chunk_size;
}

static int acquire(struct gputopo_view *view)
{
	struct gputopo_region *region = view->region;
	PREFETCHER_LOCKED(region->prefetcher);
	int r = region_start(region);

	if (r == 0 && view->queue && !region_is_managed(region))
		r = image_get(region, view->queue->device, &view->image);
	if (r < 0)
		return r;
	view->first = range_first(region, view->range);
	view->end = range_end(region, view->range);
	r = check_rivals(view);
	if (r < 0)
		return r;
	/* Held first, since every wait lets go of the lock. */
	count_view(view, true);
	r = bring(view);
	if (r < 0)
		count_view(view, false);
	if (r < 0 || view->flags & VIEW_UNSEEN)
		return r;
	ahead_observe(region, device_of(view), view->range, view->flags);
	ahead_look(region->prefetcher, device_of(view), false);
	if (view->image)
		start_timing(view);
	return 0;
}

int view_acquire(struct gputopo_region *region, struct gputopo_queue *queue, struct range range,
		 unsigned int flags, struct gputopo_view **view)
{
	AUTO_FREE struct gputopo_view *made = malloc(sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	*made = (struct gputopo_view){ .region = region,
				       .queue = queue,
				       .range = range,
				       .flags = flags,
				       .memory = region->host + range.offset };
	r = acquire(made);
	if (r == 0)
		*view = steal(&made);
	else if (made->assembled)
		gputopo_buffer_free(made->assembled, queue);
	return r;
}

int gputopo_region_acquire(struct gputopo_region *region, struct gputopo_queue *queue,
			   size_t offset, size_t length, unsigned int flags,
			   struct gputopo_view **view)
{
	const struct range range = { offset, length };
	int r = view ? region_check_access(region, queue ? queue->device : NULL, range, flags) :
		       error_null_argument();

	if (r == 0 && queue)
		r = queue_check(queue);
	return r != 0 ? r : view_acquire(region, queue, range, access_flags(flags), view);
}

static struct fences *fences_of(const struct gputopo_view *view, const struct chunk *chunk)
{
	struct replica *replica = image_replica(view->image, chunk);

	return is_writing(view) ? &replica->writes : &replica->reads;
}

static int fence(struct gputopo_view *view)
{
	AUTO_EVENT struct gputopo_event *used = NULL;
	int r;

	if (view->is_timed)
		stopwatch_stop(&view->image->cache->compute_time, view->queue);
	view->is_timed = false;
	r = view_put_back(view);
	if (r == 0)
		r = queue_record_all(view->queue, &used);
	view_foreach (chunk, view)
		if (r == 0)
			r = fences_reserve(fences_of(view, chunk));
	view_foreach (chunk, view)
		if (r == 0)
			fences_add(fences_of(view, chunk), used);
	return r;
}

static int release(struct gputopo_view *view)
{
	PREFETCHER_LOCKED(view->region->prefetcher);
	int r = view->image ? fence(view) : view->queue ? managed_release(view) : 0;

	if (r < 0)
		return r;
	count_view(view, false);
	if (!(view->flags & VIEW_UNSEEN))
		ahead_look(view->region->prefetcher, device_of(view), true);
	return 0;
}

int gputopo_view_release(struct gputopo_view *view)
{
	int r;

	if (!view)
		return 0;
	r = view->queue ? queue_check(view->queue) : region_check(view->region);
	/* What is put back must have been written. */
	if (r == 0 && view->queue && view->assembled)
		queue_catch_up(view->queue);
	if (r == 0)
		r = release(view);
	if (r != 0)
		return r;
	gputopo_buffer_free(view->assembled, view->queue);
	free(view);
	return 0;
}

void *gputopo_view_get_pointer(const struct gputopo_view *view)
{
	return view ? view->memory : NULL;
}

size_t gputopo_view_get_offset(const struct gputopo_view *view)
{
	return view ? view->offset : 0;
}
