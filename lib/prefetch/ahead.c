/* SPDX-License-Identifier: MIT */
#include "lib/prefetch/ahead.h"

#include "lib/prefetch/cache.h"
#include "lib/prefetch/chunk.h"
#include "lib/prefetch/image.h"
#include "lib/prefetch/link.h"
#include "lib/prefetch/managed.h"

/* In accesses: enough for that many streams to be swept side by side. */
#define EXPECTATION_LIFETIME 16
#define VIEWS_AT_ONCE_MAX 8

const struct predictor *ahead_predictor(const struct prefetcher *prefetcher,
					const struct gputopo_device *device)
{
	if (!device || !device->cache->predictor || predictor_knows_order(prefetcher->order))
		return prefetcher->order;
	return device->cache->predictor;
}

static size_t adaptive_distance(const struct prefetcher *prefetcher,
				const struct gputopo_device *device)
{
	return distance_choose(device ? &device->cache->distance : &(struct distance){ 0 },
			       &prefetcher->environment->settings);
}

size_t ahead_distance(const struct gputopo_region *region, const struct gputopo_device *device)
{
	if (region->mode == GPUTOPO_PREFETCH_ADAPTIVE)
		return adaptive_distance(region->prefetcher, device);
	return region->mode == GPUTOPO_PREFETCH_FIXED ?
		       region->prefetcher->environment->settings.prefetch_distance :
		       0;
}

int ahead_prepare(struct replica *replica, struct claim claim, enum rank rank, uint64_t accesses,
		  bool fetches, enum priority priority)
{
	AUTO_EVENT struct gputopo_event *obstacle = NULL;
	struct cache *cache = replica->cache;
	int r;

	if (replica->views)
		return 0;
	/* Guesses get half the budget at most, so that wrong ones cannot push out all that is in
	 * use. */
	if (rank == RANK_EXPECTED && replica->rank != RANK_EXPECTED &&
	    !range_fits(cache->expected_bytes, replica->span.size, cache->budget / 2))
		return -ENOSPC;
	r = cache_give_memory(replica, claim, &obstacle);
	if (r < 0)
		return r;
	cache_protect(replica, rank, accesses);
	if (fetches && replica->state == REPLICA_STALE)
		link_wish(replica, priority);
	return 0;
}

static void follow_sequence(struct gputopo_region *region, struct gputopo_device *device,
			    struct range range)
{
	size_t from = range.offset + range.length,
	       steps = region->prefetcher->environment->settings.prefetch_max_distance;
	struct range next = { from, min_size(region->sequence_end - from,
					     max_size(range.length, region->chunk_size) * steps) };
	struct image *image;
	int r = 0;

	if (from >= region->sequence_end) {
		region->sequence_cache = NULL;
		return;
	}
	if (!region_is_managed(region))
		r = image_get(region, device, &image);
	region->prefetcher->round++;
	for (struct chunk *chunk = range_first(region, next);
	     r == 0 && chunk < range_end(region, next); chunk++)
		r = region_is_managed(region) ?
			    managed_prefetch(chunk, device) :
			    ahead_prepare(image_replica(image, chunk),
					  (struct claim){ RANK_REQUESTED }, RANK_REQUESTED,
					  EXPECTATION_LIFETIME, chunk->hint != GPUTOPO_WRITE_MOSTLY,
					  PRIORITY_NORMAL);
	prefetcher_excuse(region->prefetcher, r);
}

void ahead_observe(struct gputopo_region *region, struct gputopo_device *device, struct range range,
		   unsigned int flags)
{
	const struct access access = {
		region, device, range.offset, range.length, region->chunk_size, flags
	};
	struct prefetcher *prefetcher = region->prefetcher;

	prefetcher->clock++;
	prefetcher->views_at_once =
		max_size(1, min_size(prefetcher->views_held, VIEWS_AT_ONCE_MAX));
	if (device)
		cache_expire(device->cache);
	if (region->mode != GPUTOPO_PREFETCH_OFF) {
		predictor_observe(prefetcher->order, &access);
		if (device)
			predictor_observe(device->cache->predictor, &access);
	}
	region->stats.patterns = region->mode == GPUTOPO_PREFETCH_OFF ?
					 0 :
					 predictor_patterns(ahead_predictor(prefetcher, device));
	region->stats.distance = ahead_distance(region, device);
	if (device && region->sequence_cache == device->cache)
		follow_sequence(region, device, range);
}

/* One access that is predicted. */
struct guess {
	struct gputopo_region *region;
	struct gputopo_device *device;
	struct range range;
	unsigned int flags;
	size_t steps;
};

static int save_for_host(struct chunk *chunk)
{
	AUTO_EVENT struct gputopo_event *obstacle = NULL;

	return chunk_is_being_written(chunk) ? 0 : chunk_save(chunk, &obstacle);
}

static int act_on_chunk(const struct guess *guess, struct image *image, struct chunk *chunk)
{
	const uint64_t round = guess->region->prefetcher->round;
	bool fetches = !range_overwrites(guess->range, guess->flags, chunk) &&
		       (chunk->written_in != round || chunk->next_writer == guess->device);

	if (guess->flags & GPUTOPO_WRITE &&
	    (chunk->written_in != round || chunk->next_writer != guess->device)) {
		/* Two sides will write it first, so it is of use to neither's later accesses. */
		chunk->next_writer = chunk->written_in == round ? (void *)chunk : guess->device;
		chunk->written_in = round;
	}
	if (region_is_managed(guess->region))
		return guess->device && fetches ? managed_prefetch(chunk, guess->device) : 0;
	if (!image)
		return fetches ? save_for_host(chunk) : 0;
	return ahead_prepare(image_replica(image, chunk),
			     (struct claim){ RANK_REQUESTED, guess->steps }, RANK_EXPECTED,
			     EXPECTATION_LIFETIME + guess->steps, fetches, PRIORITY_NORMAL);
}

/* First all are marked, so that a nearer guess cannot evict what a farther one has already. */
static int act(const struct guess *guess, bool only_marks)
{
	struct gputopo_region *region = guess->region;
	struct chunk *end = range_end(region, guess->range);
	struct image *image = NULL;
	int r = guess->device && !region_is_managed(region) ?
			image_get(region, guess->device, &image) :
			0;

	for (struct chunk *chunk = range_first(region, guess->range);
	     chunk < end && (r == 0 || r == -EAGAIN); chunk++) {
		struct replica *replica = image ? image_replica(image, chunk) : NULL;

		if (!only_marks) {
			r = act_on_chunk(guess, image, chunk);
		} else if (replica && replica->state == REPLICA_VALID) {
			eviction_note_next_use(replica, guess->steps);
			r = ahead_prepare(replica, CLAIM_DEMAND, RANK_EXPECTED,
					  EXPECTATION_LIFETIME + guess->steps, false,
					  PRIORITY_NORMAL);
		}
	}
	return r;
}

static size_t gather(const struct prefetcher *prefetcher, const struct gputopo_device *device,
		     bool all_the_way, struct guess *guesses)
{
	const struct predictor *predictor = ahead_predictor(prefetcher, device);
	const size_t at_once = predictor_knows_order(predictor) ? prefetcher->views_at_once : 1;
	const size_t distances[] = { [GPUTOPO_PREFETCH_ADAPTIVE] =
					     adaptive_distance(prefetcher, device),
				     [GPUTOPO_PREFETCH_FIXED] =
					     prefetcher->environment->settings.prefetch_distance };
	const size_t farthest =
		min_size(max_size(distances[1], distances[2]) * at_once, PREFETCH_DISTANCE_MAX);
	struct access access;
	size_t count = 0;

	for (size_t steps = 1; steps <= farthest && predictor_ahead(predictor, steps, &access);
	     steps++) {
		struct gputopo_region *region = access.region;
		size_t distance = region ? distances[region->mode] : 0;

		if (steps <= (distance - (!all_the_way && distance > 1)) * at_once &&
		    access.offset < region->size)
			guesses[count++] = (struct guess){
				region,
				access.device,
				{ access.offset,
				  min_size(access.length, region->size - access.offset) },
				access.flags,
				steps
			};
	}
	return count;
}

void ahead_look(struct prefetcher *prefetcher, struct gputopo_device *device, bool all_the_way)
{
	struct guess guesses[PREFETCH_DISTANCE_MAX];
	size_t count = gather(prefetcher, device, all_the_way, guesses);

	prefetcher->round++;
	for (size_t i = 0; i < count; i++)
		act(&guesses[i], true);
	for (size_t i = 0; i < count; i++) {
		prefetcher_excuse(prefetcher, act(&guesses[i], false));
		if (guesses[i].device)
			link_serve(guesses[i].device->cache);
	}
	if (device)
		link_serve(device->cache);
}
