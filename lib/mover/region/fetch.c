/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/fetch.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/base/thread.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/migration.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/chunk/scheduler.h"
#include "lib/mover/region/exit.h"

#define TRIES_AT_ONCE 16

/* Only a copy that has the link to itself, as far as the library goes, says how busy that is. */
static bool may_time(struct scheduler *scheduler, const struct migration *migration)
{
	const struct chunk *chunk = migration->replica->chunk;
	double seconds;

	if (stopwatch_read(&scheduler->copy_time, &seconds))
		distance_note_copy(&scheduler->distance, seconds, scheduler->copy_bytes);
	if (scheduler->copy_time.start || migration->kind != MIGRATE_PREFETCH ||
	    chunk->size != chunk->region->chunk_size || migration->peer)
		return false;
	for (size_t i = 0; i < scheduler->flight_count; i++)
		if (scheduler->flights[i].arrival->queue != scheduler->prefetches->serial)
			return false;
	return true;
}

static int fetch(struct migration *migration)
{
	struct scheduler *scheduler = migration->replica->scheduler;
	int r;

	migration->packed =
		migration->replica->is_packed ? migration->replica->chunk->packed : NULL;
	migration->is_timed = may_time(scheduler, migration);
	r = migration_start(migration);
	if (r == 0)
		scheduler->fetched_at = scheduler->manager->clock + 1;
	return r;
}

/* Counts the use of a replica, if it was prefetched. */
static void count_use(struct replica *replica)
{
	bool is_here;

	if (!replica->is_prefetched)
		return;
	is_here = replica->state == REPLICA_VALID && event_poll(replica->arrival) > 0;
	COUNT(replica, prefetches_in_time, is_here);
	COUNT(replica, prefetches_late, !is_here);
	COUNT(replica, prefetches_pending, UINT64_MAX);
	replica->is_prefetched = false;
}

/* Gives a held replica memory, or says why it can have none. */
static int claim_memory(struct replica *replica, const struct gputopo_queue *queue,
			struct gputopo_event **blocking_event)
{
	struct scheduler *scheduler = replica->scheduler;
	const struct cache *cache = replica->entry.cache;
	int r = replica_give_memory(replica, CLAIM_DEMAND(queue->serial), blocking_event);

	if (r == -ENOSPC && cache->resident_bytes > cache->held_bytes)
		return error_set(r, "%s has no room, since nothing can be written back: %s",
				 scheduler->device->id, error_message());
	if (r == -ENOSPC)
		return error_set(r, "views hold %s of %s, which is all of its budget; release one",
				 SIZE_TEXT(cache->held_bytes), scheduler->device->id);
	if (r == -ENOMEM)
		return error_set(r, "%s is full, with %s held by views: %s", scheduler->device->id,
				 SIZE_TEXT(cache->held_bytes), error_message());
	return r;
}

/* A packed replica fails with -ENOSPC if its chunk has lost its packed form. */
static int fetch_from_afar(struct replica *replica, struct gputopo_event **blocking_event)
{
	struct migration migration = { MIGRATE_DEMAND, replica };
	int r = replica_find_source(replica, false, &migration.peer, blocking_event);

	if (r == 0)
		r = fetch(&migration);
	COUNT(replica, misses, r == 0);
	return r == 0 && replica->state != REPLICA_VALID ? -ENOSPC : r;
}

/* Fills a plain replica from its packed twin. Returns 1 if the twin cannot be had. */
static int unpack_twin(struct replica *replica, const struct gputopo_queue *queue,
		       struct gputopo_event **blocking_event)
{
	struct replica *twin = replica->packed;
	int r = replica_at_rest(replica, blocking_event);

	if (r < 0)
		return r;
	replica_hold(twin);
	r = claim_memory(twin, queue, blocking_event);
	if (r == 0)
		count_use(twin);
	if (r == 0 && twin->state != REPLICA_VALID)
		r = fetch_from_afar(twin, blocking_event);
	if (r == -ENOSPC || r == -ENOMEM)
		r = 1;
	else if (r == 0)
		r = migration_start(&(struct migration){ MIGRATE_DEMAND, replica, twin });
	replica_let_go(twin);
	return r;
}

int fetch_on_demand(struct replica *replica, const struct gputopo_queue *queue, bool overwrites,
		    struct gputopo_event **blocking_event)
{
	int r = claim_memory(replica, queue, blocking_event);

	if (r == 0 && overwrites)
		replica_write_off(replica);
	if (r == 0)
		count_use(replica);
	if (r < 0 || replica->state == REPLICA_VALID ||
	    (overwrites && !backing_needs_pinning(replica->chunk)))
		return r;
	if (overwrites) {
		r = chunk_not_busy(replica->chunk, blocking_event);
		return r < 0 ? r : migration_start(&(struct migration){ MIGRATE_PIN, replica });
	}
	r = replica_smallest(replica) != replica ? unpack_twin(replica, queue, blocking_event) : 1;
	return r > 0 ? fetch_from_afar(replica, blocking_event) : r;
}

void fetch_later(struct replica *replica, enum priority priority)
{
	if (priority == PRIORITY_HIGH)
		list_remove(&replica->waiting_entry);
	if (list_empty(&replica->waiting_entry) && !replica->views)
		list_append(&replica->scheduler->waiting[priority], &replica->waiting_entry);
}

/* A request for a chunk that is being packed waits as an absent twin, until its size is known. */
static int resume_request(struct replica *twin)
{
	AUTO_EVENT struct gputopo_event *blocking_event = NULL;
	struct replica *replica = chunk_replica(twin->chunk, twin->scheduler->device);
	int r = replica_pack_source(replica, 1, &blocking_event);

	if (r == -EAGAIN)
		return r;
	list_remove(&twin->waiting_entry);
	replica = replica_to_read(replica);
	if (r == 0)
		r = replica_give_memory(replica, (struct claim){ TIER_REQUESTED }, &blocking_event);
	if (r < 0)
		return r == -EAGAIN ? -ENOSPC : r;
	cache_protect(&replica->entry, TIER_REQUESTED, request_lifetime(twin->chunk->region));
	if (replica->state == REPLICA_STALE)
		fetch_later(replica, PRIORITY_NORMAL);
	return 0;
}

/* Returns -EAGAIN if the prefetch has to wait. */
static int start_prefetch(struct replica *replica)
{
	AUTO_EVENT struct gputopo_event *blocking_event = NULL;
	struct migration migration = { MIGRATE_PREFETCH, replica };
	int r = -EAGAIN;

	if (replica->is_packed && (replica->state == REPLICA_ABSENT || !replica->chunk->packed))
		return resume_request(replica);
	if (replica->state != REPLICA_STALE || replica->is_prefetched)
		r = -ENOSPC;
	else if (!chunk_is_being_written(replica->chunk))
		r = replica_find_source(replica, true, &migration.peer, &blocking_event);
	if (r == -EAGAIN)
		return r;
	list_remove(&replica->waiting_entry);
	if (r == 0)
		r = fetch(&migration);
	if (r != 0)
		return r;
	replica->is_prefetched = true;
	COUNT(replica, prefetches_issued, 1);
	COUNT(replica, prefetches_pending, 1);
	return 0;
}

static bool has_waiting(const struct scheduler *scheduler)
{
	for (size_t i = 0; i < PRIORITIES; i++)
		if (!list_empty(&scheduler->waiting[i]))
			return true;
	return false;
}

static bool start_next_prefetch(struct scheduler *scheduler)
{
	if (!has_waiting(scheduler) || exit_is_saving() || !flights_have_room(scheduler))
		return false;
	for (size_t priority = 0; priority < PRIORITIES; priority++) {
		size_t tries = 0;

		list_foreach (entry, &scheduler->waiting[priority]) {
			int r = start_prefetch(container_of(entry, struct replica, waiting_entry));

			manager_log_failed_prefetch(scheduler->manager, r);
			if (r != -EAGAIN)
				return true;
			if (++tries == TRIES_AT_ONCE)
				break;
		}
	}
	return false;
}

/* This polls, since no driver can wait for the first of several events. */
static int fetch_in_background(void *data)
{
	struct scheduler *scheduler = data;
	MANAGER_LOCKED(scheduler->manager);
	bool has_started;

	if (scheduler->manager->is_stopping || !has_waiting(scheduler) || !background_enter()) {
		scheduler->has_task = false;
		return 0;
	}
	has_started = start_next_prefetch(scheduler);
	background_leave();
	return has_started ? TASK_HAS_MORE : TASK_NOT_READY;
}

void fetch_start_waiting(struct scheduler *scheduler)
{
	struct region_manager *manager = scheduler->manager;
	int r = 0;

	while (has_waiting(scheduler) && start_next_prefetch(scheduler))
		continue;
	if (!has_waiting(scheduler) || scheduler->has_task || manager->is_stopping)
		return;
	if (!scheduler->starter)
		r = task_queue_new(manager->environment->workers, &scheduler->starter);
	if (r == 0)
		r = task_queue_add(scheduler->starter, fetch_in_background, scheduler, NULL);
	scheduler->has_task = r == 0;
	manager_log_failed_prefetch(manager, r < 0 ? -EIO : 0);
}

void fetch_stop_tasks(struct region_manager *manager)
{
	manager_lock_with_priority(manager);
	manager->is_stopping = true;
	manager_unlock(manager);
	device_foreach (device, manager->environment) {
		task_queue_free(scheduler_of(device)->retrier);
		task_queue_free(scheduler_of(device)->starter);
	}
}
