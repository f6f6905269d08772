/* SPDX-License-Identifier: MIT */
/* How much of a device its regions may have. */
#include "lib/mover/region/budget.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mover/region/cache.h"

bool budget_give_way(struct gputopo_device *device, size_t bytes)
{
	struct cache *cache = device->cache;
	size_t before, target;
	int r;

	/* A copy for a region may allocate, and then has another way. */
	if (pthread_mutex_lock(&cache->prefetcher->lock) != 0)
		return false;
	before = cache->resident_bytes;
	target = before - min_size(before, bytes);
	RETRY(cache->prefetcher, r, cache_shrink(cache, target, &obstacle));
	before -= min_size(before, cache->resident_bytes);
	pthread_mutex_unlock(&cache->prefetcher->lock);
	return before;
}

static int set_budget(struct cache *cache, size_t budget)
{
	PREFETCHER_LOCKED(cache->prefetcher);
	int r = cache_start(cache);
	size_t before = cache->budget;

	if (r < 0)
		return r;
	if (budget < cache->granule)
		return error_set(-EINVAL, "a budget of %s is too small: %s needs at least %s",
				 SIZE_TEXT(budget), cache->device->id, SIZE_TEXT(cache->granule));
	/* First, or other threads would refill what is evicted while this one waits. */
	cache->budget = budget;
	r = -ENOSPC;
	if (budget >= cache->held_bytes)
		RETRY(cache->prefetcher, r, cache_shrink(cache, cache->budget, &obstacle));
	if (r < 0)
		cache->budget = max_size(before, cache->budget);
	if (r == -ENOSPC)
		return error_set(
			r, "views hold %s of %s, which is over a budget of %s; release them first",
			SIZE_TEXT(cache->held_bytes), cache->device->id, SIZE_TEXT(budget));
	return r;
}

int gputopo_device_set_budget(struct gputopo_device *device, size_t bytes)
{
	int r = device_check(device);

	return r < 0 ? r : set_budget(device->cache, bytes);
}

int gputopo_device_get_budget(struct gputopo_device *device, size_t *bytes)
{
	int r = bytes ? device_check(device) : error_null_argument();

	if (r == 0) {
		PREFETCHER_LOCKED(device->cache->prefetcher);

		r = cache_start(device->cache);
		if (r == 0)
			*bytes = device->cache->budget;
	}
	return r;
}
