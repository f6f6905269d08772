/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/replicas.h"

#include "lib/mover/chunk/cache.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/scheduler.h"

static void note_next_use(struct cache *cache, struct chunk *chunk, const struct access *access,
			  size_t steps, size_t period)
{
	struct replica *replica = chunk_replica(chunk, cache->scheduler->device);

	form_foreach (form, replica)
		cache_note_next_use(&form->entry, steps);
}

static bool is_dirty(struct cache_entry *entry)
{
	return replica_is_dirty(replica_of(entry));
}

static int prepare_eviction(struct cache_entry *entry, bool is_prefetch,
			    struct gputopo_event **blocking_event)
{
	int r = is_dirty(entry) ? chunk_save(entry->chunk, is_prefetch, blocking_event) : 0;

	return r < 0 ? r : replica_at_rest(replica_of(entry), blocking_event);
}

/*
 * On a loop the best victim has only just been released, so its kernel is still running. One that
 * is two accesses worse will do instead; any further would turn the order back into LRU.
 */
static const struct cache_ops device_ops = { .write_backs_at_once = 1,
					     .slack = 2,
					     .note_next_use = note_next_use,
					     .is_dirty = is_dirty,
					     .prepare_eviction = prepare_eviction };

struct cache *replicas_find_cache(const struct gputopo_group *group,
				  const struct gputopo_device *device)
{
	struct cache *cache = group->caches;

	while (cache && cache->scheduler->device != device)
		cache = cache->next;
	return cache;
}

/* The default is half of what is free, so that the process's other libraries have room. */
static int default_budget(struct gputopo_device *device, size_t *budget)
{
	size_t free_bytes;
	int r;

	*budget = device->environment->settings.region_budget;
	if (*budget)
		return 0;
	r = device_free_memory(device, &free_bytes);
	if (r < 0)
		return r;
	free_bytes += pool_excess(pools_of(device)->on_device);
	*budget = max_size(free_bytes / 2 / device_sharers(device), scheduler_of(device)->granule);
	return 0;
}

int replicas_get_cache(struct gputopo_group *group, struct gputopo_device *device,
		       struct cache **cache)
{
	size_t budget;
	int r;

	*cache = replicas_find_cache(group, device);
	if (*cache)
		return 0;
	r = scheduler_start(scheduler_of(device));
	if (r == 0)
		r = default_budget(device, &budget);
	if (r != 0)
		return r;
	*cache = malloc(sizeof(**cache));
	if (!*cache)
		return error_no_memory();
	**cache = (struct cache){ .scheduler = scheduler_of(device),
				  .next = group->caches,
				  .budget = budget };
	cache_init(*cache, &device_ops, group->manager);
	group->caches = *cache;
	return 0;
}

/* What streams past resident chunks is read once, so the oldest goes first, whose work is done. */
static enum tier unprotected_tier(const struct replica *replica, bool was_used)
{
	const unsigned int hint = replica->chunk->hint;
	const bool is_read_once =
		hint == GPUTOPO_HINT_READ_ONCE || replica->entry.cache->residency.is_on;
	const bool is_duplicate = replica->packed && replica->packed->state == REPLICA_VALID;

	if (replica->is_chosen)
		return TIER_RESIDENT;
	if (replica->state == REPLICA_STALE || (was_used && (is_read_once || is_duplicate)))
		return TIER_SPENT;
	return hint == GPUTOPO_HINT_READ_MOSTLY ? TIER_READ_MOSTLY : TIER_IDLE;
}

static void put_in_unprotected_tier(struct replica *replica, bool was_used)
{
	list_remove(&replica->waiting_entry);
	if (replica->state != REPLICA_ABSENT && !replica->views)
		cache_set_tier(&replica->entry, unprotected_tier(replica, was_used));
}

void replica_hold(struct replica *replica)
{
	if (replica->views++ == 0)
		replica->entry.cache->held_bytes += replica->entry.size;
	list_remove(&replica->waiting_entry);
	cache_set_tier(&replica->entry, TIERS);
}

void replica_touch(struct replica *replica)
{
	replica->entry.used_at = replica->scheduler->manager->clock;
	put_in_unprotected_tier(replica, true);
}

void replica_let_go(struct replica *replica)
{
	if (--replica->views == 0)
		replica->entry.cache->held_bytes -= replica->entry.size;
	replica_touch(replica);
}

void replica_unprotect(struct cache_entry *entry)
{
	put_in_unprotected_tier(replica_of(entry), false);
}

void replica_choose(struct replica *replica, bool is_chosen)
{
	if (replica->is_chosen == is_chosen)
		return;
	replica->is_chosen = is_chosen;
	put_in_unprotected_tier(replica, true);
}

static void invalidate(struct replica *replica)
{
	if (replica->state != REPLICA_VALID)
		return;
	replica_write_off(replica);
	replica->state = REPLICA_STALE;
	replica->is_chosen &= !replica->is_packed;
	replica_unprotect(&replica->entry);
}

void chunk_invalidate_packed(struct chunk *chunk)
{
	replica_foreach (replica, chunk)
		if (replica->packed)
			invalidate(replica->packed);
	chunk_discard_packed(chunk);
	chunk->is_unpackable = false;
	chunk->plain_fetches = 0;
}

void chunk_invalidate_others(struct chunk *chunk, struct replica *writer)
{
	chunk_invalidate_packed(chunk);
	replica_foreach (replica, chunk)
		if (replica != writer)
			invalidate(replica);
	if (!writer) {
		chunk_note_host_write(chunk);
		return;
	}
	writer->state = REPLICA_VALID;
	chunk->host_is_stale = chunk->file_is_stale = true;
	chunk->is_loaded = false;
	host_page_touch(chunk);
}

static void forget(struct replica *replica)
{
	replica_write_off(replica);
	cache_remove(&replica->entry);
	list_remove(&replica->waiting_entry);
	replica->state = REPLICA_ABSENT;
	event_drop(&replica->arrival);
	uses_clear(&replica->uses);
}

/*
 * A tile or a packed replica has no use for an address of its own, and comes from the pool. OpenCL
 * does not use the pool, since it cannot copy a block between two strides inside one buffer. On a
 * GPU without the virtual memory calls, every chunk comes from the pool.
 */
static int commit(struct replica *replica)
{
	struct gputopo_device *device = replica->scheduler->device;
	struct residency *residency = &replica->entry.cache->residency;
	struct block_request request = { replica->span.size, .never_waits = true };
	int r;

	if (replica->is_kept) {
		replica->is_kept = false;
		return 0;
	}
	if (device->backend->has_handles ||
	    (!replica->chunk->region->is_tiled && !replica->is_packed && device_has_spaces(device)))
		return BACKEND(device, span_commit, &replica->span);
	if (residency->is_on)
		request.slab_size = max_size(residency->bytes_to_load, request.size);
	r = pool_take_as_requested(pools_of(device)->on_device, request, &replica->buffer);
	residency->bytes_to_load -= min_size(residency->bytes_to_load, request.size);
	if (r == 0)
		replica->span.address = gputopo_buffer_get_pointer(replica->buffer);
	return r;
}

static int decommit(struct replica *replica)
{
	int r;

	replica->is_kept = replica->retired_views;
	if (replica->is_kept)
		return 0;
	r = replica->buffer ? gputopo_buffer_free(replica->buffer, NULL) :
			      BACKEND(replica->scheduler->device, span_decommit, &replica->span);
	replica->buffer = r == 0 ? NULL : replica->buffer;
	return r;
}

static bool can_inherit(const struct replica *heir, const struct replica *victim)
{
	return heir && !heir->is_kept && !victim->retired_views &&
	       heir->span.size == victim->span.size && heir->is_packed == victim->is_packed &&
	       heir->chunk->region->is_tiled == victim->chunk->region->is_tiled &&
	       (victim->buffer || victim->scheduler->device->backend->moves_spans);
}

static int inherit(struct replica *heir, struct replica *victim)
{
	if (!victim->buffer)
		return BACKEND(victim->scheduler->device, span_move, &victim->span, &heir->span);
	heir->buffer = steal(&victim->buffer);
	heir->span.address = victim->span.address;
	return 0;
}

void replica_discard(struct replica *replica)
{
	struct gputopo_device *device = replica->scheduler->device;

	if (replica->state == REPLICA_ABSENT)
		return;
	device_report(device, decommit(replica));
	forget(replica);
}

void replica_end_retired_view(struct replica *replica)
{
	if (--replica->retired_views || !replica->is_kept)
		return;
	device_report(replica->scheduler->device, decommit(replica));
	fences_clear(&replica->uses.reads);
}

static void count_as_resident(struct replica *replica)
{
	replica->state = REPLICA_STALE;
	cache_add(&replica->entry);
	put_in_unprotected_tier(replica, false);
}

/* Hands the victim's memory straight to the heir, which may be NULL, where that will do. */
static int evict(struct replica *victim, struct replica *heir)
{
	const bool moves = can_inherit(heir, victim);
	int r = moves ? inherit(heir, victim) : decommit(victim);

	if (r < 0)
		return r;
	COUNT(victim, evictions, victim->state == REPLICA_VALID);
	forget(victim);
	victim->entry.cache->residency.widening += victim->is_chosen ? victim->entry.size : 0;
	victim->is_chosen = false;
	if (moves)
		count_as_resident(heir);
	return 0;
}

/* A stale packed replica must have room for just the packed form that its chunk has now. */
static int resize(struct replica *replica, struct gputopo_event **blocking_event)
{
	const size_t size = replica_size(replica);
	int r;

	if (replica->state != REPLICA_VALID && !replica->chunk->packed)
		return -ENOSPC;
	if (size == replica->span.size)
		return 0;
	r = replica_at_rest(replica, blocking_event);
	if (r < 0)
		return r;
	replica_discard(replica);
	replica->entry.cache->held_bytes += replica->views ? size - replica->entry.size : 0;
	replica->span.size = replica->entry.size = size;
	return 0;
}

static bool has_room_for(const struct replica *replica, struct claim claim)
{
	const struct cache *cache = replica->entry.cache;
	const size_t kept_free =
		replica->is_packed && !claim.waits ? cache_unpacking_room(cache) : 0;

	return cache_has_room(cache, replica->entry.size + kept_free -
					     min_size(kept_free, cache->unpacked_bytes));
}

/* The device may run out before the budget does; either way the remedy is to evict. */
int replica_give_memory(struct replica *replica, struct claim claim,
			struct gputopo_event **blocking_event)
{
	struct cache *cache = replica->entry.cache;
	int r = replica->is_packed ? resize(replica, blocking_event) : 0;

	while (r == 0 && replica->state == REPLICA_ABSENT) {
		struct cache_entry *victim;
		int lack = has_room_for(replica, claim) ? commit(replica) : -ENOSPC;

		if (lack == 0)
			count_as_resident(replica);
		if (lack != -ENOSPC && lack != -ENOMEM)
			return lack;
		r = cache_choose_victim(cache, claim, &victim, blocking_event);
		r = r == 0 ? evict(replica_of(victim), replica) : r == -ENOSPC ? lack : r;
	}
	return r;
}

int replicas_shrink(struct cache *cache, size_t bytes, struct gputopo_event **blocking_event)
{
	int r = 0;

	while (r == 0 && cache->resident_bytes > bytes) {
		struct cache_entry *victim;

		r = cache_choose_victim(cache, CLAIM_DEMAND(0), &victim, blocking_event);
		if (r == 0)
			r = evict(replica_of(victim), NULL);
	}
	return r;
}
