/* SPDX-License-Identifier: MIT */
/* Acquiring and releasing a range of a region, and fetching what is likely to follow it. */
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/prefetch/region.h"

#define view_foreach(chunk, view) \
	for (struct chunk *chunk = (view)->first; (chunk) < (view)->end; (chunk)++)

static enum side side_of(const struct gputopo_view *view)
{
	return view->queue ? SIDE_DEVICE : SIDE_HOST;
}

static int check_other_side(const struct gputopo_view *view)
{
	enum side other = view->queue ? SIDE_HOST : SIDE_DEVICE;
	size_t chunk_size = view->region->chunk_size;

	view_foreach (chunk, view)
		if (view->writing ? chunk->views[other] : chunk->writers[other])
			return error_set(
				-EBUSY,
				"the %s holds a view of the chunk of %s at offset %zu, and "
				"one of the two would write it; release that view first",
				other == SIDE_HOST ? "host" : "device", SIZE_TEXT(chunk_size),
				(size_t)(chunk - view->region->chunks) * chunk_size);
	return 0;
}

static bool needs_assembly(const struct gputopo_view *view)
{
	return view->queue && !view->region->space && view->end - view->first > 1;
}

/* Between the chunks and the assembled copy, in the queue's order. */
static int move_pieces(const struct gputopo_view *view, bool back)
{
	const struct gputopo_region *region = view->region;
	size_t done = 0;
	int r = 0;

	view_foreach (chunk, view) {
		size_t within = done ? 0 : view->range.offset % region->chunk_size;
		size_t size = min_size(region->chunk_size - within, view->range.length - done);
		const struct position own = { view->queue->device->handle, chunk->span.address,
					      within };
		const struct position whole = { own.device, view->memory, done };

		if (r == 0)
			r = BACKEND(view->queue->device, stream_move, view->queue->stream,
				    &(struct move){ back ? own : whole, back ? whole : own, size });
		done += size;
	}
	return r;
}

static int locate_on_device(struct gputopo_view *view)
{
	const struct gputopo_region *region = view->region;
	int r;

	if (!needs_assembly(view)) {
		view->memory = region->space ? (char *)region->space + view->range.offset :
					       view->first->span.address;
		view->offset = region->space ? 0 : view->range.offset % region->chunk_size;
		return 0;
	}
	r = gputopo_buffer_new(view->queue, view->range.length, 0, &view->assembled);
	if (r < 0)
		return r;
	view->memory = gputopo_buffer_get_pointer(view->assembled);
	return view->memory ? move_pieces(view, false) : -EIO;
}

static void hold(struct gputopo_view *view)
{
	view_foreach (chunk, view) {
		chunk->writers[side_of(view)] += view->writing;
		if (view->queue)
			cache_hold(view->region->cache, chunk);
		else
			chunk->views[SIDE_HOST]++;
	}
	if (needs_assembly(view))
		cache_count_extra(view->region->cache, view->range.length, true);
	list_append(&view->region->views, &view->link);
	if (view->queue)
		view->queue->views++;
}

static void let_go(struct gputopo_view *view)
{
	view_foreach (chunk, view) {
		chunk->writers[side_of(view)] -= view->writing;
		if (view->queue)
			cache_let_go(view->region->cache, chunk);
		else
			chunk->views[SIDE_HOST]--;
	}
	if (needs_assembly(view))
		cache_count_extra(view->region->cache, view->range.length, false);
	gputopo_buffer_free(view->assembled, view->queue);
	list_remove(&view->link);
	if (view->queue)
		view->queue->views--;
}

static int bring_to_host(const struct gputopo_view *view)
{
	struct cache *cache = view->region->cache;
	int r = 0;

	view_foreach (chunk, view)
		if (r == 0)
			r = cache_start_saving(cache, chunk);
	view_foreach (chunk, view) {
		if (r == 0)
			CACHE_RETRY(cache, r, chunk_save(chunk, cache->downloads, &obstacle));
		if (r == 0)
			CACHE_RETRY(cache, r,
				    chunk_ready_for_host(chunk, view->writing, &obstacle));
		if (r == 0 && view->writing && chunk->state != CHUNK_ABSENT)
			chunk->state = CHUNK_STALE;
	}
	return r;
}

static int bring_to_device(struct gputopo_view *view)
{
	struct cache *cache = view->region->cache;
	int r = 0;

	if (cache->held_bytes > cache->budget)
		return error_set(-ENOSPC,
				 "with this view of %s, views would hold %s of %s in chunks of %s, "
				 "and the budget is %s; release a view, ask for less, or raise "
				 "region-budget",
				 SIZE_TEXT(view->range.length), SIZE_TEXT(cache->held_bytes),
				 cache->device->id, SIZE_TEXT(view->region->chunk_size),
				 SIZE_TEXT(cache->budget));
	if (needs_assembly(view))
		CACHE_RETRY(cache, r, cache_shrink(cache, &obstacle));
	view_foreach (chunk, view)
		if (r == 0)
			CACHE_RETRY(cache, r, cache_demand(cache, chunk, &obstacle));
	view_foreach (chunk, view)
		if (r == 0)
			r = chunk_precede(chunk, view->queue, view->writing);
	if (r == 0)
		r = locate_on_device(view);
	/* Last: were a failed view to leave a chunk dirty, it could be saved before it arrived. */
	view_foreach (chunk, view)
		if (r == 0 && view->writing)
			chunk->state = CHUNK_DIRTY;
	return r;
}

/* A guess that fails loses nothing, so it does not fail the caller's own request. */
static void look_ahead(struct gputopo_region *region, size_t accesses)
{
	struct cache *cache = region->cache;
	struct range ahead = predictor_ahead(&region->predictor, accesses, region->chunk_size,
					     region->pages.size);
	size_t first = ahead.offset / region->chunk_size;
	size_t end = divide_up(ahead.offset + ahead.length, region->chunk_size);
	int r;

	if (!region->prefetch || !ahead.length)
		return;
	r = cache_expect(cache, region->chunks + first, end - first);
	if (r == 0)
		r = cache_save_ahead(cache, min_size(ahead.length, cache->budget / 2));
	if (r < 0)
		log_fallback(&cache->device->environment->log, &cache->warned,
			     "prefetch to %s failed, so the data will come on demand: %s",
			     cache->device->id, error_message());
}

static size_t distance(const struct gputopo_region *region)
{
	return region->cache->device->environment->settings.prefetch_distance;
}

static int acquire(struct gputopo_view *view)
{
	struct gputopo_region *region = view->region;
	LOCKED(&region->cache->lock);
	int r = check_other_side(view);

	if (r < 0)
		return r;
	/* Held first, since every wait lets go of the lock. */
	hold(view);
	r = view->queue ? bring_to_device(view) : bring_to_host(view);
	if (r < 0) {
		let_go(view);
	} else if (view->queue) {
		cache_tick(region->cache);
		predictor_observe(&region->predictor, view->range);
		/* The farthest step waits for the release, when its cost hides behind the kernel.
		 */
		look_ahead(region, max_size(1, distance(region) - 1));
	}
	return r;
}

static int check_request(const struct gputopo_region *region, const struct gputopo_queue *queue,
			 struct range range, unsigned int flags)
{
	int r = region_check(region);

	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_READ | GPUTOPO_WRITE);
	if (r < 0)
		return r;
	if (!flags)
		return error_set(-EINVAL, "a view needs GPUTOPO_READ, GPUTOPO_WRITE or both");
	if (!range.length)
		return error_set(-EINVAL, "the length is 0; ask for at least one byte");
	if (!range_fits(range.offset, range.length, region->pages.size))
		return error_set(-ERANGE, "%zu bytes at offset %zu do not fit in a region of %zu",
				 range.length, range.offset, region->pages.size);
	if (queue && queue->device != region->cache->device)
		return error_set(-EINVAL,
				 "the region is for %s and the queue on %s; use a queue of the "
				 "region's own device and context",
				 region->cache->device->id, queue->device->id);
	return queue ? queue_check(queue) : 0;
}

int gputopo_region_acquire(struct gputopo_region *region, struct gputopo_queue *queue,
			   size_t offset, size_t length, unsigned int flags,
			   struct gputopo_view **view)
{
	const struct range range = { offset, length };
	AUTO_FREE struct gputopo_view *made = NULL;
	int r = view ? check_request(region, queue, range, flags) : error_null_argument();

	if (r < 0)
		return r;
	made = malloc(sizeof(*made));
	if (!made)
		return error_no_memory();
	*made = (struct gputopo_view){
		.region = region,
		.queue = queue,
		.range = range,
		.memory = region->pages.base + offset,
		.writing = flags & GPUTOPO_WRITE,
		.first = region->chunks + offset / region->chunk_size,
		.end = region->chunks + divide_up(offset + length, region->chunk_size),
	};
	r = acquire(made);
	if (r == 0)
		*view = steal(&made);
	return r;
}

static struct fences *fences_of(const struct gputopo_view *view, struct chunk *chunk)
{
	return view->writing ? &chunk->writes : &chunk->reads;
}

static int fence(const struct gputopo_view *view)
{
	AUTO_EVENT struct gputopo_event *used = NULL;
	int r = view->assembled && view->writing ? move_pieces(view, true) : 0;

	if (r == 0)
		r = queue_record(view->queue, &used);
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
	LOCKED(&view->region->cache->lock);
	int r = view->queue ? fence(view) : 0;

	if (r < 0)
		return r;
	let_go(view);
	if (view->queue)
		look_ahead(view->region, distance(view->region));
	free(view);
	return 0;
}

int gputopo_region_release(struct gputopo_view *view)
{
	int r;

	if (!view)
		return 0;
	r = view->queue ? queue_check(view->queue) : region_check(view->region);
	return r < 0 ? r : release(view);
}

void *gputopo_view_get_pointer(const struct gputopo_view *view)
{
	return view ? view->memory : NULL;
}

size_t gputopo_view_get_offset(const struct gputopo_view *view)
{
	return view ? view->offset : 0;
}
