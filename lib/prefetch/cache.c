/* SPDX-License-Identifier: MIT */
#include "lib/prefetch/cache.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

/* In acquires: enough for that many regions to be swept side by side. */
#define EXPECTATION_LIFETIME 16

int cache_new(struct gputopo_device *device, struct cache **cache)
{
	struct cache *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->device = device;
	made->budget = device->environment->settings.region_budget;
	pthread_mutex_init(&made->lock, NULL);
	list_init(&made->regions);
	list_init(&made->idle);
	list_init(&made->expected);
	*cache = made;
	return 0;
}

void cache_free(struct cache *cache)
{
	if (!cache)
		return;
	queue_free(cache->uploads);
	queue_free(cache->downloads);
	free(cache);
}

int cache_start(struct cache *cache)
{
	struct gputopo_device *device = cache->device;
	size_t free_bytes;
	int r = cache->granule ? 0 : BACKEND(device, space_granule, &cache->granule);

	if (r == 0 && !cache->uploads)
		r = queue_new(device, &cache->uploads);
	if (r == 0 && !cache->downloads)
		r = queue_new(device, &cache->downloads);
	if (r < 0 || cache->budget)
		return r;
	/* Half, so that the process's other libraries can live. */
	r = device_free_memory(device, &free_bytes);
	if (r == 0)
		cache->budget = max_size(free_bytes / 2, cache->granule);
	return r;
}

int cache_await(struct cache *cache, struct gputopo_event **obstacle)
{
	int r;

	pthread_mutex_unlock(&cache->lock);
	r = event_wait(*obstacle);
	event_drop(obstacle);
	pthread_mutex_lock(&cache->lock);
	return r < 0 ? r : -EAGAIN;
}

static struct chunk *chunk_of(struct list *link)
{
	return list_entry(link, struct chunk, link);
}

static void unlist(struct cache *cache, struct chunk *chunk)
{
	if (chunk->expected_until)
		cache->expected_bytes -= chunk->span.size;
	chunk->expected_until = 0;
	list_remove(&chunk->link);
}

static void list_as_idle(struct cache *cache, struct chunk *chunk)
{
	unlist(cache, chunk);
	list_append(&cache->idle, &chunk->link);
}

void cache_hold(struct cache *cache, struct chunk *chunk)
{
	if (chunk->views[SIDE_DEVICE]++ == 0)
		cache->held_bytes += chunk->span.size;
	unlist(cache, chunk);
}

void cache_let_go(struct cache *cache, struct chunk *chunk)
{
	if (--chunk->views[SIDE_DEVICE])
		return;
	cache->held_bytes -= chunk->span.size;
	if (chunk->state != CHUNK_ABSENT)
		list_as_idle(cache, chunk);
}

void cache_count_extra(struct cache *cache, size_t bytes, bool held)
{
	cache->held_bytes += held ? bytes : -bytes;
	cache->resident_bytes += held ? bytes : -bytes;
}

void cache_tick(struct cache *cache)
{
	cache->clock++;
	list_foreach (link, &cache->expected) {
		if (chunk_of(link)->expected_until > cache->clock)
			break;
		list_as_idle(cache, chunk_of(link));
	}
}

static void forget(struct cache *cache, struct chunk *chunk)
{
	unlist(cache, chunk);
	cache->resident_bytes -= chunk->span.size;
	chunk_reset(chunk);
}

void cache_discard(struct cache *cache, struct chunk *chunk)
{
	if (chunk->state == CHUNK_ABSENT)
		return;
	device_report(cache->device, BACKEND(cache->device, span_decommit, &chunk->span));
	forget(cache, chunk);
}

/* The least recently used; failing that, and only for a demand, the guess that is furthest off. */
static struct chunk *choose_victim(struct cache *cache, bool demanded)
{
	if (!list_empty(&cache->idle))
		return chunk_of(cache->idle.next);
	return demanded && !list_empty(&cache->expected) ? chunk_of(cache->expected.prev) : NULL;
}

static void count_as_resident(struct cache *cache, struct chunk *chunk)
{
	chunk->state = CHUNK_STALE;
	cache->resident_bytes += chunk->span.size;
}

/* Hands the victim's memory straight to the heir, which may be NULL, where that will do. */
static int evict(struct cache *cache, struct chunk *victim, struct chunk *heir,
		 struct gputopo_event **obstacle)
{
	struct gputopo_device *device = cache->device;
	bool moves = heir && heir->span.size == victim->span.size && device->backend->span_move;
	int r = chunk_save(victim, cache->downloads, obstacle);

	if (r == 0)
		r = chunk_at_rest(victim, obstacle);
	if (r == 0)
		r = moves ? BACKEND(device, span_move, &victim->span, &heir->span) :
			    BACKEND(device, span_decommit, &victim->span);
	if (r < 0)
		return r;
	forget(cache, victim);
	victim->stats->evictions++;
	if (moves)
		count_as_resident(cache, heir);
	return 0;
}

static int commit(struct cache *cache, struct chunk *chunk)
{
	int r = -ENOSPC;

	if (range_fits(cache->resident_bytes, chunk->span.size, cache->budget))
		r = BACKEND(cache->device, span_commit, &chunk->span);
	if (r == 0)
		count_as_resident(cache, chunk);
	return r;
}

/* The device may run out before the budget does; either way the remedy is to evict. */
static int give_memory(struct cache *cache, struct chunk *chunk, bool demanded,
		       struct gputopo_event **obstacle)
{
	int r = 0;

	while (r == 0 && chunk->state == CHUNK_ABSENT) {
		struct chunk *victim = choose_victim(cache, demanded);

		r = commit(cache, chunk);
		if ((r == -ENOSPC || r == -ENOMEM) && victim)
			r = evict(cache, victim, chunk, obstacle);
	}
	return r;
}

int cache_demand(struct cache *cache, struct chunk *chunk, struct gputopo_event **obstacle)
{
	int r = give_memory(cache, chunk, true, obstacle);

	if (r == -ENOMEM)
		return error_set(r, "%s is full, with %s held by views: %s", cache->device->id,
				 SIZE_TEXT(cache->held_bytes), error_message());
	if (r < 0)
		return r;
	if (chunk->state == CHUNK_STALE) {
		r = chunk_fetch(chunk, cache->uploads, obstacle);
		chunk->stats->misses += r == 0;
	} else {
		chunk->stats->prefetches_used += chunk->prefetched;
	}
	chunk->prefetched = false;
	return r;
}

/* Guesses get half the budget at most, so that wrong ones cannot push out all that is in use. */
static bool may_expect(const struct cache *cache, const struct chunk *chunk)
{
	return chunk->expected_until ||
	       range_fits(cache->expected_bytes, chunk->span.size, cache->budget / 2);
}

static void list_as_expected(struct cache *cache, struct chunk *chunk)
{
	unlist(cache, chunk);
	chunk->expected_until = cache->clock + EXPECTATION_LIFETIME;
	cache->expected_bytes += chunk->span.size;
	list_append(&cache->expected, &chunk->link);
}

static int prefetch(struct cache *cache, struct chunk *chunk)
{
	AUTO_EVENT struct gputopo_event *obstacle = NULL;
	int r = may_expect(cache, chunk) ? give_memory(cache, chunk, false, &obstacle) : -ENOSPC;

	if (r < 0)
		return r;
	list_as_expected(cache, chunk);
	if (chunk->state != CHUNK_STALE)
		return 0;
	r = chunk_fetch(chunk, cache->uploads, &obstacle);
	chunk->prefetched = r == 0;
	chunk->stats->prefetches += r == 0;
	return r;
}

static bool is_in_use(const struct chunk *chunk)
{
	return chunk->views[SIDE_DEVICE] || chunk->writers[SIDE_HOST];
}

int cache_expect(struct cache *cache, struct chunk *chunks, size_t count)
{
	size_t bytes = 0, reach = 0;
	int r = 0;

	/* Those that are here already are protected first, or the nearer might evict them. */
	for (; reach < count && (bytes += chunks[reach].span.size) <= cache->budget / 2; reach++)
		if (chunks[reach].state != CHUNK_ABSENT && !is_in_use(&chunks[reach]) &&
		    may_expect(cache, &chunks[reach]))
			list_as_expected(cache, &chunks[reach]);
	for (size_t i = 0; i < reach && r == 0; i++)
		if (!is_in_use(&chunks[i]))
			r = prefetch(cache, &chunks[i]);
	return r == -EAGAIN || r == -ENOSPC || r == -ENOMEM ? 0 : r;
}

int cache_start_saving(struct cache *cache, struct chunk *chunk)
{
	AUTO_EVENT struct gputopo_event *obstacle = NULL;
	int r = chunk_save(chunk, cache->downloads, &obstacle);

	return r == -EAGAIN ? 0 : r;
}

int cache_save_ahead(struct cache *cache, size_t bytes)
{
	size_t room = cache->budget - min_size(cache->budget, cache->resident_bytes);
	int r = 0;

	list_foreach (link, &cache->idle) {
		if (room >= bytes || r < 0)
			break;
		r = cache_start_saving(cache, chunk_of(link));
		room += chunk_of(link)->span.size;
	}
	return r;
}

int cache_shrink(struct cache *cache, struct gputopo_event **obstacle)
{
	int r = 0;

	while (r == 0 && cache->resident_bytes > cache->budget)
		r = evict(cache, choose_victim(cache, true), NULL, obstacle);
	return r;
}

static int set_budget(struct cache *cache, size_t budget)
{
	LOCKED(&cache->lock);
	int r = cache_start(cache);
	size_t before = cache->budget;

	if (r < 0)
		return r;
	if (budget < cache->granule)
		return error_set(-EINVAL, "a budget of %s is too small: %s needs at least %s",
				 SIZE_TEXT(budget), cache->device->id, SIZE_TEXT(cache->granule));
	if (budget < cache->held_bytes)
		return error_set(-ENOSPC,
				 "views hold %s of %s, which is over a budget of %s; "
				 "release them first",
				 SIZE_TEXT(cache->held_bytes), cache->device->id,
				 SIZE_TEXT(budget));
	/* First, or other threads would refill what is evicted while this one waits. */
	cache->budget = budget;
	CACHE_RETRY(cache, r, cache_shrink(cache, &obstacle));
	if (r < 0)
		cache->budget = max_size(before, cache->budget);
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
		LOCKED(&device->cache->lock);

		r = cache_start(device->cache);
		if (r == 0)
			*bytes = device->cache->budget;
	}
	return r;
}
