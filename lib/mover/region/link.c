/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/link.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/base/thread.h"
#include "lib/mover/region/cache.h"
#include "lib/mover/region/chunk.h"

/* Enough to keep a link busy between two looks at it. */
#define FLIGHTS_LEAST 2
#define FLIGHT_BYTES (96 * MIB)
#define WISHES_AT_ONCE 16
#define PAUSE_LEAST_MICROSECONDS 50
#define PAUSE_MOST_MICROSECONDS 2000

static void drop_flight(struct cache *cache, size_t index)
{
	event_drop(&cache->flights[index].arrival);
	memmove(&cache->flights[index], &cache->flights[index + 1],
		(--cache->flight_count - index) * sizeof(struct flight));
}

static bool has_room(struct cache *cache)
{
	size_t bytes = 0;

	while (cache->flight_count && event_poll(cache->flights[0].arrival) != 0)
		drop_flight(cache, 0);
	for (size_t i = 0; i < cache->flight_count; i++)
		bytes += cache->flights[i].bytes;
	return cache->flight_count < FLIGHTS_LEAST ||
	       (cache->flight_count < FLIGHTS_MAX / 2 && bytes < FLIGHT_BYTES);
}

/* Only a copy that has the link to itself, as far as the library goes, says how busy that is. */
static bool may_time(struct cache *cache, const struct replica *replica,
		     const struct supply *supply, const struct gputopo_queue *queue)
{
	double seconds;

	if (stopwatch_read(&cache->copy_time, &seconds))
		distance_note_copy(&cache->distance, seconds, cache->copy_bytes);
	if (cache->copy_time.start || supply->peer || supply->blocks || queue != cache->guesses ||
	    replica->chunk->size != replica->chunk->region->chunk_size)
		return false;
	for (size_t i = 0; i < cache->flight_count; i++)
		if (cache->flights[i].arrival->queue != queue->serial)
			return false;
	return true;
}

static int fetch(struct replica *replica, const struct supply *supply, struct gputopo_queue *queue)
{
	struct cache *cache = replica->cache;
	bool is_timed = may_time(cache, replica, supply, queue);
	int r;

	if (is_timed)
		stopwatch_start(&cache->copy_time, queue);
	r = replica_fetch(replica, supply, queue);
	if (is_timed && r < 0)
		stopwatch_clear(&cache->copy_time);
	if (r < 0)
		return r;
	if (is_timed) {
		stopwatch_stop(&cache->copy_time, queue);
		cache->copy_bytes = replica->chunk->size;
	}
	if (cache->flight_count == FLIGHTS_MAX)
		drop_flight(cache, 0);
	cache->flights[cache->flight_count++] =
		(struct flight){ event_ref(replica->arrival), replica->chunk->size };
	cache->fetched_at = cache->prefetcher->clock + 1;
	return 0;
}

void link_count_use(struct replica *replica)
{
	bool is_here;

	if (!replica->is_prefetched)
		return;
	is_here = event_poll(replica->arrival) > 0;
	COUNT(replica, prefetches_in_time, is_here);
	COUNT(replica, prefetches_late, !is_here);
	COUNT(replica, prefetches_pending, UINT64_MAX);
	replica->is_prefetched = false;
}

int link_demand(struct replica *replica, bool overwrites, struct gputopo_event **obstacle)
{
	struct cache *cache = replica->cache;
	struct supply supply;
	int r = cache_give_memory(replica, CLAIM_DEMAND, obstacle);

	if (r == -ENOSPC)
		return error_set(r, "views hold %s of %s, which is all of its budget; release one",
				 SIZE_TEXT(cache->held_bytes), cache->device->id);
	if (r == -ENOMEM)
		return error_set(r, "%s is full, with %s held by views: %s", cache->device->id,
				 SIZE_TEXT(cache->held_bytes), error_message());
	if (r == 0 && overwrites)
		replica_write_off(replica);
	if (r == 0)
		link_count_use(replica);
	if (r < 0 || overwrites || replica->state == REPLICA_VALID)
		return r;
	r = replica_find_supply(replica, &supply, obstacle);
	if (r == 0)
		r = fetch(replica, &supply, cache->demands);
	COUNT(replica, misses, r == 0);
	return r;
}

void link_wish(struct replica *replica, enum priority priority)
{
	if (priority == PRIORITY_HIGH)
		list_remove(&replica->wish);
	if (list_empty(&replica->wish) && !replica->views)
		list_append(&replica->cache->wishes[priority], &replica->wish);
}

/* -EAGAIN if it has to wait. */
static int grant(struct replica *replica, bool may_block)
{
	AUTO_EVENT struct gputopo_event *obstacle = NULL;
	struct supply supply;
	int r = replica->state != REPLICA_STALE ? -ENOSPC :
		chunk_is_being_written(replica->chunk) ?
						  -EAGAIN :
						  replica_find_supply(replica, &supply, &obstacle);

	if (r == -EAGAIN || (r == 0 && supply.blocks && !may_block))
		return -EAGAIN;
	list_remove(&replica->wish);
	if (r == 0)
		r = fetch(replica, &supply, replica->cache->guesses);
	if (r != 0)
		return r;
	/* A view may have come to wait for it meanwhile. */
	replica->is_prefetched = !replica->views;
	COUNT(replica, prefetches_issued, 1);
	COUNT(replica, prefetches_pending, !replica->views);
	COUNT(replica, prefetches_late, replica->views > 0);
	return 0;
}

static bool has_wishes(const struct cache *cache)
{
	for (size_t i = 0; i < PRIORITIES; i++)
		if (!list_empty(&cache->wishes[i]))
			return true;
	return false;
}

/* At most one, since the lists may change while it is copied. */
static bool grant_next(struct cache *cache, bool may_block)
{
	if (!has_wishes(cache) || !has_room(cache))
		return false;
	for (size_t priority = 0; priority < PRIORITIES; priority++) {
		size_t tries = 0;

		list_foreach (link, &cache->wishes[priority]) {
			int r = grant(list_entry(link, struct replica, wish), may_block);

			prefetcher_excuse(cache->prefetcher, r);
			if (r != -EAGAIN)
				return true;
			if (++tries == WISHES_AT_ONCE)
				break;
		}
	}
	return false;
}

/* It polls, since no driver can wait for the first of several events. */
static void *pump(void *data)
{
	struct prefetcher *prefetcher = data;
	unsigned int pause = PAUSE_LEAST_MICROSECONDS;
	PREFETCHER_LOCKED(prefetcher);

	while (!prefetcher->is_stopping && background_enter()) {
		bool granted = false, is_wanted = false, is_flying = false;

		device_foreach (device, prefetcher->environment) {
			granted |= grant_next(device->cache, true);
			is_wanted |= has_wishes(device->cache);
			is_flying |= has_wishes(device->cache) && device->cache->flight_count;
		}
		background_leave();
		pause = granted || is_flying || !is_wanted ?
				PAUSE_LEAST_MICROSECONDS :
				(unsigned int)min_size(pause + pause / 8, PAUSE_MOST_MICROSECONDS);
		if (!is_wanted && !prefetcher->is_stopping) {
			pthread_cond_wait(&prefetcher->wished, &prefetcher->lock);
		} else if (!granted) {
			pthread_mutex_unlock(&prefetcher->lock);
			usleep(pause);
			pthread_mutex_lock(&prefetcher->lock);
		}
	}
	return NULL;
}

void link_serve(struct cache *cache)
{
	struct prefetcher *prefetcher = cache->prefetcher;
	int r = 0;

	while (has_wishes(cache) && grant_next(cache, false))
		continue;
	if (!has_wishes(cache))
		return;
	if (!prefetcher->has_pump)
		r = thread_start(&prefetcher->pump, "gputopo-fetch", pump, prefetcher);
	prefetcher->has_pump = r == 0;
	prefetcher_excuse(prefetcher, r < 0 ? -EIO : 0);
	pthread_cond_signal(&prefetcher->wished);
}

void link_stop(struct prefetcher *prefetcher)
{
	pthread_mutex_lock(&prefetcher->lock);
	prefetcher->is_stopping = true;
	pthread_cond_signal(&prefetcher->wished);
	pthread_mutex_unlock(&prefetcher->lock);
	if (prefetcher->has_pump)
		pthread_join(prefetcher->pump, NULL);
}
