/* SPDX-License-Identifier: MIT */
#include "lib/prefetch/region.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/memory/pools.h"

/* Mapping a chunk costs about as much as copying a few MiB, so they are as large as is harmless. */
#define AUTO_CHUNK_MAX (32 * MIB)
#define AUTO_CHUNK_MIN (64 * KIB)
#define CHUNKS_IN_BUDGET 32

static int choose_sizes(struct gputopo_region *region, size_t size)
{
	struct cache *cache = region->cache;
	size_t chunk = cache->device->environment->settings.region_chunk;
	LOCKED(&cache->lock);
	int r = cache_start(cache);

	if (r < 0)
		return r;
	if (!chunk)
		for (chunk = AUTO_CHUNK_MAX;
		     chunk > AUTO_CHUNK_MIN && chunk > cache->budget / CHUNKS_IN_BUDGET;)
			chunk /= 2;
	region->chunk_size = round_up(chunk, cache->granule);
	region->chunk_count = divide_up(size, region->chunk_size);
	region->space_size = round_up(size, cache->granule);
	return 0;
}

static int make_chunks(struct gputopo_region *region)
{
	region->chunks = calloc(region->chunk_count, sizeof(*region->chunks));
	if (!region->chunks)
		return error_no_memory();
	for (size_t i = 0; i < region->chunk_count; i++) {
		struct chunk *chunk = &region->chunks[i];
		size_t offset = i * region->chunk_size;

		chunk->span.address = region->space ? (char *)region->space + offset : NULL;
		chunk->span.size = min_size(region->chunk_size, region->space_size - offset);
		chunk->host = region->pages.base + offset;
		chunk->size = min_size(region->chunk_size, region->pages.size - offset);
		chunk->stats = &region->stats;
		list_init(&chunk->link);
	}
	return 0;
}

/* No chunk may have device memory. */
static void destroy(struct gputopo_region *region)
{
	struct gputopo_device *device = region->cache->device;

	if (region->space)
		device_report(device,
			      BACKEND(device, space_free, region->space, region->space_size));
	pinned_free(&region->pages);
	free(region->chunks);
	free(region);
}

static int fill(struct gputopo_region *region, size_t size, unsigned int flags)
{
	struct cache *cache = region->cache;
	int r = pools_new_pages(cache->device, cache->device->node, size,
				wants_strict(cache->device, flags) ? GPUTOPO_STRICT : 0,
				&region->pages);

	if (r == 0)
		r = choose_sizes(region, size);
	if (r == 0 && cache->device->backend->space_reserve)
		r = BACKEND(cache->device, space_reserve, region->space_size, &region->space);
	if (r == 0)
		r = make_chunks(region);
	if (r == 0) {
		LOCKED(&cache->lock);

		list_append(&cache->regions, &region->link);
	}
	return r;
}

int gputopo_region_new(struct gputopo_device *device, size_t size, unsigned int flags,
		       struct gputopo_region **region)
{
	struct gputopo_region *made;
	int r = region ? device_check(device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, flags);
	if (r < 0)
		return r;
	made = calloc(1, sizeof(*made));
	if (!made)
		return error_no_memory();
	made->cache = device->cache;
	made->prefetch = device->environment->settings.prefetch;
	list_init(&made->views);
	r = fill(made, size, flags);
	if (r < 0)
		destroy(made);
	else
		*region = made;
	return r;
}

static int all_at_rest(const struct gputopo_region *region, struct gputopo_event **obstacle)
{
	int r = 0;

	for (size_t i = 0; i < region->chunk_count && r == 0; i++)
		r = chunk_at_rest(&region->chunks[i], obstacle);
	return r;
}

/* Takes the region and its chunks out of the cache. With force, even if the driver has failed. */
static int retire(struct gputopo_region *region, bool force)
{
	struct cache *cache = region->cache;
	LOCKED(&cache->lock);
	int r;

	if (!force && !list_empty(&region->views))
		return error_set(-EBUSY, "views of the region are held; release them first");
	CACHE_RETRY(cache, r, all_at_rest(region, &obstacle));
	if (r < 0 && !force)
		return r;
	list_foreach (link, &region->views)
		free(list_entry(link, struct gputopo_view, link));
	for (size_t i = 0; i < region->chunk_count; i++)
		cache_discard(cache, &region->chunks[i]);
	list_remove(&region->link);
	return r;
}

void regions_free_all(struct cache *cache)
{
	list_foreach (link, &cache->regions) {
		struct gputopo_region *region = list_entry(link, struct gputopo_region, link);

		device_report(cache->device, retire(region, true));
		destroy(region);
	}
}

int region_check(const struct gputopo_region *region)
{
	return device_check(region ? region->cache->device : NULL);
}

int gputopo_region_free(struct gputopo_region *region)
{
	int r;

	if (!region)
		return 0;
	r = region_check(region);
	if (r == 0)
		r = retire(region, false);
	if (r == 0)
		destroy(region);
	return r;
}

size_t gputopo_region_get_size(const struct gputopo_region *region)
{
	return region ? region->pages.size : 0;
}

size_t gputopo_region_get_chunk_size(const struct gputopo_region *region)
{
	return region ? region->chunk_size : 0;
}

int gputopo_region_set_prefetch(struct gputopo_region *region, int enabled)
{
	int r = region_check(region);

	if (r == 0)
		region->prefetch = enabled;
	return r;
}

int gputopo_region_get_stats(struct gputopo_region *region, struct gputopo_region_stats *stats,
			     size_t stats_size)
{
	int r = stats ? region_check(region) : error_null_argument();

	if (r == 0) {
		LOCKED(&region->cache->lock);

		fill_sized(stats, stats_size, &region->stats, sizeof(region->stats));
	}
	return r;
}
