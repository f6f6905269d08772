/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/cache.h"

#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/histories.h"

/* No prefetch is protected for more accesses than this. */
#define SHORT_PROTECTION (2 * PREFETCH_DISTANCE_MAX)

void cache_init(struct cache *cache, const struct cache_ops *ops, struct region_manager *manager)
{
	cache->ops = ops;
	cache->manager = manager;
	for (size_t i = 0; i < TIERS; i++)
		list_init(&cache->tiers[i]);
	for (size_t i = 0; i < ARRAY_SIZE(cache->expiring); i++)
		list_init(&cache->expiring[i]);
}

void cache_entry_init(struct cache_entry *entry, struct cache *cache, struct chunk *chunk,
		      size_t size)
{
	*entry = (struct cache_entry){ cache, chunk, size, TIERS };
	list_init(&entry->in_tier);
	list_init(&entry->in_expiring);
}

void cache_set_tier(struct cache_entry *entry, enum tier tier)
{
	struct cache *cache = entry->cache;

	cache->expected_bytes -= entry->tier == TIER_EXPECTED ? entry->size : 0;
	cache->expected_bytes += tier == TIER_EXPECTED ? entry->size : 0;
	entry->tier = tier;
	list_remove(&entry->in_expiring);
	list_remove(&entry->in_tier);
	if (tier != TIERS)
		list_append(&cache->tiers[tier], &entry->in_tier);
}

void cache_add(struct cache_entry *entry)
{
	entry->cache->resident_bytes += entry->size;
	entry->used_at = entry->cache->manager->clock;
}

void cache_remove(struct cache_entry *entry)
{
	cache_set_tier(entry, TIERS);
	entry->cache->resident_bytes -= entry->size;
}

void cache_count_extra(struct cache *cache, size_t bytes, bool held)
{
	cache->held_bytes += held ? bytes : -bytes;
	cache->resident_bytes += held ? bytes : -bytes;
}

static struct cache_entry *expiring_entry(struct list *link)
{
	return container_of(link, struct cache_entry, in_expiring);
}

/* Protections of about one length end in about the order that they began, so the walk is short. */
void cache_protect(struct cache_entry *entry, enum tier tier, uint64_t accesses)
{
	struct list *expiring = &entry->cache->expiring[accesses > SHORT_PROTECTION], *before;
	const uint64_t until = entry->cache->manager->clock + accesses;

	if (entry->tier >= TIER_RESIDENT ||
	    (entry->tier == TIER_REQUESTED && tier == TIER_EXPECTED))
		return;
	cache_set_tier(entry, tier);
	entry->protection = protection_for(entry->cache->manager, accesses);
	before = expiring->prev;
	if (before != expiring && expiring_entry(expiring->next)->protection.until >= until)
		before = expiring;
	while (before != expiring && expiring_entry(before)->protection.until > until)
		before = before->prev;
	list_prepend(before, &entry->in_expiring);
}

static void extend(struct cache_entry *entry)
{
	struct protection protection = entry->protection;

	cache_protect(entry, entry->tier, SHORT_PROTECTION);
	protection.until = entry->protection.until;
	entry->protection = protection;
}

void cache_expire(struct cache *cache, void (*unprotect)(struct cache_entry *entry))
{
	for (size_t i = 0; i < ARRAY_SIZE(cache->expiring); i++) {
		list_foreach (link, &cache->expiring[i]) {
			struct cache_entry *entry = expiring_entry(link);

			if (entry->protection.until > cache->manager->clock)
				break;
			if (protection_is_owed(cache->manager, &entry->protection))
				extend(entry);
			else
				unprotect(entry);
		}
	}
}

void cache_note_next_use(struct cache_entry *entry, size_t steps)
{
	if (cache_knows_next_use(entry) && entry->next_use <= steps)
		return;
	entry->next_use = steps;
	entry->next_use_noted_at = entry->cache->manager->clock;
}

/* The best victim is among a tier's oldest or newest, so only this many at each end are tried. */
#define WINDOW 32

/* A search ends after this many entries that the claimant's own queue is still using. */
#define OWN_BUSY_MOST 64

/* This is the state of one claim's search for a victim. */
struct search {
	struct cache *cache;
	struct claim claim;
	uint64_t round;
	struct cache_entry *victim;
	size_t own_busy; /* candidates that wait for the claimant's queue, or for the library's */
	size_t write_backs; /* those of them that are being written back */
	bool is_blocked;
	struct gputopo_event *blocking_event; /* NULL if any of several queues may be first */
};

static struct cache_entry *entry_of(struct list *link)
{
	return container_of(link, struct cache_entry, in_tier);
}

/* Returns the repeating order of the accesses that the cache serves, or NULL if there is none. */
static const struct repeats *loop_of(const struct cache *cache)
{
	const struct predictor *predictor =
		cache->scheduler ? cache->scheduler->predictor : cache->manager->read_ahead_by;

	return predictor && repeats_period(&predictor->repeats) ? &predictor->repeats : NULL;
}

static void note_next_uses(struct cache *cache, const struct repeats *loop)
{
	const size_t period = repeats_period(loop);

	if (cache->next_uses_noted_at == cache->manager->clock)
		return;
	cache->next_uses_noted_at = cache->manager->clock;
	for (size_t steps = 1; steps <= period; steps++) {
		const struct access *access = repeats_ahead(loop, steps);
		const struct chunks chunks = access_chunks(access);

		chunk_foreach (chunk, chunks)
			cache->ops->note_next_use(cache, chunk, access, steps, period);
	}
}

/* An entry that is not in the loop is taken to be as far off as it is old. */
static uint64_t reuse_distance(const struct cache_entry *entry)
{
	return cache_knows_next_use(entry) ? entry->next_use :
					     entry->cache->manager->clock - entry->used_at;
}

static bool may_take(const struct search *search, const struct cache_entry *entry)
{
	if (!search->claim.waits && entry->chunk == search->cache->residency.unfinished)
		return false;
	return entry->passed_over_in != search->round &&
	       (entry->tier == TIER_SPENT || !cache_knows_next_use(entry) ||
		entry->next_use > search->claim.steps);
}

static struct cache_entry *farthest(const struct search *search, struct list *tier)
{
	struct cache_entry *best = NULL;
	uint64_t most = 0;

	for (int backward = 0; backward < 2; backward++) {
		size_t seen = 0;

		for (struct list *link = backward ? tier->prev : tier->next;
		     link != tier && seen < WINDOW; link = backward ? link->prev : link->next) {
			struct cache_entry *entry = entry_of(link);
			const uint64_t distance = reuse_distance(entry);

			if (entry->busy_elsewhere_in == search->round)
				continue;
			most = distance > most ? distance : most;
			if (!may_take(search, entry))
				continue;
			seen++;
			best = !best || distance > reuse_distance(best) ? entry : best;
		}
	}
	if (best && cache_knows_next_use(best) && most - best->next_use > search->cache->ops->slack)
		return NULL;
	return best;
}

static bool is_on(const struct gputopo_event *event, const struct gputopo_device *device,
		  uint64_t queue)
{
	return event && event->device == device && event->queue == queue;
}

static bool is_write_back(const struct gputopo_event *event)
{
	const struct scheduler *scheduler =
		event && event->device ? scheduler_of(event->device) : NULL;

	return event_is_io_task(event) ||
	       (scheduler && scheduler->saves && event->queue == scheduler->saves->serial);
}

/* The library's own copies end soon, unlike the application's work. */
static bool is_librarys(const struct gputopo_event *event)
{
	const struct scheduler *scheduler =
		event && event->device ? scheduler_of(event->device) : NULL;

	return is_write_back(event) || (scheduler && scheduler->predictor &&
					(event->queue == scheduler->prefetches->serial ||
					 event->queue == scheduler->demands->serial));
}

/* An I/O task is the best event to wait for, since it has the disk's failure. */
static void note_blocking(struct search *search, struct gputopo_event *event)
{
	struct gputopo_event *kept = search->blocking_event;
	const bool is_first_task = event_is_io_task(event) && !event_is_io_task(kept);

	if (!is_first_task &&
	    (is_librarys(kept) || (event && is_on(kept, event->device, event->queue))))
		return;
	event_drop(&search->blocking_event);
	if (!search->is_blocked || is_librarys(event))
		search->blocking_event = event_ref(event);
	search->is_blocked = true;
}

static bool writes_back_enough(const struct search *search)
{
	return search->write_backs >= search->cache->ops->write_backs_at_once;
}

/*
 * Only one write-back is waited for, so the others must keep their failures from later calls. Nor
 * may another file's failure keep an urgent region's writes from its own file.
 */
static bool is_prefetch(const struct search *search, const struct cache_entry *entry)
{
	const struct claim *claim = &search->claim;

	return !claim->waits || event_is_io_task(search->blocking_event) ||
	       (claim->urgent && entry->chunk->region != claim->urgent);
}

/* Returns 0 if the entry is the victim, and -EAGAIN if it is passed over. */
static int try_candidate(struct search *search, struct cache_entry *entry)
{
	const struct cache *cache = search->cache;
	AUTO_EVENT struct gputopo_event *event = NULL;
	int r;

	if (writes_back_enough(search) && cache->ops->is_dirty(entry)) {
		entry->passed_over_in = search->round;
		search->own_busy++;
		return -EAGAIN;
	}
	r = cache->ops->prepare_eviction(entry, is_prefetch(search, entry), &event);
	search->victim = entry;
	if (r != -EAGAIN && r != -ENOSPC)
		return r;
	entry->passed_over_in = search->round;
	/* The entry's bytes have nowhere to go. */
	if (r == -ENOSPC) {
		entry->busy_elsewhere_in = search->round;
		return -EAGAIN;
	}
	search->write_backs += is_write_back(event) && !entry->chunk->disk_has_failed;
	if (is_librarys(event) ||
	    (cache->scheduler && is_on(event, cache->scheduler->device, search->claim.queue)))
		search->own_busy++;
	else
		entry->busy_elsewhere_in = search->round;
	note_blocking(search, event);
	return r;
}

static int choose_farthest(struct search *search, struct list *tier, const struct repeats *loop)
{
	struct cache_entry *entry;
	int r = -EAGAIN;

	if (!list_empty(tier))
		note_next_uses(search->cache, loop);
	while (r == -EAGAIN && !writes_back_enough(search) && (entry = farthest(search, tier)))
		r = try_candidate(search, entry);
	return r;
}

/* Of the entries not yet used, the last to be asked for is likely to be needed last. */
static int choose_in_order(struct search *search, struct list *tier, bool newest_first)
{
	int r = -EAGAIN;

	for (struct list *link = newest_first ? tier->prev : tier->next, *next;
	     link != tier && r == -EAGAIN && search->own_busy < OWN_BUSY_MOST; link = next) {
		struct cache_entry *entry = entry_of(link);

		next = newest_first ? link->prev : link->next;
		if (!may_take(search, entry))
			continue;
		r = try_candidate(search, entry);
		/* The entry is in use now, so the next claims need not look at it first. */
		if (!newest_first && entry->busy_elsewhere_in == search->round) {
			list_remove(link);
			list_append(tier, link);
		}
	}
	return r;
}

int cache_choose_victim(struct cache *cache, struct claim claim, struct cache_entry **victim,
			struct gputopo_event **blocking_event)
{
	const struct repeats *loop = loop_of(cache);
	struct search search = { cache, claim };
	int r = -EAGAIN;

	/*
	 * A device's prefetches share the round of their look ahead, since asking the driver is
	 * slow.
	 */
	cache->rounds += claim.waits || !cache->scheduler;
	search.round = cache->rounds + cache->manager->round;
	if (!claim.waits && cache->scheduler)
		search.claim.queue = cache->scheduler->last_queue;
	for (enum tier tier = TIER_SPENT; tier < claim.displaces_below && r == -EAGAIN; tier++) {
		struct list *list = &cache->tiers[tier];

		if (tier == TIER_RESIDENT && search.is_blocked)
			break;
		r = loop && (tier == TIER_IDLE || tier == TIER_READ_MOSTLY) ?
			    choose_farthest(&search, list, loop) :
			    choose_in_order(&search, list, tier >= TIER_REQUESTED);
		/*
		 * What the claimant would wait for anyway is a better victim than the next tier's.
		 */
		if (search.own_busy || (!claim.waits && !list_empty(list)))
			break;
	}
	*victim = search.victim;
	if (r == -EAGAIN)
		*blocking_event = steal(&search.blocking_event);
	event_drop(&search.blocking_event);
	return r == -EAGAIN && !search.is_blocked ? -ENOSPC : r;
}
