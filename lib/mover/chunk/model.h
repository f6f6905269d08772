/* SPDX-License-Identifier: MIT */
/*
 * Regions, their chunks, and each chunk's replica on each device. All of it is under the region
 * manager's lock, which is never held while waiting.
 *
 * So a function that takes a blocking_event does not wait. It returns -EAGAIN, with a reference to
 * the event that is in its way, or with NULL if there is no one event to wait for. The library's
 * queues never wait for the application's either, which would hold up every other region.
 */
#pragma once

#include "lib/mover/box/area.h"
#include "lib/mover/box/box-tree.h"
#include "lib/mover/box/fences.h"
#include "lib/mover/device/stopwatch.h"
#include "lib/mover/predict/distance.h"
#include "lib/mover/predict/predictor.h"
#include "lib/mover/transfer/engine.h"

#define CHUNKS_MAX ((size_t)1 << 20) /* of an array or a file, so that its tables stay small */
#define FLIGHTS_MAX 16
#define HISTORIES_MAX 64

enum priority { PRIORITY_HIGH, PRIORITY_NORMAL, PRIORITY_LOW, PRIORITIES };

/* A cache's entries give way in this order. */
enum tier {
	TIER_SPENT, /* stale, or read once */
	TIER_IDLE,
	TIER_READ_MOSTLY,
	TIER_REQUESTED, /* by the application, and not yet used */
	TIER_EXPECTED,
	TIER_RESIDENT, /* chosen to stay, so only a demand that finds nothing else takes it */
	TIERS /* it is held, or has no memory */
};

/* Each thread's accesses are kept apart while several threads use regions. */
struct history {
	uint64_t thread; /* its serial number */
	uint64_t clock; /* counts its accesses */
	uint64_t seen_at; /* the region manager's clock at the last */
	struct predictor predictor;
};

/* A protection says how long a prefetch is safe from other prefetches. */
struct protection {
	uint64_t until; /* on the region manager's clock */
	const struct history *owner; /* if set, it also lasts until that thread has had its turn */
	uint64_t owner_until;
};

/* An entry is what a cache knows of one copy of a chunk. */
struct cache_entry {
	struct cache *cache;
	struct chunk *chunk;
	size_t size; /* that it counts for */
	enum tier tier;
	struct list in_tier, in_expiring;
	struct protection protection;
	uint64_t used_at;
	uint64_t passed_over_in, busy_elsewhere_in; /* rounds */
	size_t next_use; /* in accesses; it is known only at the time when it was noted */
	uint64_t next_use_noted_at;
};

/* This is the state with which a device's cache keeps a part of a loop resident. */
struct residency {
	bool is_on;
	size_t typical_view;
	size_t widening; /* the room that demands have had to take from the chosen chunks */
	size_t review_after; /* this many uses of all the regions */
	size_t bytes_to_review;
	/* The pool grows by this at once, since slabs of its own choice would exceed the budget. */
	size_t bytes_to_load;
	bool has_packed;
	size_t unpacking_room; /* that the choice has left */
	/* The last view used a part of this chunk, and the next is likely to want the rest of it.
	 */
	const struct chunk *unfinished;
	const struct chunk *last_first; /* the first chunk of the last view */
};

struct cache {
	const struct cache_ops *ops;
	struct region_manager *manager;
	struct scheduler *scheduler; /* its device's; NULL on the host */
	struct cache *next; /* the group's on another device */
	size_t budget, resident_bytes, held_bytes, expected_bytes;
	/* Views that are unpacked copies hold this much now, and have held at most the peak. */
	size_t unpacked_bytes, unpacked_peak;
	struct list tiers[TIERS]; /* each oldest first */
	/*
	 * These list the protected entries, soonest to expire first: prefetches, and then requests.
	 */
	struct list expiring[2];
	uint64_t next_uses_noted_at;
	uint64_t rounds; /* counts its own looks for a victim */
	struct residency residency;
};

struct gputopo_group {
	struct region_manager *manager;
	struct cache *caches; /* on devices */
	struct cache host; /* of its regions in files */
	/* If memory has run out, this is the earlier host budget, which views may still have. */
	size_t host_budget_lowered_from;
	size_t references; /* the application's, and one for each region */
	struct list entry;
};

struct region_manager {
	const struct environment *environment;
	pthread_mutex_t lock;
	/* A thread that has priority holds the gate while it waits for the lock. */
	pthread_mutex_t gate;
	atomic_bool is_gate_closed;
	pthread_mutex_t pause_lock; /* with which threads wait for busy_ended */
	pthread_cond_t busy_ended;
	struct list regions, checkpoints;
	struct list freed_regions; /* those that stay only for their retired views */
	struct io_queues *io_queues;
	struct gputopo_group own_group; /* of the regions that are in no other */
	struct list groups;
	struct list discarded_host_pages; /* which wait for a thread to free them */
	size_t regions_in_files, packed_forms;
	const struct predictor *read_ahead_by; /* the one that reading ahead last followed */

	struct predictor *order; /* of every side's accesses; made with the first region */
	uint64_t clock; /* counts accesses */
	uint64_t round; /* counts the times that it has looked ahead */
	/* At this clock, all that this predictor expected was found in place. */
	uint64_t content_at;
	const struct predictor *content_with;
	const struct gputopo_device *last_side;
	uint64_t accesses_by_last_side; /* in a row */
	size_t views_held, views_at_once;
	size_t hits; /* the acquires in a row that found their data on their device */

	struct history *histories[HISTORIES_MAX]; /* by thread_number() */
	uint64_t last_thread, threaded_until;
	uint64_t
		acting_for; /* the serial of the queue whose history is used, or 0 for the thread */
	size_t active_threads;

	/* An exit watches these two, to tell a flush that is slow from one that is stuck. */
	atomic_uint flush_steps, disk_waits;
	atomic_bool owes_files; /* it has ever written a region in a file, or begun a checkpoint */
	atomic_bool is_saving_at_exit;
	bool is_stuck; /* an exit has given up on it */
	struct list exit_entry;

	bool is_stopping;
	atomic_bool warned, warned_of_memory, warned_of_disk, warned_of_packing;
};

/* A scheduler moves chunks to and from one device, and embeds the lower layers' state of it. */
struct scheduler {
	struct engine engine;
	struct region_manager *manager;
	struct gputopo_device *device;

	/*
	 * scheduler_start() makes these. Each kind has a queue, so that none waits behind another.
	 */
	struct gputopo_queue *demands, *prefetches, *saves;
	struct predictor *predictor; /* of this device's accesses alone */
	size_t granule;

	bool keeps_resident; /* one of its caches does */
	uint64_t last_queue; /* the serial number of the latest to acquire */
	atomic_bool unpacks; /* it has been found to run that kernel */
	atomic_bool warned_of_level, warned_of_packing;

	struct list waiting[PRIORITIES]; /* replicas that have memory, and wait for the link */
	struct flight {
		struct gputopo_event *arrival;
		size_t bytes;
	} flights[FLIGHTS_MAX];
	size_t flight_count;
	struct task_queue *starter; /* whose task starts the waiting ones */
	bool has_task;
	/* A task looks ahead again for this queue, once this event no longer keeps a victim busy.
	 */
	struct task_queue *retrier;
	struct gputopo_event *retry_after;
	uint64_t retry_for;

	struct distance distance;
	struct stopwatch copy_time, compute_time;
	size_t copy_bytes, compute_bytes;
	uint64_t fetched_at;
	struct gputopo_region_stats stats;
};

/* A host page holds one chunk of a file with no gaps, or any chunk's packed form. */
struct host_page {
	struct cache_entry entry;
	char *base; /* NULL while an I/O task makes it */
	size_t size;
	_Atomic(struct pages *) pinning;

	/* Only a packed form has these. */
	size_t packed_size;
	size_t bytes_read; /* the plain bytes that devices have unpacked from it */
	struct fences uploads;
};

/* This says what a running checkpoint still wants of a chunk. */
enum unsaved {
	UNSAVED_NOTHING,
	UNSAVED_PRESENT, /* its bytes, which have not changed */
	UNSAVED_ON_HOST /* the host's copy, which devices may have written past */
};

struct chunk {
	struct gputopo_region *region;
	char *host; /* its first byte; NULL while it has no pages */
	size_t size;
	struct box box;
	_Atomic(struct pages *) pinning; /* see backing_pinning() */
	bool host_is_stale; /* else it is good once host_uses.writes have completed */
	bool is_busy; /* a thread is pinning or copying it, without the lock */
	struct gputopo_event
		*busy_until; /* which ends with that, if the thread is a task queue's */
	unsigned int hint; /* a public flag, or 0 */
	unsigned int views, writers; /* on the host */
	unsigned int retired_views; /* that point into its host page */
	/*
	 * This counts the calls that must move its writes, whatever the host budget and pinned-max.
	 */
	atomic_uint write_backs;
	/*
	 * This held view discarded the chunk, and its memory has other bytes, which no file may
	 * get.
	 */
	const struct gputopo_view *discarder;
	bool discarder_hides_writes; /* that were released, and are not in the file */
	enum unsaved unsaved;
	struct uses host_uses;
	struct replica *replicas;

	/*
	 * In a file, a host's copy that is not stale is the host page if loaded, and else the file.
	 */
	struct host_page *host_page;
	struct host_page *kept_host_page; /* evicted, but retired views point into it */
	bool is_loaded, file_is_stale;
	bool disk_has_failed; /* so prefetches leave it alone */
	/* The dirty bytes are kept as a box, or once they are no box, as a bit for each byte. */
	struct box dirty_box;
	uint64_t *dirty_bits;

	struct host_page *packed; /* its packed form on the host, until it is written */
	struct cache *packer; /* whose device is packing it; NULL for the CPU */
	bool is_unpackable; /* as it is now */
	unsigned int wasted_packings; /* in a row, which were hardly read */
	unsigned int plain_fetches; /* since it was last written, or lost its packed form */

	/* These are the side that was last predicted to write the chunk, and in which round. */
	const void *next_writer;
	uint64_t written_in;
	struct gputopo_device *sent_to; /* for managed memory, until it is used */
};

/* A set of chunks is a box, given by its corners. A zeroed set is empty. */
struct chunks {
	struct chunk *first, *last;
};

enum replica_state {
	REPLICA_ABSENT, /* it has no memory */
	REPLICA_STALE,
	REPLICA_VALID /* once it has arrived */
};

/* A replica is a chunk's copy on one device, and its bytes have no gaps. */
struct replica {
	struct chunk *chunk;
	struct scheduler *scheduler;
	struct replica *next; /* of the chunk */
	struct span span;
	/* On a device that unpacks, each plain replica has a packed twin, which is in no list. */
	struct replica *packed;
	bool is_packed;
	struct gputopo_buffer *buffer; /* memory from the pool, which the span just describes */
	enum replica_state state;
	unsigned int views, writers, retired_views;
	bool is_kept; /* it is absent and outside the budget, but retired views keep its memory */
	struct gputopo_event *arrival;
	struct uses uses;
	bool is_prefetched; /* and not used since */

	struct cache_entry entry;
	struct list waiting_entry;
	bool is_chosen; /* to stay resident */
	/* These count the uses of all its bytes: since that choice was reviewed, and before. */
	float use_count, reviewed_use_count;
};

enum view_kind { VIEW_READER, VIEW_WRITER_IN_PLACE, VIEW_WRITER_OF_COPY, VIEW_KINDS };

/* These are the views of a region that one side holds. */
struct side_views {
	struct box_tree by_kind[VIEW_KINDS];
};

/* A mapping is a region as one device has it. */
struct device_mapping {
	struct cache *cache;
	struct scheduler *scheduler;
	struct side_views views;
	char *space; /* NULL for tiles, and where the runtime cannot remap */
	size_t space_size;
	bool has_fixed_address; /* the application relies on the space */
	struct device_mapping *next;
	struct replica replicas[];
};

struct gputopo_region {
	struct region_manager *manager;
	char *host; /* NULL if it is in a file */
	size_t size;
	unsigned int flags; /* that it was made with */
	bool is_wrapped;
	int node;
	enum gputopo_prefetch_mode mode;
	struct gputopo_file *file;
	uint64_t file_offset;
	struct gputopo_group *group;

	struct gputopo_shape shape; /* as the application sees it */
	char type[32]; /* the name of its elements' type, for checkpoints; or empty */
	bool is_tiled; /* that was set; else it is a line of bytes */
	struct layout layout;
	pthread_mutex_t pinning_lock; /* tiles share their pages, so those are pinned as one */
	_Atomic(struct pages *) pinning;

	/* The table of chunks is made at first use. */
	size_t chunk_size; /* of a whole one; a power of two unless it is tiled */
	size_t chunk_count;
	struct chunk *chunks;
	struct device_mapping *mappings;

	/* This is what is left of a sequential prefetch, which follows that device's accesses. */
	struct scheduler *sequence_scheduler;
	struct chunks sequence;

	struct snapshot *snapshot; /* while a checkpoint runs */
	struct uses uses; /* for managed memory */
	struct list entry, views, retired_views;
	struct side_views host_views, copies_running;
	size_t flushes; /* of the whole context that are at it now; new writers wait for them */
	bool is_freed;
	unsigned int saved_in; /* the last round of an exit that saved it */
	size_t copies; /* those of the views that hold no chunks */
	struct gputopo_region_stats stats;
};

/* A request is what a view, a copy or a prefetch asks for. */
struct request {
	struct box box, core; /* with the halo, and without; only the core is written */
	struct range range; /* if it was given as one; else all zeros */
	unsigned int flags; /* from access_flags(), with GPUTOPO_STRICT and VIEW_ flags */
};

/* A copy to or from a region counts as a view too while it is made, and holds no chunks. */
struct gputopo_view {
	struct gputopo_region *region;
	struct gputopo_queue *queue; /* NULL on the host, as the mapping is */
	struct request request;
	struct device_mapping *mapping;
	struct chunks held;
	struct chunks whole; /* those that are worth moving whole */
	bool is_copy, is_unpacked, is_timed, is_retired;
	struct gputopo_buffer *buffer; /* of a copy on a device */
	struct area area;
	void *memory;
	size_t offset;
	struct list entry; /* among its region's views, or its retired ones */
	struct box_node node;
	struct list queue_entry; /* if it is retired */
};

static inline struct scheduler *scheduler_of(const struct gputopo_device *device)
{
	return container_of(engine_of(device), struct scheduler, engine);
}

/* Adds to a statistic of the replica's region and device. */
#define COUNT(replica, field, amount)                       \
	((replica)->chunk->region->stats.field += (amount), \
	 (replica)->scheduler->stats.field += (amount))

static inline size_t chunk_index(const struct chunk *chunk)
{
	return (size_t)(chunk - chunk->region->chunks);
}

static inline struct replica *mapping_replica(struct device_mapping *mapping,
					      const struct chunk *chunk)
{
	return &mapping->replicas[chunk_index(chunk)];
}

/* Returns NULL if the device has not used the region, or is NULL. */
struct replica *chunk_replica(const struct chunk *chunk, const struct gputopo_device *device);

/* Returns any valid replica, or NULL. */
struct replica *chunk_valid_replica(const struct chunk *chunk);

#define replica_foreach(each, chunk) \
	for (struct replica *each = (chunk)->replicas; each; each = each->next)

/* Walks a plain replica, which may be NULL, and its packed twin. */
#define form_foreach(each, first) for (struct replica *each = (first); each; each = each->packed)

/* Returns 0 once no thread is pinning or copying the chunk. */
int chunk_not_busy(const struct chunk *chunk, struct gputopo_event **blocking_event);
void chunk_end_busy(struct chunk *chunk);

/* Returns 0 once the chunk is not busy, and all writes to the host's copy have ended. */
int chunk_ready_for_host_read(const struct chunk *chunk, struct gputopo_event **blocking_event);

/* Returns whether its chunks may be without host pages: in a file, or packed, or still zeros. */
static inline bool region_is_paged(const struct gputopo_region *region)
{
	return region->file ||
	       (region->flags & GPUTOPO_PACKED && !region->is_wrapped && !region->is_tiled);
}

/* Returns whether the host's copy is good, and in memory. */
static inline bool chunk_is_on_host(const struct chunk *chunk)
{
	return !chunk->host_is_stale && (chunk->is_loaded || !region_is_paged(chunk->region));
}

/* Returns whether the region's host memory, or its file, lacks some of the chunk's writes. */
static inline bool chunk_is_dirty(const struct chunk *chunk)
{
	return chunk->host_is_stale || (chunk->region->file && chunk->file_is_stale);
}

/* Notes that a write is about to make the host's copy good. */
void chunk_note_host_write(struct chunk *chunk);

bool chunk_is_being_written(const struct chunk *chunk);

struct area chunk_host_area(const struct chunk *chunk);

/* A replica on the CPU is just host memory to the other device, if there is one. */
struct area replica_area(const struct replica *replica, const struct gputopo_device *other);

/*
 * Holds the queue's later work back until the replica has arrived, and is ready for a use of the
 * box, as uses_precede() does.
 */
int replica_precede(const struct replica *replica, struct gputopo_queue *queue,
		    const struct box *box, const struct box *written);

/* Notes that the replica's data is no longer wanted. A prefetch of it counts as unused. */
void replica_write_off(struct replica *replica);

static inline struct replica *replica_of(struct cache_entry *entry)
{
	return container_of(entry, struct replica, entry);
}

/* Waits without the lock for the event, or with NULL for a moment. Success gives -EAGAIN. */
int manager_await(struct region_manager *manager, struct gputopo_event **blocking_event);

/*
 * Makes a call that takes &blocking_event until nothing is in its way, and leaves its result in r.
 */
#define RETRY(manager, r, call)                                        \
	do {                                                           \
		struct gputopo_event *blocking_event = NULL;           \
                                                                       \
		(r) = (call);                                          \
		if ((r) == -EAGAIN)                                    \
			(r) = manager_await(manager, &blocking_event); \
	} while ((r) == -EAGAIN)

/*
 * A mutex is not fair, and a loop of acquires lets go of this one only for nanoseconds. So work
 * that has begun, such as a checkpoint, takes the lock with priority, and new calls give way to it.
 */
pthread_mutex_t *manager_lock_with_priority(struct region_manager *manager);

static inline pthread_mutex_t *manager_lock(struct region_manager *manager)
{
	if (manager->is_gate_closed) {
		pthread_mutex_lock(&manager->gate);
		pthread_mutex_unlock(&manager->gate);
	}
	return lock_now(&manager->lock);
}

/* These hold the lock to the end of the block. */
#define MANAGER_LOCKED(manager) \
	CLEANUP(unlock_at) pthread_mutex_t *scope_lock = manager_lock(manager)
#define MANAGER_LOCKED_WITH_PRIORITY(manager) \
	CLEANUP(unlock_at) pthread_mutex_t *scope_lock = manager_lock_with_priority(manager)

static inline void manager_lock_at(struct region_manager **manager)
{
	manager_lock_with_priority(*manager);
}

static inline struct region_manager *manager_unlock(struct region_manager *manager)
{
	pthread_mutex_unlock(&manager->lock);
	return manager;
}

/* Lets go of the lock to the end of the block. */
#define MANAGER_UNLOCKED(manager) \
	CLEANUP(manager_lock_at) struct region_manager *scope_unlock = manager_unlock(manager)

/*
 * Leaves a fence behind the work that the library has just queued. If that fails, it waits for the
 * work instead, and lets go of the lock meanwhile.
 */
int manager_fence(struct region_manager *manager, struct gputopo_queue *queue,
		  struct fences *fences, const struct box *box);

/* A prefetch that fails loses nothing, so it is logged and fails no call. */
void manager_log_failed_prefetch(struct region_manager *manager, int result);

/*
 * Makes the chunk busy, and has a thread call the function with the lock held. The function lets go
 * of the lock for its work. This gives -EAGAIN and the task's event, which has the function's
 * failure. Prefetches have threads of their own, so that no demand waits behind one.
 */
int io_task_start(struct chunk *chunk, bool is_prefetch,
		  int (*function)(struct chunk *chunk, bool is_prefetch),
		  struct gputopo_event **blocking_event);

/* Finishes those tasks. The lock must not be held. */
void io_tasks_free(struct region_manager *manager);

static inline bool event_is_io_task(const struct gputopo_event *event)
{
	return event && !event->device;
}
