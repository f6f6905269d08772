/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/eviction.h"

#include "lib/mover/region/chunk.h"

/*
 * On a loop the best victim has only just been released, so its kernel is still running. One that
 * is this many accesses worse will do instead; any further would turn the order back into LRU.
 */
#define SLACK 2

static struct replica *replica_of(struct list *link)
{
	return list_entry(link, struct replica, link);
}

void eviction_note_next_use(struct replica *replica, size_t steps)
{
	uint64_t clock = replica->cache->prefetcher->clock;

	if (replica->marked_at != clock || steps < replica->next_use)
		replica->next_use = steps;
	replica->marked_at = clock;
}

static void mark_next_uses(struct cache *cache, size_t period)
{
	if (cache->marked_at == cache->prefetcher->clock)
		return;
	cache->marked_at = cache->prefetcher->clock;
	for (size_t steps = 1; steps <= period; steps++) {
		const struct access *access = repeats_ahead(&cache->predictor->repeats, steps);
		const struct gputopo_region *region = access->region;
		const struct range range = { access->offset, access->length };

		for (struct image *image = region ? region->images : NULL; image;
		     image = image->next)
			for (struct chunk *chunk = range_first(region, range);
			     image->cache == cache && chunk < range_end(region, range); chunk++)
				eviction_note_next_use(image_replica(image, chunk), steps);
	}
}

static bool has_next_use(const struct replica *replica)
{
	return replica->marked_at == replica->cache->prefetcher->clock;
}

bool eviction_is_used_after(const struct replica *replica, size_t steps)
{
	return has_next_use(replica) && replica->next_use > steps;
}

/* What is not in the loop is taken to be as far off as it is old. */
static uint64_t remoteness(const struct replica *replica)
{
	return has_next_use(replica) ? replica->next_use :
				       replica->cache->prefetcher->clock - replica->used_at;
}

static bool may_take(const struct replica *replica, struct claim claim)
{
	return replica->passed_over_in != replica->cache->prefetcher->round &&
	       (replica->rank == RANK_SPENT || !has_next_use(replica) ||
		replica->next_use > claim.steps);
}

static struct replica *farthest(const struct list *rank, struct claim claim)
{
	struct replica *best = NULL;
	uint64_t most = 0;

	list_foreach (link, rank) {
		struct replica *replica = replica_of(link);

		most = remoteness(replica) > most ? remoteness(replica) : most;
		if (may_take(replica, claim) && (!best || remoteness(replica) > remoteness(best)))
			best = replica;
	}
	return best && (!has_next_use(best) || remoteness(best) + SLACK >= most) ? best : NULL;
}

/* Of those not yet used, the last to be asked for is likely to be needed last. */
static struct replica *in_order(const struct list *rank, bool newest_first, struct claim claim)
{
	for (struct list *link = newest_first ? rank->prev : rank->next; link != rank;
	     link = newest_first ? link->prev : link->next)
		if (may_take(replica_of(link), claim))
			return replica_of(link);
	return NULL;
}

static int make_ready(struct replica *replica, struct gputopo_event **obstacle)
{
	int r = replica_is_dirty(replica) ? chunk_save(replica->chunk, obstacle) : 0;

	return r < 0 ? r : replica_at_rest(replica, obstacle);
}

static int choose_in_rank(struct cache *cache, enum rank rank, struct claim claim,
			  struct replica **victim, struct gputopo_event **obstacle)
{
	size_t period = rank == RANK_IDLE || rank == RANK_KEPT ?
				repeats_period(&cache->predictor->repeats) :
				0;
	const struct list *list = &cache->ranks[rank];
	int r = -ENOSPC;

	if (period && !list_empty(list))
		mark_next_uses(cache, period);
	while ((*victim = period ? farthest(list, claim) :
				   in_order(list, rank >= RANK_REQUESTED, claim))) {
		bool was_dirty = replica_is_dirty(*victim);

		event_drop(obstacle);
		r = make_ready(*victim, obstacle);
		if (r != -EAGAIN)
			return r;
		(*victim)->passed_over_in = cache->prefetcher->round;
		/* One write-back is enough for one claim. */
		if (!period || (was_dirty && !replica_is_dirty(*victim)))
			break;
	}
	return r;
}

int eviction_choose(struct cache *cache, struct claim claim, struct replica **victim,
		    struct gputopo_event **obstacle)
{
	cache->prefetcher->round += claim.waits;
	for (enum rank rank = RANK_SPENT; rank < claim.outranks; rank++) {
		int r = choose_in_rank(cache, rank, claim, victim, obstacle);

		/* What is only busy for now is still a better victim than any of the next rank. */
		if (r != -ENOSPC || (!claim.waits && !list_empty(&cache->ranks[rank])))
			return r;
	}
	return -ENOSPC;
}
