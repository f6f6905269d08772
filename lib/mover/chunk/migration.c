/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/migration.h"

#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/scheduler.h"
#include "lib/mover/transfer/block.h"
#include "lib/mover/transfer/local.h"

/* This is what the steps without the lock have made. */
struct outcome {
	struct gputopo_event *done;
	struct stopwatch time;
};

struct ends {
	struct area to, from;
};

static bool is_unpacking(const struct migration *migration)
{
	return migration->peer && migration->peer->is_packed;
}

/* Returns the box that is moved, which for a packed form is one line. */
static struct box box_of(const struct migration *migration)
{
	return migration->packed ? (struct box){ { 0 }, { migration->packed->packed_size, 1, 1 } } :
				   migration->replica->chunk->box;
}

static struct ends ends_of(const struct migration *migration)
{
	const struct replica *replica = migration->replica, *peer = migration->peer;
	const struct box box = box_of(migration);

	if (migration->packed)
		return (struct ends){ area_packed(replica_area(replica, NULL).start, &box),
				      area_packed((struct place){ NULL, migration->packed->base },
						  &box) };
	if (migration->kind == MIGRATE_SAVE)
		return (struct ends){ chunk_host_area(replica->chunk),
				      replica_area(replica, NULL) };
	if (!peer)
		return (struct ends){ replica_area(replica, NULL),
				      chunk_host_area(replica->chunk) };
	return (struct ends){ replica_area(replica, peer->scheduler->device),
			      replica_area(peer, replica->scheduler->device) };
}

static struct gputopo_queue *queue_of(const struct migration *migration)
{
	const struct scheduler *scheduler = migration->replica->scheduler;

	return migration->kind == MIGRATE_SAVE	   ? scheduler->saves :
	       migration->kind == MIGRATE_PREFETCH ? scheduler->prefetches :
						     scheduler->demands;
}

static struct fences *readers_of(const struct migration *migration)
{
	if (migration->kind == MIGRATE_SAVE)
		return &migration->replica->uses.reads;
	if (migration->packed)
		return &migration->packed->uploads;
	return migration->peer ? &migration->peer->uses.reads :
				 &migration->replica->chunk->host_uses.reads;
}

static int reserve_fences(const struct migration *migration)
{
	int r = fences_reserve(readers_of(migration));

	return r == 0 && migration->kind == MIGRATE_SAVE ?
		       fences_reserve(&migration->replica->chunk->host_uses.writes) :
		       r;
}

static int is_pinned(const struct migration *migration)
{
	struct gputopo_device *device = migration->replica->scheduler->device;
	const struct host_page *packed = migration->packed;

	if (!packed)
		return backing_is_pinned(migration->replica->chunk, device);
	return packed->pinning ? local_is_pinned(device, packed->base, packed->packed_size) : 0;
}

/* Returns 1 if the lock must be let go. A peer may need a test copy, or a way through the host. */
static int blocks(const struct migration *migration)
{
	const struct box box = box_of(migration);
	const struct ends ends = ends_of(migration);
	const struct strided shape = area_shape(&ends.to, &ends.from, &box);
	int r;

	if (migration->peer)
		return !is_unpacking(migration);
	if ((!migration->packed && backing_needs_pinning(migration->replica->chunk)) ||
	    block_needs_kernel(&shape))
		return 1;
	r = is_pinned(migration);
	return r < 0 ? r : !r;
}

static int pin(const struct migration *migration, struct gputopo_device *device)
{
	if (migration->packed)
		return backing_pin_host_page(migration->packed, device);
	return is_unpacking(migration) ? 0 : backing_pin(migration->replica->chunk, device);
}

/* After a failure nothing is in flight. */
static int move(const struct migration *migration, struct outcome *outcome)
{
	static const unsigned int flags[] = {
		[MIGRATE_PREFETCH] = COPY_PREFETCH, [MIGRATE_SAVE] = COPY_WRITE_BACK
	};
	struct chunk *chunk = migration->replica->chunk;
	struct gputopo_queue *queue = queue_of(migration);
	const struct ends ends = ends_of(migration);
	const struct box box = box_of(migration);
	int r = pin(migration, queue->device);

	if (r < 0 || migration->kind == MIGRATE_PIN)
		return r;
	if (migration->is_timed && is_pinned(migration) > 0)
		stopwatch_start(&outcome->time, queue);
	if (is_unpacking(migration))
		r = packed_replica_unpack(migration->peer, queue, (struct range){ 0, chunk->size },
					  migration->replica->span.address);
	else
		r = area_copy(queue, &ends.to, &ends.from, &box, flags[migration->kind]);
	stopwatch_stop(&outcome->time, queue);
	if (r == 0)
		r = queue_record(queue, &outcome->done);
	return r < 0 ? queue_abandon(queue, r) : 0;
}

/* Takes over the outcome's event and stopwatch. The fences must have room. */
static void conclude(const struct migration *migration, struct outcome *outcome)
{
	struct replica *replica = migration->replica;
	struct chunk *chunk = replica->chunk;
	const size_t size = migration->packed ? migration->packed->packed_size : chunk->size;

	if (outcome->done && outcome->time.start && !replica->scheduler->copy_time.start) {
		replica->scheduler->copy_time = outcome->time;
		replica->scheduler->copy_bytes = chunk->size;
	} else {
		stopwatch_clear(&outcome->time);
	}
	if (!outcome->done)
		return;
	fences_add(readers_of(migration), outcome->done, &chunk->box);
	if (migration->kind == MIGRATE_SAVE)
		chunk_note_host_write(chunk);
	if (!replica->is_packed && !is_unpacking(migration))
		host_page_touch(chunk);
	if (migration->kind == MIGRATE_SAVE) {
		fences_add(&chunk->host_uses.writes, outcome->done, &chunk->box);
		event_drop(&outcome->done);
		COUNT(replica, bytes_downloaded, chunk->size);
		return;
	}
	event_drop(&replica->arrival);
	replica->arrival = outcome->done;
	/* A write may have dropped the packed form while this ran without the lock. */
	if (migration->packed && migration->packed != chunk->packed)
		return;
	replica->state = REPLICA_VALID;
	if (is_unpacking(migration))
		return;
	if (migration->packed)
		host_page_touch_packed(chunk);
	chunk->plain_fetches += !migration->packed && chunk->plain_fetches < UINT_MAX;
	flights_add(replica->scheduler, replica->arrival, size);
	COUNT(replica, bytes_uploaded, migration->peer ? 0 : size);
	COUNT(replica, bytes_from_peers, migration->peer ? size : 0);
	COUNT(replica, bytes_saved_uploading, chunk->size - size);
}

static int move_unlocked(const struct migration *migration, struct outcome *outcome)
{
	MANAGER_UNLOCKED(migration->replica->scheduler->manager);

	return move(migration, outcome);
}

/* The chunk is busy, so no other thread changes it while this lets go of the lock. */
static int run_busy(const struct migration *migration)
{
	struct chunk *chunk = migration->replica->chunk;
	struct outcome outcome = { NULL };
	int r = move_unlocked(migration, &outcome);

	if (outcome.done && reserve_fences(migration) < 0) {
		MANAGER_UNLOCKED(chunk->region->manager);

		r = queue_abandon(queue_of(migration), -ENOMEM);
		event_drop(&outcome.done);
	}
	conclude(migration, &outcome);
	chunk_end_busy(chunk);
	return r;
}

static int run_task(void *data)
{
	AUTO_FREE struct migration *migration = data;
	struct region_manager *manager = migration->replica->scheduler->manager;
	MANAGER_LOCKED_WITH_PRIORITY(manager);
	int r = run_busy(migration);

	if (r < 0 && migration->kind == MIGRATE_PREFETCH) {
		replica_write_off(migration->replica);
		manager_log_failed_prefetch(manager, r);
		r = 0;
	}
	return r;
}

static int start_task(const struct migration *migration)
{
	struct chunk *chunk = migration->replica->chunk;
	struct migration *kept = malloc(sizeof(*kept));
	int r;

	if (!kept)
		return error_no_memory();
	*kept = *migration;
	r = queue_add_task(queue_of(migration), run_task, kept, &chunk->busy_until);
	if (r < 0) {
		free(kept);
		return r;
	}
	chunk->is_busy = true;
	if (migration->kind == MIGRATE_PREFETCH)
		flights_add(migration->replica->scheduler, chunk->busy_until, chunk->size);
	return 0;
}

int migration_start(const struct migration *migration)
{
	struct chunk *chunk = migration->replica->chunk;
	struct outcome outcome = { NULL };
	int r = blocks(migration);

	if (r > 0 && migration->kind >= MIGRATE_PREFETCH)
		return start_task(migration);
	if (r > 0) {
		chunk->is_busy = true;
		return run_busy(migration);
	}
	if (r == 0)
		r = reserve_fences(migration);
	if (r == 0)
		r = move(migration, &outcome);
	conclude(migration, &outcome);
	return r;
}
