/* SPDX-License-Identifier: MIT */
/* What the application can tell the prefetcher. */
#include "lib/mover/region/control.h"

#include "lib/base/error.h"
#include "lib/mover/region/ahead.h"
#include "lib/mover/region/cache.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/image.h"
#include "lib/mover/region/levels.h"
#include "lib/mover/region/managed.h"
#include "lib/mover/region/region.h"
#include "lib/mover/region/view.h"

/* A request that is not used within this many accesses, and two for each chunk, is given up. */
#define REQUEST_LIFETIME 64

int gputopo_region_set_prefetch(struct gputopo_region *region, enum gputopo_prefetch_mode mode)
{
	int r = region_check(region);

	if (r == 0 && (unsigned int)mode > GPUTOPO_PREFETCH_MODE_FIXED)
		r = error_set(-EINVAL, "%d is not a mode of prefetch", (int)mode);
	if (r == 0) {
		PREFETCHER_LOCKED(region->prefetcher);

		region->mode = mode;
	}
	return r;
}

static int record(struct gputopo_region *region, struct gputopo_device *device, struct range range,
		  unsigned int flags)
{
	PREFETCHER_LOCKED(region->prefetcher);
	int r = region_start(region);

	if (r == 0 && device)
		r = cache_start(cache_of(device));
	if (r < 0)
		return r;
	for (struct chunk *chunk = range_first(region, range); chunk < range_end(region, range);
	     chunk++) {
		if (region_is_managed(region))
			managed_count_use(chunk, device);
		replica_foreach (replica, chunk)
			if (replica->cache->device == device && !replica->is_prefetched &&
			    replica->state == REPLICA_VALID)
				cache_touch(replica);
	}
	ahead_observe(region, device, range, flags);
	ahead_look(region->prefetcher, device, true);
	return 0;
}

int gputopo_region_note_access(struct gputopo_region *region, struct gputopo_device *device,
			       size_t offset, size_t length, unsigned int flags)
{
	int r = region_check_access(region, device, (struct range){ offset, length }, flags);

	return r != 0 ? r :
			record(region, device, (struct range){ offset, length },
			       access_flags(flags));
}

void prefetcher_review(struct prefetcher *prefetcher)
{
	PREFETCHER_LOCKED(prefetcher);

	if (!prefetcher->order)
		return;
	predictor_reconsider(prefetcher->order);
	device_foreach (device, prefetcher->environment) {
		if (!cache_of(device)->predictor)
			continue;
		predictor_reconsider(cache_of(device)->predictor);
		ahead_look(prefetcher, device, true);
	}
}

struct request {
	struct gputopo_region *region;
	struct gputopo_device *device;
	struct image *image; /* NULL for managed memory */
	unsigned int flags;
};

/* A low priority evicts only what is spent, and a high one even other prefetches. */
static int request_chunk(const struct request *request, struct chunk *chunk)
{
	static const enum tier displaces_below[PRIORITIES] = { TIER_EXPECTED, TIER_REQUESTED,
							       TIER_IDLE };
	enum priority priority = request->flags & GPUTOPO_PRIORITY_HIGH ? PRIORITY_HIGH :
				 request->flags & GPUTOPO_PRIORITY_LOW	? PRIORITY_LOW :
									  PRIORITY_NORMAL;
	bool fetches = chunk->hint != GPUTOPO_HINT_WRITE_MOSTLY;

	if (!request->image)
		return managed_prefetch(chunk, request->device);
	/* As expected ones, those of a high priority are safe from each other. */
	return ahead_prepare(image_replica(request->image, chunk),
			     (struct claim){ displaces_below[priority] },
			     priority == PRIORITY_HIGH ? TIER_EXPECTED : TIER_REQUESTED,
			     REQUEST_LIFETIME + 2 * chunk->region->chunk_count, fetches, priority);
}

static int request_range(const struct request *request, struct range range)
{
	struct chunk *first = range_first(request->region, range),
		     *end = range_end(request->region, range);
	int r = 0;

	/* Those that are here come first, or the others might evict them. */
	for (int pass = 0; pass < 2; pass++)
		for (struct chunk *chunk = first; chunk < end && (r == 0 || r == -EAGAIN); chunk++)
			if (pass || (request->image &&
				     image_replica(request->image, chunk)->state != REPLICA_ABSENT))
				r = request_chunk(request, chunk);
	return r == -EAGAIN || r == -ENOSPC || r == -ENOMEM ? 0 : r;
}

static int request_predicted(const struct request *request, struct range range)
{
	const struct predictor *predictor =
		ahead_predictor(request->region->prefetcher, request->device);
	struct access access;
	int r = 0;

	for (size_t steps = 1;
	     r == 0 && steps <= PREFETCH_DISTANCE_MAX && predictor_ahead(predictor, steps, &access);
	     steps++) {
		size_t from = max_size(access.offset, range.offset),
		       end = min_size(access.offset + access.length, range.offset + range.length);

		if (access.region == request->region && access.device == request->device &&
		    from < end)
			r = request_range(request, (struct range){ from, end - from });
	}
	return r;
}

static int request_by_strategy(const struct request *request, struct range range)
{
	struct gputopo_region *region = request->region;
	struct cache *cache = cache_of(request->device);
	unsigned int strategy = request->flags & STRATEGY_FLAGS;
	size_t window = region->chunk_size *
			region->prefetcher->environment->settings.prefetch_max_distance;

	if (strategy == GPUTOPO_STRATEGY_ADAPTIVE)
		return request_predicted(request, range);
	if (strategy == GPUTOPO_STRATEGY_RANDOM || (!strategy && range.length <= cache->budget / 2))
		return request_range(request, range);
	region->sequence_cache = cache;
	region->sequence_end = range.offset + range.length;
	return request_range(request,
			     (struct range){ range.offset, min_size(range.length, window) });
}

static int prefetch(struct gputopo_region *region, struct gputopo_device *device,
		    struct range range, unsigned int flags)
{
	struct request request = { region, device, NULL, flags };
	PREFETCHER_LOCKED(region->prefetcher);
	int r = region_start(region);

	if (r == 0)
		r = cache_start(cache_of(device));
	if (r == 0)
		r = region_is_managed(region) ?
			    managed_advise(region, range, device, flags & HINT_FLAGS) :
			    image_get(region, device, &request.image);
	if (r < 0)
		return r;
	for (struct chunk *chunk = range_first(region, range); chunk < range_end(region, range);
	     chunk++)
		chunk->hint = flags & HINT_FLAGS;
	region->prefetcher->round++;
	r = request_by_strategy(&request, range);
	fetch_start_waiting(cache_of(device));
	return r;
}

static int load_into_l2(struct gputopo_region *region, struct gputopo_queue *queue,
			struct range range, unsigned int flags)
{
	struct gputopo_view *view;
	int level, r = view_acquire(region, queue, range, GPUTOPO_READ | VIEW_UNSEEN, &view);

	if (r != 0)
		return r;
	level = level_load(queue, view->memory, range.length, flags);
	r = gputopo_view_release(view);
	/* The caller has no view to release again. */
	if (r < 0)
		r = gputopo_view_release(view);
	return r < 0 ? r : level;
}

int gputopo_region_prefetch(struct gputopo_region *region, struct gputopo_queue *queue,
			    size_t offset, size_t length, unsigned int flags)
{
	const struct range range = { offset, length };
	int r = level_check(queue, &flags);

	if (r == 0)
		r = region_check_access(region, queue->device, range, GPUTOPO_READ);
	if (r == 0)
		r = prefetch(region, queue->device, range, flags);
	return r == 0 && flags & GPUTOPO_TO_L2 ? load_into_l2(region, queue, range, flags) : r;
}
