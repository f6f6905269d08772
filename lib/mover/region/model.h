/* SPDX-License-Identifier: MIT */
/*
 * Regions, their chunks, and each chunk's replica on each device. All of it is under the
 * prefetcher's lock, which is never held while waiting.
 *
 * So a function that takes a blocking_event does not wait. It returns -EAGAIN, with a reference to
 * the event that is in its way, or with NULL if there is no one event to wait for. The library's
 * queues never wait for the application's either, which would hold up every other region.
 */
#pragma once

#include "lib/mover/device/stopwatch.h"
#include "lib/mover/predict/distance.h"
#include "lib/mover/predict/predictor.h"
#include "lib/mover/region/fences.h"
#include "lib/mover/transfer/engine.h"

#define FLIGHTS_MAX 16

enum priority { PRIORITY_HIGH, PRIORITY_NORMAL, PRIORITY_LOW, PRIORITIES };

/* The order in which replicas give way. */
enum tier {
	TIER_SPENT, /* stale, or read once */
	TIER_IDLE,
	TIER_KEPT, /* read mostly */
	TIER_REQUESTED, /* by the application, and not yet used */
	TIER_EXPECTED,
	TIERS /* it is held, or has no memory */
};

struct prefetcher {
	const struct environment *environment;
	pthread_mutex_t lock;
	pthread_cond_t transit_ended, fetch_waits;
	struct list regions;
	struct workers *workers;
	struct predictor *order; /* of every side's accesses; made with the first region */
	uint64_t clock; /* counts accesses */
	uint64_t round; /* counts the times that it has looked ahead, or for a victim */
	uint64_t content_at; /* the clock when all that was predicted was found in place */
	const struct gputopo_device *last_side;
	uint64_t accesses_by_last_side; /* in a row */
	size_t views_held, views_at_once;
	pthread_t thread;
	bool has_thread, is_stopping;
	atomic_bool warned;
};

/* A device with the state of all layers. This one's is the memory that its regions share. */
struct cache {
	struct engine engine;
	struct prefetcher *prefetcher;
	struct gputopo_device *device;

	/* From cache_start() on. Each has a queue of its own, so that none waits behind another. */
	struct gputopo_queue *demands, *guesses, *saves;
	struct predictor *predictor; /* of this device's accesses alone */
	size_t granule, budget;

	struct list tiers[TIERS]; /* each oldest first */
	size_t resident_bytes, held_bytes, expected_bytes;
	/* The protected ones, soonest to expire first: guesses, and requests, which last longer. */
	struct list expiring[2];
	uint64_t last_queue; /* the serial number of the latest to acquire */
	atomic_bool warned_of_level;
	uint64_t marked_at; /* the clock when the next uses were last worked out */

	struct list waiting[PRIORITIES]; /* replicas that have memory, and wait for the link */
	struct flight {
		struct gputopo_event *arrival;
		size_t bytes;
	} flights[FLIGHTS_MAX];
	size_t flight_count;

	struct distance distance;
	struct stopwatch copy_time, compute_time;
	size_t copy_bytes, compute_bytes;
	uint64_t fetched_at;
	struct gputopo_region_stats stats;
};

struct chunk {
	struct gputopo_region *region;
	char *host;
	size_t size;
	struct pages *pinning; /* once a device has used it, if the pages are the library's */
	bool host_is_stale; /* else it is good once the saving has completed */
	bool in_transit; /* a thread is pinning or copying it, without the lock */
	struct gputopo_event *transit; /* which ends with that, if the thread is a queue's */
	unsigned int hint; /* a public flag, or 0 */
	unsigned int views, writers; /* on the host */
	struct gputopo_event *saving;
	struct fences host_reads;
	struct replica *replicas;

	/* The side that was last predicted to write it, and in which round. */
	const void *next_writer;
	uint64_t written_in;
	struct gputopo_device *sent_to; /* for managed memory, until it is used */
};

enum replica_state {
	REPLICA_ABSENT, /* it has no memory */
	REPLICA_STALE,
	REPLICA_VALID /* once it has arrived */
};

struct replica {
	struct chunk *chunk;
	struct cache *cache;
	struct replica *next; /* of the chunk */
	struct span span;
	enum replica_state state;
	unsigned int views, writers;
	struct gputopo_event *arrival;
	struct fences reads, writes;
	bool is_prefetched; /* and not used since */

	enum tier tier;
	struct list entry, waiting_entry, expiring_entry;
	uint64_t used_at, protected_until;
	uint64_t passed_over_in, busy_elsewhere_in; /* rounds */
	uint64_t marked_at;
	size_t next_use; /* in accesses, if it is marked as of the cache's time */
};

/* A region as one device has it. */
struct image {
	struct cache *cache;
	char *space; /* NULL where the runtime cannot remap */
	size_t space_size;
	struct image *next;
	struct replica replicas[];
};

struct gputopo_region {
	struct prefetcher *prefetcher;
	char *host;
	size_t size;
	unsigned int flags; /* that it was made with */
	bool is_wrapped;
	int node;
	enum gputopo_prefetch_mode mode;

	/* The table is made at first use. */
	size_t chunk_size; /* a power of two */
	size_t chunk_count;
	struct chunk *chunks;
	struct image *images;

	/* What is left of a sequential prefetch, which follows that device's accesses. */
	struct cache *sequence_cache;
	size_t sequence_end;

	struct fences reads, writes; /* for managed memory */
	struct list entry, views;
	struct gputopo_region_stats stats;
};

struct range {
	size_t offset, length;
};

struct gputopo_view {
	struct gputopo_region *region;
	struct gputopo_queue *queue; /* NULL on the host, as the image is */
	struct image *image;
	struct range range;
	unsigned int flags;
	struct chunk *first, *end;
	void *memory;
	size_t offset;
	struct gputopo_buffer *assembled; /* a copy of chunks that are not contiguous */
	bool is_timed;
	struct list entry;
};

static inline struct cache *cache_of(const struct gputopo_device *device)
{
	return container_of(engine_of(device), struct cache, engine);
}

/* Adds to a statistic of the replica's region and device. */
#define COUNT(replica, field, amount)                       \
	((replica)->chunk->region->stats.field += (amount), \
	 (replica)->cache->stats.field += (amount))

static inline struct replica *image_replica(struct image *image, const struct chunk *chunk)
{
	return &image->replicas[chunk - chunk->region->chunks];
}

static inline struct chunk *range_first(const struct gputopo_region *region, struct range range)
{
	return region->chunks + (range.offset >> __builtin_ctzl(region->chunk_size));
}

static inline struct chunk *range_end(const struct gputopo_region *region, struct range range)
{
	return region->chunks +
	       ((range.offset + range.length - 1) >> __builtin_ctzl(region->chunk_size)) + 1;
}

/* Whether such an access has no use for what the chunk holds. */
static inline bool range_overwrites(struct range range, unsigned int flags,
				    const struct chunk *chunk)
{
	size_t offset = (size_t)(chunk->host - chunk->region->host);

	return !(flags & GPUTOPO_READ) && range.offset <= offset &&
	       offset + chunk->size <= range.offset + range.length;
}

#define replica_foreach(each, chunk) \
	for (struct replica *each = (chunk)->replicas; each; each = each->next)
#define view_foreach(chunk, view) \
	for (struct chunk *chunk = (view)->first; (chunk) < (view)->end; (chunk)++)

/* Its data is no longer wanted. If that was prefetched, it counts as unused. */
void replica_write_off(struct replica *replica);

/*
 * Waits for the event, or with NULL for a moment, with the lock let go. -EAGAIN if that went well.
 */
int prefetcher_await(struct prefetcher *prefetcher, struct gputopo_event **blocking_event);

/*
 * Makes a call that takes &blocking_event until nothing is in its way, and leaves its result in r.
 */
#define RETRY(prefetcher, r, call)                                           \
	do {                                                                 \
		struct gputopo_event *blocking_event = NULL;                 \
                                                                             \
		(r) = (call);                                                \
		if ((r) == -EAGAIN)                                          \
			(r) = prefetcher_await(prefetcher, &blocking_event); \
	} while ((r) == -EAGAIN)

#define PREFETCHER_LOCKED(prefetcher) LOCKED(&(prefetcher)->lock)

/* A guess that fails loses nothing, so it is logged and fails no call. */
void prefetcher_log_failed_guess(struct prefetcher *prefetcher, int result);
