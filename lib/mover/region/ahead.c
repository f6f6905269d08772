/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/ahead.h"

#include "lib/base/thread.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/histories.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/exit.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/managed.h"

/* A prefetch is kept for this many accesses, so that as many streams can be swept side by side. */
#define EXPECTATION_LIFETIME 16
#define VIEWS_AT_ONCE_MAX 8
/* Past resident chunks, only the room in the window limits how far a known order is followed. */
#define RESIDENT_DISTANCE (PREFETCH_DISTANCE_MAX / VIEWS_AT_ONCE_MAX)

/* A device that is alone has a predictor that remembers all that the shared one would. */
static bool is_alone(const struct region_manager *manager, const struct gputopo_device *device)
{
	return device && device == manager->last_side &&
	       manager->accesses_by_last_side > REPEATS_HISTORY;
}

const struct predictor *ahead_predictor(const struct region_manager *manager,
					const struct gputopo_device *device)
{
	const struct predictor *own = histories_predictor(manager);

	if (own)
		return own;
	if (!device || !scheduler_of(device)->predictor ||
	    (!is_alone(manager, device) && predictor_knows_order(manager->order)))
		return manager->order;
	return scheduler_of(device)->predictor;
}

static size_t adaptive_distance(const struct region_manager *manager,
				const struct gputopo_device *device)
{
	return distance_choose(device ? &scheduler_of(device)->distance : &(struct distance){ 0 },
			       &manager->environment->settings);
}

static bool keeps_resident(const struct gputopo_region *region, const struct gputopo_device *device)
{
	const struct cache *cache = device && scheduler_of(device)->keeps_resident ?
					    replicas_find_cache(region->group, device) :
					    NULL;

	return cache && cache->residency.is_on && region->mode == GPUTOPO_PREFETCH_MODE_ADAPTIVE;
}

size_t ahead_distance(const struct gputopo_region *region, const struct gputopo_device *device)
{
	if (keeps_resident(region, device))
		return RESIDENT_DISTANCE;
	if (region->mode == GPUTOPO_PREFETCH_MODE_ADAPTIVE)
		return adaptive_distance(region->manager, device);
	return region->mode == GPUTOPO_PREFETCH_MODE_FIXED ?
		       region->manager->environment->settings.prefetch_distance :
		       0;
}

static bool has_room_to_expect(const struct replica *replica)
{
	return replica->entry.tier == TIER_EXPECTED || replica->is_chosen ||
	       cache_has_room_to_expect(replica->entry.cache, replica_size(replica));
}

/* Prefetches that lie further ahead give up their share to a nearer one. */
static bool make_room_to_expect(const struct replica *replica, size_t steps)
{
	const struct list *expected = &replica->entry.cache->tiers[TIER_EXPECTED];

	for (struct list *entry = expected->prev;
	     steps && entry != expected && !has_room_to_expect(replica);) {
		struct cache_entry *other = container_of(entry, struct cache_entry, in_tier);

		entry = entry->prev;
		if (cache_knows_next_use(other) && other->next_use > steps)
			replica_unprotect(other);
	}
	return has_room_to_expect(replica);
}

/*
 * Where a loop turns back, what it has just used is expected again, and may fill the cache. This
 * ends the protection of the one such replica that is needed last, if that is after these steps.
 */
static bool unprotect_farthest(struct cache *cache, size_t steps)
{
	struct cache_entry *farthest = NULL;

	list_foreach (link, &cache->tiers[TIER_EXPECTED]) {
		struct cache_entry *entry = container_of(link, struct cache_entry, in_tier);

		if (replica_of(entry)->state == REPLICA_VALID &&
		    !replica_of(entry)->is_prefetched && cache_knows_next_use(entry) &&
		    entry->next_use > (farthest ? farthest->next_use : steps))
			farthest = entry;
	}
	if (farthest)
		replica_unprotect(farthest);
	return farthest;
}

static int look_again(void *data)
{
	struct scheduler *scheduler = data;
	struct region_manager *manager = scheduler->manager;
	MANAGER_LOCKED(manager);
	bool has_passed;

	if (!background_enter())
		return 0;
	has_passed = manager->is_stopping || event_poll(scheduler->retry_after) != 0;
	if (has_passed)
		event_drop(&scheduler->retry_after);
	/* A view that is being acquired needs that victim first, and its release looks ahead. */
	if (has_passed && !manager->views_held && !manager->is_stopping && !exit_is_saving()) {
		manager->acting_for = scheduler->retry_for;
		ahead_look(manager, scheduler->device, true);
		manager->acting_for = 0;
	}
	background_leave();
	return has_passed ? 0 : TASK_NOT_READY;
}

/*
 * A host that runs ahead of its device finds every victim still in use. Without a second look the
 * link would stand idle whenever that host stops acquiring, as between two steps of a loop.
 */
static void look_again_after(struct scheduler *scheduler, struct gputopo_event *event)
{
	struct region_manager *manager = scheduler->manager;
	int r = 0;

	if (!event || !manager->acting_for || scheduler->retry_after || manager->is_stopping)
		return;
	if (!scheduler->retrier)
		r = task_queue_new(manager->environment->workers, &scheduler->retrier);
	if (r == 0)
		r = task_queue_add(scheduler->retrier, look_again, scheduler, NULL);
	manager_log_failed_prefetch(manager, r);
	scheduler->retry_after = r == 0 ? event_ref(event) : NULL;
	scheduler->retry_for = manager->acting_for;
}

int ahead_prepare(struct replica *replica, struct claim claim, enum tier tier, uint64_t accesses,
		  bool fetches, enum priority priority)
{
	AUTO_EVENT struct gputopo_event *blocking_event = NULL;
	int r = fetches && !claim.is_for_writing ?
			replica_pack_source(replica, claim.steps + !claim.steps, &blocking_event) :
			0;

	/* A prefetch is made again at the next access, but a request is made only once. */
	if (r == -EAGAIN && !claim.steps)
		fetch_later(replica->packed, priority);
	if (r < 0)
		return r;
	replica = fetches ? replica_to_read(replica) : replica;
	if (replica->views)
		return 0;
	if (tier == TIER_EXPECTED && !make_room_to_expect(replica, claim.steps))
		return -ENOSPC;
	do
		r = replica_give_memory(replica, claim, &blocking_event);
	while (r == -ENOSPC && claim.steps &&
	       unprotect_farthest(replica->entry.cache, claim.steps));
	if (r == -EAGAIN)
		look_again_after(replica->scheduler, blocking_event);
	if (r < 0)
		return r;
	cache_protect(&replica->entry, tier, accesses);
	if (fetches && replica->state == REPLICA_STALE)
		fetch_later(replica, priority);
	return 0;
}

static void follow_sequence(const struct access *access)
{
	struct gputopo_region *region = access->region;
	const struct chunks used = access_chunks(access), sequence = region->sequence;
	size_t count = divide_up(region->is_tiled ? chunks_size(used) : access->length,
				 region->chunk_size) *
		       region->manager->environment->settings.prefetch_max_distance;
	struct device_mapping *mapping = NULL;
	int r = 0;

	if (used.last >= sequence.last) {
		region->sequence_scheduler = NULL;
		return;
	}
	if (!region_is_managed(region))
		r = mapping_get(region, access->device, &mapping);
	region->manager->round++;
	for (struct chunk *chunk = used.last < sequence.first ? sequence.first : used.last + 1;
	     r == 0 && count && chunk <= sequence.last; chunk++) {
		if (!chunks_have(sequence, chunk))
			continue;
		count--;
		r = !mapping ? managed_prefetch(chunk, access->device) :
			       ahead_prepare(mapping_replica(mapping, chunk),
					     (struct claim){ TIER_REQUESTED }, TIER_REQUESTED,
					     EXPECTATION_LIFETIME,
					     chunk->hint != GPUTOPO_HINT_WRITE_MOSTLY,
					     PRIORITY_NORMAL);
	}
	manager_log_failed_prefetch(region->manager, r);
}

void ahead_observe(const struct access *access)
{
	struct gputopo_region *region = access->region;
	struct gputopo_device *device = access->device;
	struct region_manager *manager = region->manager;
	struct cache *cache = replicas_find_cache(region->group, device);

	manager->clock++;
	manager->views_at_once =
		keeps_resident(region, device) ?
			VIEWS_AT_ONCE_MAX :
			max_size(1, min_size(manager->views_held, VIEWS_AT_ONCE_MAX));
	if (cache)
		cache_expire(cache, replica_unprotect);
	if (region->mode != GPUTOPO_PREFETCH_MODE_OFF) {
		manager->accesses_by_last_side =
			device == manager->last_side ? manager->accesses_by_last_side + 1 : 1;
		manager->last_side = device;
		if (!is_alone(manager, device))
			predictor_observe(manager->order, access);
		if (device)
			predictor_observe(scheduler_of(device)->predictor, access);
		histories_observe(manager, access);
	}
	region->stats.patterns = region->mode == GPUTOPO_PREFETCH_MODE_OFF ?
					 0 :
					 predictor_patterns(ahead_predictor(manager, device));
	region->stats.distance = ahead_distance(region, device);
	if (device && region->sequence_scheduler == scheduler_of(device))
		follow_sequence(access);
}

/* This is one predicted access. */
struct prefetch {
	struct gputopo_region *region;
	struct gputopo_device *device;
	struct access access;
	struct chunks chunks;
	size_t steps;
	bool is_last_step; /* of its distance, and not the first */
};

static int save_for_host(struct chunk *chunk)
{
	AUTO_EVENT struct gputopo_event *blocking_event = NULL;

	return chunk_is_being_written(chunk) ? 0 : chunk_save(chunk, true, &blocking_event);
}

static int act_on_chunk(const struct prefetch *prefetch, struct device_mapping *mapping,
			struct chunk *chunk)
{
	const uint64_t round = prefetch->region->manager->round;
	bool fetches = !access_overwrites(&prefetch->access, chunk) &&
		       (chunk->written_in != round || chunk->next_writer == prefetch->device);

	if (prefetch->access.flags & GPUTOPO_WRITE &&
	    (chunk->written_in != round || chunk->next_writer != prefetch->device)) {
		/* Two sides will write the chunk first, so neither's later accesses can use it. */
		chunk->next_writer = chunk->written_in == round ? (void *)chunk : prefetch->device;
		chunk->written_in = round;
	}
	if (region_is_managed(prefetch->region))
		return prefetch->device && fetches ? managed_prefetch(chunk, prefetch->device) : 0;
	if (!mapping)
		return fetches ? save_for_host(chunk) : 0;
	return ahead_prepare(
		mapping_replica(mapping, chunk),
		(struct claim){ TIER_REQUESTED, prefetch->steps,
				.is_for_writing = prefetch->access.flags & GPUTOPO_WRITE },
		TIER_EXPECTED, EXPECTATION_LIFETIME + prefetch->steps, fetches, PRIORITY_NORMAL);
}

static int find_mapping(const struct prefetch *prefetch, struct device_mapping **mapping)
{
	*mapping = NULL;
	return prefetch->device && !region_is_managed(prefetch->region) ?
		       mapping_get(prefetch->region, prefetch->device, mapping) :
		       0;
}

/* Protects what is in place, so that a nearer prefetch cannot evict it. Returns whether all was. */
static bool mark(const struct prefetch *prefetch)
{
	struct device_mapping *mapping;
	bool is_all = true;

	if (find_mapping(prefetch, &mapping) < 0 || !mapping)
		return false;
	chunk_foreach (chunk, prefetch->chunks) {
		struct replica *replica = replica_to_read(mapping_replica(mapping, chunk));

		is_all &= replica->state == REPLICA_VALID && !replica->views;
		if (replica->state != REPLICA_VALID)
			continue;
		cache_note_next_use(&replica->entry, prefetch->steps);
		if (has_room_to_expect(replica))
			cache_protect(&replica->entry, TIER_EXPECTED,
				      EXPECTATION_LIFETIME + prefetch->steps);
	}
	return is_all;
}

/* Making room takes time, so the link is kept busy meanwhile. */
static int act(const struct prefetch *prefetch)
{
	struct device_mapping *mapping;
	int r = find_mapping(prefetch, &mapping);

	chunk_foreach (chunk, prefetch->chunks) {
		if (r < 0 && r != -EAGAIN)
			break;
		r = act_on_chunk(prefetch, mapping, chunk);
		if (mapping && r == 0)
			fetch_start_waiting(mapping->scheduler);
	}
	return r;
}

/*
 * Returns a thread's share of the room for prefetches, so that a quick one leaves some to others.
 */
static size_t threads_share(const struct gputopo_region *region,
			    const struct gputopo_device *device)
{
	const size_t threads = region->manager->active_threads;
	const struct cache *cache = threads > 1 ? replicas_find_cache(region->group, device) : NULL;

	return cache ? cache->budget / 2 / threads : SIZE_MAX;
}

/* Returns the longest distance that any region may have on the device. */
static size_t longest_distance(const struct region_manager *manager,
			       const struct gputopo_device *device)
{
	return max_size(max_size(adaptive_distance(manager, device),
				 manager->environment->settings.prefetch_distance),
			device && scheduler_of(device)->keeps_resident ? RESIDENT_DISTANCE : 0);
}

static size_t gather(const struct region_manager *manager, const struct predictor *predictor,
		     const struct gputopo_device *device, struct prefetch *prefetches)
{
	const size_t at_once = predictor_knows_order(predictor) ? manager->views_at_once : 1;
	const size_t period = repeats_period(&predictor->repeats);
	const size_t farthest =
		min_size(longest_distance(manager, device) * at_once, PREFETCH_DISTANCE_MAX);
	struct access access;
	size_t count = 0, bytes = 0;

	for (size_t steps = 1; steps <= farthest && predictor_ahead(predictor, steps, &access);
	     steps++) {
		struct gputopo_region *region = access.region;
		const size_t distance = region ? ahead_distance(region, device) * at_once : 0;
		const struct chunks chunks = access_chunks(&access);
		size_t share;

		if (steps > distance || !chunks.first)
			continue;
		/*
		 * Looking further round the loop would keep what has just been used in the window.
		 */
		if (period && steps > max_size(period / 2, 1) && keeps_resident(region, device))
			continue;
		share = threads_share(region, device);
		bytes += share < SIZE_MAX ? chunks_size(chunks) : 0;
		if (count && bytes > share)
			break;
		prefetches[count++] =
			(struct prefetch){ region, access.device,
					   access, chunks,
					   steps,  steps > at_once && steps + at_once > distance };
	}
	return count;
}

void ahead_look(struct region_manager *manager, struct gputopo_device *device, bool all_the_way)
{
	const struct predictor *predictor = ahead_predictor(manager, device);
	struct prefetch prefetches[PREFETCH_DISTANCE_MAX];
	size_t count = manager->content_at == manager->clock && manager->content_with == predictor ?
			       0 :
			       gather(manager, predictor, device, prefetches);
	bool is_all_in_place = true;

	if (manager->regions_in_files)
		read_ahead(manager, predictor);
	manager->round++;
	for (size_t i = 0; i < count; i++)
		is_all_in_place &= mark(&prefetches[i]);
	if (is_all_in_place && count) {
		manager->content_at = manager->clock;
		manager->content_with = predictor;
	}
	for (size_t i = 0; i < count && !is_all_in_place; i++)
		if (all_the_way || !prefetches[i].is_last_step)
			manager_log_failed_prefetch(manager, act(&prefetches[i]));
	if (device)
		fetch_start_waiting(scheduler_of(device));
}

void manager_review(struct region_manager *manager)
{
	MANAGER_LOCKED(manager);

	if (!manager->order)
		return;
	manager->hits = 0;
	predictor_reconsider(manager->order);
	histories_reconsider(manager);
	device_foreach (device, manager->environment) {
		if (!scheduler_of(device)->predictor)
			continue;
		predictor_reconsider(scheduler_of(device)->predictor);
		ahead_look(manager, device, true);
	}
}
