/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/host-pages.h"

#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/cache.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/disk.h"
#include "lib/mover/chunk/packed.h"
#include "sysfs-probe/headroom.h"

/* A page that was read ahead is protected for this many accesses past the one that it is for. */
#define PROTECTION 16
/* A smaller host budget has no room for a packed form beside the host pages that are in use. */
#define CHUNKS_FOR_PACKING 3
/* This is the budget where nothing says how much memory there is. */
#define BLIND_BUDGET GIB

void host_pages_start(struct gputopo_group *group)
{
	const struct environment *environment = group->manager->environment;
	size_t room;

	if (group->host.budget)
		return;
	room = headroom_now().bytes;
	room = room == SIZE_MAX ? BLIND_BUDGET : room / 2 / environment->ranks;
	/* Such a device's own budget is half of the same memory. */
	device_foreach (device, environment)
		if (device->traits.is_unified) {
			room /= 2;
			break;
		}
	group->host.budget = max_size(room, MIB);
}

/* Returns what a host page counts for. A region's are all alike, so that any chunk can take one. */
static size_t charge_of(const struct chunk *chunk)
{
	return disk_chunk_size(chunk->region);
}

static struct cache *cache_of(const struct chunk *chunk)
{
	return &chunk->region->group->host;
}

static struct host_page *host_page_of(struct list *link)
{
	return container_of(link, struct host_page, entry.in_tier);
}

/* A host page that views hold is in no tier, so that the look for a victim never meets it. */
static void unprotect(struct cache_entry *entry)
{
	const struct chunk *chunk = entry->chunk;

	entry->used_at = chunk->region->manager->clock;
	cache_set_tier(entry, chunk->views ? TIERS : chunk->host_is_stale ? TIER_SPENT : TIER_IDLE);
}

void host_page_touch(struct chunk *chunk)
{
	if (chunk->host_page)
		unprotect(&chunk->host_page->entry);
}

void host_page_touch_packed(struct chunk *chunk)
{
	chunk->packed->entry.used_at = chunk->region->manager->clock;
	if (chunk->region->file)
		cache_set_tier(&chunk->packed->entry, TIER_IDLE);
}

static void point_at_host_page(struct chunk *chunk)
{
	const struct stored stored = stored_own(chunk->region);

	chunk->host = disk_area(&stored, &chunk->box, chunk->host_page->base).start.memory;
}

static void attach(struct chunk *chunk, struct host_page *host_page)
{
	chunk->host_page = host_page;
	cache_entry_init(&host_page->entry, cache_of(chunk), chunk, charge_of(chunk));
	cache_add(&host_page->entry);
	host_page_touch(chunk);
	if (host_page->base)
		point_at_host_page(chunk);
}

static struct host_page *detach(struct chunk *chunk)
{
	struct host_page *host_page = chunk->host_page;

	cache_remove(&host_page->entry);
	chunk->host_page = NULL;
	chunk->host = NULL;
	chunk->is_loaded = false;
	uses_clear(&chunk->host_uses);
	return host_page;
}

void host_page_discard(struct chunk *chunk)
{
	if (chunk->host_page)
		chunk->kept_host_page = detach(chunk);
	if (!chunk->kept_host_page || chunk->retired_views)
		return;
	list_append(&chunk->region->manager->discarded_host_pages,
		    &chunk->kept_host_page->entry.in_tier);
	chunk->kept_host_page = NULL;
}

void host_page_end_retired_view(struct chunk *chunk)
{
	if (--chunk->retired_views == 0 && chunk->kept_host_page)
		host_page_discard(chunk);
}

static int conclude(struct chunk *chunk, bool is_prefetch, int result)
{
	struct region_manager *manager = chunk->region->manager;

	chunk->disk_has_failed = result < 0;
	if (result < 0)
		host_page_touch(chunk);
	if (result == 0 || !is_prefetch)
		return result;
	log_fallback(&manager->environment->log, &manager->warned_of_disk,
		     "%s; nothing is lost, and it is tried again when that is needed",
		     error_message());
	return 0;
}

static int write_host_page(struct chunk *chunk, bool is_prefetch)
{
	const struct area area = chunk_host_area(chunk);
	int r = disk_write_dirty(chunk, &area);

	chunk->file_is_stale = r < 0;
	if (r == 0)
		dirty_clear(chunk);
	return conclude(chunk, is_prefetch, r);
}

static bool is_packed(struct cache_entry *entry)
{
	return container_of(entry, struct host_page, entry)->packed_size;
}

static bool is_dirty(struct cache_entry *entry)
{
	return !is_packed(entry) && entry->chunk->is_loaded && entry->chunk->file_is_stale;
}

int host_page_write_back(struct chunk *chunk, bool is_prefetch,
			 struct gputopo_event **blocking_event)
{
	int r;

	if (!chunk->host_page || !is_dirty(&chunk->host_page->entry))
		return 0;
	r = chunk_ready_for_host_read(chunk, blocking_event);
	if (r == 0 && is_prefetch && chunk->disk_has_failed)
		return -ENOSPC;
	return r < 0 ? r : io_task_start(chunk, is_prefetch, write_host_page, blocking_event);
}

static int prepare_eviction(struct cache_entry *entry, bool is_prefetch,
			    struct gputopo_event **blocking_event)
{
	struct chunk *chunk = entry->chunk;
	int r;

	if (is_packed(entry)) {
		r = chunk_not_busy(chunk, blocking_event);
		return r < 0 ? r :
			       fences_passed(&chunk->packed->uploads, &chunk->box, blocking_event);
	}
	r = host_page_write_back(chunk, is_prefetch, blocking_event);
	if (r == 0)
		r = chunk_ready_for_host_read(chunk, blocking_event);
	return r < 0 ? r : fences_passed(&chunk->host_uses.reads, &chunk->box, blocking_event);
}

/* A device that has the chunk is likely to keep it for the next time around. */
static void note_next_use(struct cache *cache, struct chunk *chunk, const struct access *access,
			  size_t steps, size_t period)
{
	struct replica *replica = chunk_replica(chunk, access->device);

	if (replica && replica_to_read(replica)->state == REPLICA_VALID)
		steps += period;
	if (chunk->packed)
		cache_note_next_use(&chunk->packed->entry, steps);
	if (chunk->host_page)
		cache_note_next_use(&chunk->host_page->entry, steps);
}

/* Several host pages are written back at once, so that the disk stays busy. */
const struct cache_ops host_page_ops = { .write_backs_at_once = 8,
					 .slack = SIZE_MAX,
					 .note_next_use = note_next_use,
					 .is_dirty = is_dirty,
					 .prepare_eviction = prepare_eviction };

static bool can_inherit(const struct chunk *heir, const struct chunk *victim)
{
	return heir && !heir->kept_host_page && !victim->retired_views &&
	       charge_of(victim) == charge_of(heir);
}

/*
 * A victim hands its host page to the heir, which may be NULL, where the page would do. An heir
 * that has writes to take exceeds the budget if views hold all of that, and is then the next
 * claim's victim.
 */
static int make_room(struct gputopo_group *group, size_t bytes, struct chunk *heir, size_t steps,
		     struct gputopo_event **blocking_event)
{
	const struct gputopo_region *urgent =
		heir && heir->write_backs && !steps ? heir->region : NULL;
	const struct claim claim = { steps ? TIER_EXPECTED : TIERS, steps, !steps, 0, urgent };
	struct cache *host = &group->host;

	cache_expire(host, unprotect);
	while (!cache_has_room(host, bytes)) {
		const size_t most = max_size(host->budget, group->host_budget_lowered_from);
		struct cache_entry *victim = NULL;
		int r = -ENOSPC;

		if (urgent || range_fits(host->held_bytes, bytes, most))
			r = cache_choose_victim(host, claim, &victim, blocking_event);
		/* A prefetch can be tried again, once what is needed sooner has been used. */
		if (r == -ENOSPC && steps && range_fits(host->held_bytes, bytes, most))
			return -EAGAIN;
		if (r == -ENOSPC && range_fits(host->resident_bytes, bytes, most)) {
			host->budget = host->resident_bytes + bytes;
			break;
		}
		if (r == -ENOSPC && urgent)
			break;
		if (r == -ENOSPC)
			return error_set(
				r,
				"the host budget of %s is too small for the views that are held%s%s; release a view, or raise region-host-budget",
				SIZE_TEXT(most), bytes ? " and a chunk of " : "",
				bytes ? SIZE_TEXT(bytes) : "");
		if (r != 0)
			return r;
		if (is_packed(victim)) {
			chunk_discard_packed(victim->chunk);
			continue;
		}
		if (can_inherit(heir, victim->chunk) && host->resident_bytes <= host->budget) {
			attach(heir, detach(victim->chunk));
			break;
		}
		host_page_discard(victim->chunk);
	}
	return 0;
}

int host_pages_make_room(struct gputopo_group *group, size_t bytes,
			 struct gputopo_event **blocking_event)
{
	return make_room(group, bytes, NULL, 0, blocking_event);
}

static bool has_unheld_host_page(const struct cache *host)
{
	for (size_t tier = 0; tier < TIERS; tier++)
		list_foreach (link, &host->tiers[tier])
			if (host_page_of(link)->base)
				return true;
	return false;
}

/* If memory runs out before the budget does, the host pages that there are must do. */
static int map_host_page(struct chunk *chunk)
{
	struct region_manager *manager = chunk->region->manager;
	struct gputopo_group *group = chunk->region->group;
	struct cache *host = &group->host;
	struct host_page *host_page = chunk->host_page;
	char *base = NULL;
	int r;

	{
		MANAGER_UNLOCKED(manager);

		r = backing_map(manager, host_page->size, &base);
	}
	if (r == 0) {
		host_page->base = base;
		point_at_host_page(chunk);
		return 0;
	}
	free(detach(chunk));
	if (r != -ENOMEM || !has_unheld_host_page(host))
		return r;
	group->host_budget_lowered_from = max_size(group->host_budget_lowered_from, host->budget);
	host->budget = min_size(host->budget, host->resident_bytes);
	log_fallback(&manager->environment->log, &manager->warned_of_memory,
		     "%s; the host budget of regions is lowered to %s", error_message(),
		     SIZE_TEXT(host->budget));
	return 0;
}

static int give_memory(struct chunk *chunk)
{
	backing_collect(chunk->region->manager, NULL);
	return chunk->region->file ? map_host_page(chunk) : backing_fill(chunk);
}

static int make_host_page(struct chunk *chunk, bool is_prefetch)
{
	return conclude(chunk, is_prefetch, give_memory(chunk));
}

static int load_host_page(struct chunk *chunk, bool is_prefetch)
{
	struct gputopo_region *region = chunk->region;
	int r = chunk->host ? 0 : give_memory(chunk);
	const struct host_page *packed = chunk->packed;

	/* Pages that have never been written are zeros already. */
	if (r == 0 && chunk->host && (packed || region->file)) {
		const struct area area = chunk_host_area(chunk);
		MANAGER_UNLOCKED(region->manager);

		r = chunk_read_stored(chunk, packed, &area, &chunk->box);
	}
	chunk->is_loaded = r == 0 && chunk->host;
	if (chunk->is_loaded && region->file && !packed) {
		region->stats.file_bytes_read += chunk->size;
		*(is_prefetch ? &region->stats.file_prefetches : &region->stats.file_misses) += 1;
	}
	return conclude(chunk, is_prefetch, r);
}

/* Gives the chunk a host page that may have no memory yet, which an I/O task must then make. */
static int claim_host_page(struct chunk *chunk, size_t steps, struct gputopo_event **blocking_event)
{
	struct host_page *host_page;
	int r = chunk_not_busy(chunk, blocking_event);

	if (r == 0 && steps && chunk->disk_has_failed)
		return -ENOSPC;
	if (!chunk->region->file)
		return r;
	if (r == 0 && !chunk->host_page)
		r = make_room(chunk->region->group, charge_of(chunk), chunk, steps, blocking_event);
	if (r < 0 || chunk->host_page)
		return r;
	host_page = chunk->kept_host_page ? steal(&chunk->kept_host_page) :
					    calloc(1, sizeof(*host_page));
	if (!host_page)
		return error_no_memory();
	host_page->size = disk_area_size(chunk->region);
	attach(chunk, host_page);
	return 0;
}

int host_page_make(struct chunk *chunk, size_t steps, struct gputopo_event **blocking_event)
{
	int r = chunk->host ? 0 : claim_host_page(chunk, steps, blocking_event);

	return r < 0 || chunk->host ? r :
				      io_task_start(chunk, steps, make_host_page, blocking_event);
}

/*
 * The limit on prefetches does not hold back the first, such as one that a device has made room
 * for.
 */
static bool has_room_to_expect(const struct chunk *chunk)
{
	return (chunk->host_page && chunk->host_page->entry.tier == TIER_EXPECTED) ||
	       !cache_of(chunk)->expected_bytes ||
	       cache_has_room_to_expect(cache_of(chunk), charge_of(chunk));
}

int host_page_load(struct chunk *chunk, size_t steps, struct gputopo_event **blocking_event)
{
	int r;

	if (!region_is_paged(chunk->region))
		return 0;
	cache_expire(cache_of(chunk), unprotect);
	if (steps > 1 && chunk->region->file && !has_room_to_expect(chunk))
		return chunk->is_loaded ? 0 : -EAGAIN;
	r = chunk->is_loaded ? 0 : claim_host_page(chunk, steps, blocking_event);
	if (chunk->host_page && r != -ENOSPC)
		cache_protect(&chunk->host_page->entry, TIER_EXPECTED, PROTECTION + steps);
	return r < 0 || chunk->is_loaded ?
		       r :
		       io_task_start(chunk, steps, load_host_page, blocking_event);
}

/* Packing in a file takes room beside the chunk's host page, which then gives way. */
int host_page_pack(struct chunk *chunk, size_t steps, bool is_requested,
		   struct gputopo_event **blocking_event)
{
	struct gputopo_region *region = chunk->region;
	int r;

	if (region->file && cache_of(chunk)->budget / charge_of(chunk) < CHUNKS_FOR_PACKING)
		return 0;
	r = region->file ? host_page_load(chunk, steps, blocking_event) : 0;
	if (r == 0 && region->file) {
		cache_set_tier(&chunk->host_page->entry, TIERS);
		r = make_room(region->group, charge_of(chunk), NULL, steps, blocking_event);
		host_page_touch(chunk);
		cache_protect(&chunk->host_page->entry, TIER_EXPECTED, PROTECTION + steps);
		/* The chunk can still go to the device as it is. */
		if (r == -ENOSPC)
			return 0;
	}
	return r < 0 ? r : chunk_start_packing(chunk, steps, is_requested, blocking_event);
}

/* Reading this far ahead keeps a disk busy, and covers its pauses. */
#define WINDOW (256 * MIB)
#define CHUNKS_AHEAD 8

static bool needs_host_page(const struct access *access, const struct chunk *chunk)
{
	struct replica *replica = chunk_replica(chunk, access->device);

	return !chunk->host_is_stale && !access_overwrites(access, chunk) &&
	       !(replica &&
		 (replica->state == REPLICA_VALID || replica_smallest(replica)->is_packed));
}

void read_ahead(struct region_manager *manager, const struct predictor *predictor)
{
	const struct chunk *last = NULL;
	struct access access;
	size_t bytes = 0;

	manager->read_ahead_by = predictor;
	for (size_t steps = 1;
	     steps <= PREFETCH_DISTANCE_MAX && predictor_ahead(predictor, steps, &access);
	     steps++) {
		const struct gputopo_region *region = access.region;
		const struct chunks chunks = access_chunks(&access);
		size_t half, window;

		if (!chunks.first || !region->file || region->mode == GPUTOPO_PREFETCH_MODE_OFF)
			continue;
		half = region->group->host.budget / 2;
		window = min_size(WINDOW, half / max_size(manager->active_threads, 1));
		chunk_foreach (chunk, chunks) {
			AUTO_EVENT struct gputopo_event *event = NULL;
			int r;

			if (chunk == last || !needs_host_page(&access, chunk))
				continue;
			last = chunk;
			if (bytes && !range_fits(bytes, chunk->size, window) &&
			    (steps > 2 || !range_fits(bytes, chunk->size, half)))
				return;
			bytes += chunk->size;
			r = host_page_load(chunk, steps, &event);
			manager_log_failed_prefetch(manager, r);
			if (r == -EAGAIN && !chunk->host_page)
				return;
		}
	}
}

void read_ahead_in(struct chunks chunks, struct chunk *chunk,
		   bool (*is_wanted)(struct chunk *chunk, const void *data), const void *data)
{
	const struct gputopo_region *region = chunk->region;

	if (!region->file || region->mode == GPUTOPO_PREFETCH_MODE_OFF)
		return;
	for (size_t steps = 1; steps <= CHUNKS_AHEAD && (chunk = chunks_next(chunks, chunk));
	     steps++) {
		AUTO_EVENT struct gputopo_event *event = NULL;

		if (!chunk->host_is_stale && !chunk->packed && !chunk_valid_replica(chunk) &&
		    is_wanted(chunk, data))
			manager_log_failed_prefetch(region->manager,
						    host_page_load(chunk, steps, &event));
	}
}
