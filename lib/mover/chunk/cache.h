/* SPDX-License-Identifier: MIT */
/*
 * A cache keeps copies of chunks within a budget, in the order in which they give way. A group of
 * regions has one on each device, whose entries are replicas, and one on the host, whose entries
 * are host pages. The caller holds the lock.
 */
#pragma once

#include "lib/mover/chunk/model.h"

/* Says who wants room in a cache. */
struct claim {
	enum tier displaces_below; /* only entries of a lower tier give way */
	size_t steps; /* the accesses until the room is needed */
	bool waits;
	uint64_t queue; /* the serial number of the queue that it is for; or 0 */
	/* If this is set, only this region's failures to write back are the claim's failures. */
	const struct gputopo_region *urgent;
	bool is_for_writing; /* so packing the chunk would be of no use */
};

#define CLAIM_DEMAND(queue) ((struct claim){ TIERS, 0, true, queue })

/* These are all that differs between a device's cache and the host's. */
struct cache_ops {
	size_t write_backs_at_once; /* that one claim starts */
	/* On a loop, a victim may be needed this many accesses sooner than the best one. */
	size_t slack;
	/* Notes that the chunk's entries are used in that many steps of a loop of that period. */
	void (*note_next_use)(struct cache *cache, struct chunk *chunk, const struct access *access,
			      size_t steps, size_t period);
	bool (*is_dirty)(struct cache_entry *entry);
	/* Starts any write-back, and gives 0 once nothing needs the entry's memory or its bytes. */
	int (*prepare_eviction)(struct cache_entry *entry, bool is_prefetch,
				struct gputopo_event **blocking_event);
};

void cache_init(struct cache *cache, const struct cache_ops *ops, struct region_manager *manager);
void cache_entry_init(struct cache_entry *entry, struct cache *cache, struct chunk *chunk,
		      size_t size);

static inline bool cache_has_room(const struct cache *cache, size_t bytes)
{
	return range_fits(cache->resident_bytes, bytes, cache->budget);
}

/* These count an entry's memory against the budget, and count it off. */
void cache_add(struct cache_entry *entry);
void cache_remove(struct cache_entry *entry);

/* Counts memory that a view holds beside its chunks, or counts it off. */
void cache_count_extra(struct cache *cache, size_t bytes, bool held);

/*
 * Returns the room that prefetches leave free for views to be unpacked into. Past resident chunks
 * they fill all else, so each such view would have to evict what had just been prefetched.
 */
static inline size_t cache_unpacking_room(const struct cache *cache)
{
	return cache->residency.is_on ? min_size(cache->unpacked_peak, cache->budget / 3) : 0;
}

/* Makes the entry the newest of a tier, and ends its protection. TIERS keeps it from eviction. */
void cache_set_tier(struct cache_entry *entry, enum tier tier);

/* Gives the entry a tier for a number of accesses, unless it is held or has a better one. */
void cache_protect(struct cache_entry *entry, enum tier tier, uint64_t accesses);

/* Calls the function for each entry whose protection has run out. That must give it a new tier. */
void cache_expire(struct cache *cache, void (*unprotect)(struct cache_entry *entry));

/* Prefetches get half the budget at most, so that wrong ones cannot push out all that is in use. */
static inline bool cache_has_room_to_expect(const struct cache *cache, size_t bytes)
{
	return range_fits(cache->expected_bytes, bytes, cache->budget / 2);
}

/* Notes that the entry is used in that many accesses, unless a sooner use has been noted. */
void cache_note_next_use(struct cache_entry *entry, size_t steps);

static inline bool cache_knows_next_use(const struct cache_entry *entry)
{
	return entry->next_use_noted_at == entry->cache->manager->clock;
}

/*
 * Chooses the entry that gives way: the least recently used, or on a loop the one needed last. The
 * victim is at rest and clean, and -ENOSPC says that the claim can have none. A dirty entry has its
 * write-back started. Entries that are not ready are passed over for the rest of the round.
 */
int cache_choose_victim(struct cache *cache, struct claim claim, struct cache_entry **victim,
			struct gputopo_event **blocking_event);
