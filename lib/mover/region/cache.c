/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/cache.h"

#include "lib/base/error.h"
#include "lib/mover/region/backing.h"
#include "lib/mover/region/chunk.h"

int cache_new(struct prefetcher *prefetcher, struct gputopo_device *device, struct cache **cache)
{
	struct cache *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->prefetcher = prefetcher;
	made->device = device;
	made->budget = device->environment->settings.region_budget;
	for (size_t i = 0; i < RANKS; i++)
		list_init(&made->ranks[i]);
	for (size_t i = 0; i < PRIORITIES; i++)
		list_init(&made->wishes[i]);
	*cache = made;
	return 0;
}

void cache_free(struct cache *cache)
{
	if (!cache)
		return;
	queue_free(cache->demands);
	queue_free(cache->guesses);
	queue_free(cache->saves);
	for (size_t i = 0; i < cache->flight_count; i++)
		event_drop(&cache->flights[i].arrival);
	stopwatch_clear(&cache->copy_time);
	stopwatch_clear(&cache->compute_time);
	free(cache->predictor);
	free(cache);
}

int cache_start(struct cache *cache)
{
	struct gputopo_queue **queues[] = { &cache->demands, &cache->guesses, &cache->saves };
	struct gputopo_device *device = cache->device;
	size_t free_bytes;
	int r;

	if (cache->predictor)
		return 0;
	r = BACKEND(device, space_granule, &cache->granule);
	for (size_t i = 0; i < ARRAY_SIZE(queues) && r == 0; i++)
		r = *queues[i] ? 0 : queue_new(device, queues[i]);
	/* Half, so that the process's other libraries can live. */
	if (r == 0 && !cache->budget && (r = device_free_memory(device, &free_bytes)) == 0)
		cache->budget = max_size(free_bytes / 2 / device_sharers(device), cache->granule);
	if (r < 0)
		return r;
	cache->predictor = calloc(1, sizeof(*cache->predictor));
	if (!cache->predictor)
		return error_no_memory();
	predictor_reconsider(cache->predictor);
	return 0;
}

static void set_rank(struct replica *replica, enum rank rank)
{
	struct cache *cache = replica->cache;

	cache->expected_bytes -= replica->rank == RANK_EXPECTED ? replica->span.size : 0;
	cache->expected_bytes += rank == RANK_EXPECTED ? replica->span.size : 0;
	replica->rank = rank;
	list_remove(&replica->link);
	if (rank != RANKS)
		list_append(&cache->ranks[rank], &replica->link);
}

static void rank_as_unprotected(struct replica *replica, bool was_used)
{
	unsigned int hint = replica->chunk->hint;

	list_remove(&replica->wish);
	if (replica->state == REPLICA_ABSENT)
		return;
	if (replica->state == REPLICA_STALE || (was_used && hint == GPUTOPO_HINT_READ_ONCE))
		set_rank(replica, RANK_SPENT);
	else
		set_rank(replica, hint == GPUTOPO_HINT_READ_MOSTLY ? RANK_KEPT : RANK_IDLE);
}

void cache_hold(struct replica *replica)
{
	if (replica->views++ == 0)
		replica->cache->held_bytes += replica->span.size;
	list_remove(&replica->wish);
	set_rank(replica, RANKS);
}

void cache_touch(struct replica *replica)
{
	replica->used_at = replica->cache->prefetcher->clock;
	if (!replica->views)
		rank_as_unprotected(replica, true);
}

void cache_let_go(struct replica *replica)
{
	if (--replica->views == 0)
		replica->cache->held_bytes -= replica->span.size;
	cache_touch(replica);
}

void cache_count_extra(struct cache *cache, size_t bytes, bool held)
{
	cache->held_bytes += held ? bytes : -bytes;
	cache->resident_bytes += held ? bytes : -bytes;
}

void cache_protect(struct replica *replica, enum rank rank, uint64_t accesses)
{
	if (replica->views || (replica->rank == RANK_REQUESTED && rank == RANK_EXPECTED))
		return;
	set_rank(replica, rank);
	replica->protected_until = replica->cache->prefetcher->clock + accesses;
}

void cache_unprotect(struct replica *replica)
{
	rank_as_unprotected(replica, false);
}

void cache_expire(struct cache *cache)
{
	for (enum rank rank = RANK_REQUESTED; rank < RANKS; rank++) {
		list_foreach (link, &cache->ranks[rank]) {
			struct replica *replica = list_entry(link, struct replica, link);

			if (replica->protected_until > cache->prefetcher->clock)
				break;
			cache_unprotect(replica);
		}
	}
}

void cache_invalidate_others(struct chunk *chunk, struct replica *writer)
{
	replica_foreach (replica, chunk) {
		if (replica == writer || replica->state != REPLICA_VALID)
			continue;
		replica_write_off(replica);
		replica->state = REPLICA_STALE;
		cache_unprotect(replica);
	}
	if (writer)
		writer->state = REPLICA_VALID;
	chunk->host_is_stale = writer;
}

static void forget(struct replica *replica)
{
	replica_write_off(replica);
	set_rank(replica, RANKS);
	list_remove(&replica->wish);
	replica->cache->resident_bytes -= replica->span.size;
	replica->state = REPLICA_ABSENT;
	event_drop(&replica->arrival);
	fences_clear(&replica->reads);
	fences_clear(&replica->writes);
}

void cache_discard(struct replica *replica)
{
	struct gputopo_device *device = replica->cache->device;

	if (replica->state == REPLICA_ABSENT)
		return;
	device_report(device, BACKEND(device, span_decommit, &replica->span));
	forget(replica);
}

static void count_as_resident(struct replica *replica)
{
	replica->state = REPLICA_STALE;
	replica->used_at = replica->cache->prefetcher->clock;
	replica->cache->resident_bytes += replica->span.size;
	if (!replica->views)
		set_rank(replica, RANK_SPENT);
}

/* Hands the victim's memory straight to the heir, which may be NULL, where that will do. */
static int evict(struct replica *victim, struct replica *heir)
{
	struct gputopo_device *device = victim->cache->device;
	bool moves = heir && heir->span.size == victim->span.size && device->backend->span_move;
	int r = moves ? BACKEND(device, span_move, &victim->span, &heir->span) :
			BACKEND(device, span_decommit, &victim->span);

	if (r < 0)
		return r;
	COUNT(victim, evictions, victim->state == REPLICA_VALID);
	forget(victim);
	if (moves)
		count_as_resident(heir);
	return 0;
}

/* The device may run out before the budget does; either way the remedy is to evict. */
int cache_give_memory(struct replica *replica, struct claim claim, struct gputopo_event **obstacle)
{
	struct cache *cache = replica->cache;
	int r = replica->state == REPLICA_ABSENT ? backing_settle(replica->chunk, cache->device) :
						   0;

	while (r == 0 && replica->state == REPLICA_ABSENT) {
		struct replica *victim;
		int lack = range_fits(cache->resident_bytes, replica->span.size, cache->budget) ?
				   BACKEND(cache->device, span_commit, &replica->span) :
				   -ENOSPC;

		if (lack == 0)
			count_as_resident(replica);
		if (lack != -ENOSPC && lack != -ENOMEM)
			return lack;
		r = eviction_choose(cache, claim, &victim, obstacle);
		r = r == 0 ? evict(victim, replica) : r == -ENOSPC ? lack : r;
	}
	return r;
}

int cache_shrink(struct cache *cache, size_t bytes, struct gputopo_event **obstacle)
{
	int r = 0;

	while (r == 0 && cache->resident_bytes > bytes) {
		struct replica *victim;

		r = eviction_choose(cache, CLAIM_DEMAND, &victim, obstacle);
		if (r == 0)
			r = evict(victim, NULL);
	}
	return r;
}
