/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/box-copy.h"

#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/disk.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/model.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/transfer/local.h"

/* A part is one chunk's share of the copy, with the ends that have been chosen for it. */
struct part {
	struct chunk *chunk;
	struct box box;
	struct gputopo_queue *queue; /* or NULL */
	const struct area *other;
	bool writes; /* to the chunk */

	struct replica *replica; /* the chunk's copy that is read or written; NULL for the host's */
	bool to_all; /* every good one in place of that */
	bool is_paged_out; /* the host's copy is read or written where it is stored */
	const struct host_page *packed; /* which is then read in place of the file; or NULL */
};

/* A side is one of the chunk's copies, which the part reads or writes. */
struct side {
	const struct part *part;
	struct replica *replica; /* NULL for the host's */
	struct area own, other;
	struct uses *uses;
};

static struct side side_of(const struct part *part, struct replica *replica)
{
	struct chunk *chunk = part->chunk;
	struct gputopo_device *other = part->other->start.device;
	struct side side = { part, NULL, chunk_host_area(chunk), *part->other, &chunk->host_uses };

	if (!replica)
		return side;
	side = (struct side){ part, replica, replica_area(replica, other), *part->other,
			      &replica->uses };
	if (other && other->backend->is_cpu && side.own.start.device &&
	    side.own.start.device != other)
		side.other.start.device = NULL;
	return side;
}

static struct gputopo_device *device_of(const struct side *side)
{
	return side->own.start.device ? side->own.start.device : side->other.start.device;
}

/* Returns 1 if the copy will just be queued, and 0 if this thread takes part in it. */
static int is_queued(const struct side *side)
{
	const struct part *part = side->part;
	const struct area *host = side->own.start.device ? &side->other : &side->own;
	struct place first;

	if (!part->queue || !device_of(side) || (!side->replica && part->is_paged_out))
		return 0;
	if (host->start.device || (!side->replica && backing_needs_pinning(part->chunk)))
		return 1;
	first = area_at(host, part->box.from);
	return local_is_pinned(device_of(side), place_address(&first),
			       area_reach(host, &part->box));
}

static const struct box *written_box(const struct part *part)
{
	return part->writes ? &part->box : NULL;
}

static int side_is_ready(const struct side *side, bool *has_waited,
			 struct gputopo_event **blocking_event)
{
	const struct part *part = side->part;
	const int queued = is_queued(side);
	const struct gputopo_queue *waiter = queued > 0 ? part->queue : NULL;
	int r = queued < 0 ? queued :
			     uses_can_precede(side->uses, waiter, &part->box, written_box(part),
					      blocking_event);

	if (r == 0 && side->replica && side->replica->arrival &&
	    (!waiter || !queue_can_wait(waiter, side->replica->arrival)))
		r = fence_passed(side->replica->arrival, blocking_event);
	if (r < 0 || waiter || !part->queue || *has_waited)
		return r;
	r = queue_record(part->queue, blocking_event);
	*has_waited = r == 0;
	return r < 0 ? r : -EAGAIN;
}

static bool has_replica(const struct part *part, const struct replica *replica)
{
	return part->to_all ? replica->state == REPLICA_VALID : replica == part->replica;
}

static bool has_host(const struct part *part)
{
	return part->to_all ? part->is_paged_out || chunk_is_on_host(part->chunk) : !part->replica;
}

/*
 * Returns 0 once nothing is left to wait for that would keep the chunk busy for long. has_waited
 * notes that the queue's earlier work has been waited for.
 */
static int part_is_ready(const struct part *part, bool *has_waited,
			 struct gputopo_event **blocking_event)
{
	struct side side = side_of(part, NULL);
	int r = has_host(part) ? side_is_ready(&side, has_waited, blocking_event) : 0;

	replica_foreach (replica, part->chunk) {
		if (r < 0 || !has_replica(part, replica))
			continue;
		side = side_of(part, replica);
		r = side_is_ready(&side, has_waited, blocking_event);
	}
	return r;
}

static int move(const struct side *side, struct gputopo_queue *queue)
{
	const struct part *part = side->part;
	const struct area *to = part->writes ? &side->own : &side->other;
	const struct area *from = part->writes ? &side->other : &side->own;

	return device_of(side) ? area_copy(queue, to, from, &part->box, 0) :
				 area_copy_by_cpu(part->chunk->region->manager->environment, to,
						  from, &part->box);
}

static int move_and_wait(const struct side *side, struct gputopo_queue *queue)
{
	const int r = move(side, queue);

	return device_of(side) ? queue_conclude(queue, r) : r;
}

static int move_through_file(struct side side)
{
	const struct part *part = side.part;
	const struct stored stored = stored_own(part->chunk->region);
	AUTO_FREE char *between = malloc(box_size(&part->box));
	int r = between ? 0 : error_no_memory();

	side.own = area_packed((struct place){ NULL, between }, &part->box);
	if (r == 0 && !part->writes)
		r = chunk_read_stored(part->chunk, part->packed, &side.own, &part->box);
	if (r == 0)
		r = move_and_wait(&side, part->queue);
	return r == 0 && part->writes ? disk_write_through(&stored, &side.own, &part->box) : r;
}

static int move_on_internal_stream(const struct side *side)
{
	struct gputopo_queue *internal_stream;
	int r = internal_stream_take(engine_of(device_of(side)), &internal_stream);

	if (r != 0)
		return r;
	r = move_and_wait(side, internal_stream);
	internal_stream_give_back(engine_of(device_of(side)), internal_stream);
	return r;
}

/* Returns 1 if the copy may still be running on the queue. */
static int move_unlocked(const struct side *side)
{
	const struct part *part = side->part;
	MANAGER_UNLOCKED(part->chunk->region->manager);
	int r = 0;

	if (!side->replica && part->is_paged_out)
		return move_through_file(*side);
	if (!device_of(side))
		return move(side, NULL);
	if (!part->queue)
		return move_on_internal_stream(side);
	if (!side->replica)
		r = backing_pin(part->chunk, device_of(side));
	if (r == 0)
		r = move(side, part->queue);
	return r < 0 ? queue_abandon(part->queue, r) : 1;
}

static void count(const struct side *side)
{
	const struct part *part = side->part;
	struct gputopo_device *own = side->replica ? side->replica->scheduler->device : NULL;
	struct gputopo_device *other = part->other->start.device;
	struct gputopo_device *to = part->writes ? own : other, *from = part->writes ? other : own;
	struct gputopo_region_stats *all[] = { &part->chunk->region->stats,
					       to != from ? &scheduler_of(to ? to : from)->stats :
							    NULL };
	const size_t size = box_size(&part->box);

	if (!own && part->is_paged_out && part->chunk->region->file && !part->packed)
		*(part->writes ? &all[0]->file_bytes_written : &all[0]->file_bytes_read) += size;
	for (size_t i = 0; i < ARRAY_SIZE(all) && to != from; i++)
		*(!from ? &all[i]->bytes_uploaded :
		  !to	? &all[i]->bytes_downloaded :
			  &all[i]->bytes_from_peers) += size;
}

static int copy_side(const struct part *part, struct replica *replica)
{
	const struct side side = side_of(part, replica);
	int r = 0;

	if (part->queue && device_of(&side))
		r = replica ? replica_precede(replica, part->queue, &part->box, written_box(part)) :
			      uses_precede(side.uses, part->queue, &part->box, written_box(part));
	if (r == 0)
		r = move_unlocked(&side);
	if (r > 0)
		r = manager_fence(part->chunk->region->manager, part->queue,
				  part->writes ? &side.uses->writes : &side.uses->reads,
				  &part->box);
	if (r == 0)
		count(&side);
	return r;
}

/* The chunk is busy meanwhile, and the lock is let go. */
static int part_copy(const struct part *part)
{
	struct chunk *chunk = part->chunk;
	int r = 0;

	chunk->is_busy = true;
	replica_foreach (replica, chunk)
		if (r == 0 && has_replica(part, replica))
			r = copy_side(part, replica);
	if (r == 0 && has_host(part)) {
		r = copy_side(part, NULL);
		host_page_touch(chunk);
	}
	chunk_end_busy(chunk);
	return r;
}

static bool is_small(const struct part *part)
{
	const struct stored stored = stored_own(part->chunk->region);

	return box_size(&part->box) + disk_count_rows(&stored, &part->box) * page_size() <
	       part->chunk->size / 4;
}

static int choose_source(struct part *part, struct gputopo_event **blocking_event)
{
	struct chunk *chunk = part->chunk;
	struct replica *own = chunk_replica(chunk, part->other->start.device);

	if (own && own->state == REPLICA_VALID)
		part->replica = own;
	else if (!chunk_is_on_host(chunk))
		part->replica = chunk_valid_replica(chunk);
	if (part->replica || chunk_is_on_host(chunk))
		return 0;
	/* A read leaves a chunk packed, and zeros without pages. */
	part->packed = chunk->packed;
	part->is_paged_out = chunk->packed || !chunk->region->file || is_small(part);
	return part->is_paged_out ? 0 : host_page_load(chunk, 0, blocking_event);
}

static bool is_held_beside(const struct chunk *chunk, const struct replica *kept)
{
	replica_foreach (replica, chunk)
		if (replica != kept && replica->views)
			return true;
	return kept && chunk->views;
}

/* Returns whether the write can leave one copy as the only good one, and makes that the part's. */
static bool choose_only(const struct box_copy *copy, struct part *part)
{
	struct chunk *chunk = part->chunk;
	struct replica *own = chunk_replica(chunk, part->other->start.device);
	const bool is_whole = box_contains(&part->box, &chunk->box);
	struct box covered;

	if (!layout_covered(&chunk->region->layout, &part->box, &covered))
		return false;
	if (own && !is_held_beside(chunk, own)) {
		AUTO_EVENT struct gputopo_event *event = NULL;

		if (is_whole && copy->mapping && !chunk->unsaved)
			replica_give_memory(own, (struct claim){ TIER_REQUESTED }, &event);
		if (own->state == REPLICA_VALID || (is_whole && own->state == REPLICA_STALE)) {
			part->replica = own;
			return true;
		}
	}
	return !is_held_beside(chunk, NULL) &&
	       (is_whole || (!part->other->start.device && chunk_is_on_host(chunk)));
}

/* Chooses between the file, its host page and the replicas, where the host's copy has no pages. */
static int choose_in_file(struct part *part, bool *drops_host,
			  struct gputopo_event **blocking_event)
{
	struct chunk *chunk = part->chunk;

	if (chunk->views)
		return host_page_load(chunk, 0, blocking_event);
	part->is_paged_out = chunk->region->file && is_small(part);
	*drops_host = !part->is_paged_out && chunk_valid_replica(chunk);
	return part->is_paged_out || *drops_host ? 0 : host_page_load(chunk, 0, blocking_event);
}

static int prepare_write(struct box_copy *copy, struct part *part,
			 struct gputopo_event **blocking_event)
{
	struct chunk *chunk = part->chunk;
	bool is_only, drops_host = false;
	int r = chunk_preserve(chunk, false, blocking_event);

	if (r < 0)
		return r;
	is_only = choose_only(copy, part);
	part->to_all = !is_only;
	if (is_only ? !part->replica : !chunk->host_is_stale)
		r = chunk_preserve(chunk, true, blocking_event);
	if (r == 0 && is_only && !part->replica)
		r = host_page_make(chunk, 0, blocking_event);
	if (r == 0 && !is_only && !chunk->host_is_stale && !chunk_is_on_host(chunk))
		r = choose_in_file(part, &drops_host, blocking_event);
	if (r == 0)
		r = part_is_ready(part, &copy->has_waited, blocking_event);
	if (r == 0 && !part->is_paged_out)
		r = dirty_reserve(chunk, &part->box, 1);
	if (r < 0)
		return r;
	if (!part->is_paged_out)
		dirty_add(chunk, &part->box, 1);
	if (is_only)
		chunk_invalidate_others(chunk, part->replica);
	else
		chunk_invalidate_packed(chunk);
	if (is_only && part->replica)
		replica_touch(part->replica);
	chunk->host_is_stale |= drops_host;
	chunk->file_is_stale |= !part->is_paged_out;
	return 0;
}

static int copy_in_chunk(struct box_copy *copy, struct chunk *chunk, const struct box *box,
			 struct gputopo_event **blocking_event)
{
	struct part part = { chunk, box_common(box, &chunk->box), copy->queue, &copy->other,
			     copy->writes };
	int r = chunk_not_busy(chunk, blocking_event);

	if (r == 0 && copy->writes)
		r = prepare_write(copy, &part, blocking_event);
	else if (r == 0 && (r = choose_source(&part, blocking_event)) == 0)
		r = part_is_ready(&part, &copy->has_waited, blocking_event);
	return r < 0 ? r : part_copy(&part);
}

static bool is_read_whole(struct chunk *chunk, const void *box)
{
	return !is_small(&(struct part){ chunk, box_common(box, &chunk->box) });
}

int box_copy_run(struct box_copy *copy, const struct box *box)
{
	const struct chunks chunks = chunks_touched(copy->region, box);
	int r = 0;

	chunk_foreach (chunk, chunks) {
		if (r != 0)
			break;
		if (!copy->writes)
			read_ahead_in(chunks, chunk, is_read_whole, box);
		chunk->write_backs += copy->is_put_back;
		RETRY(copy->region->manager, r, copy_in_chunk(copy, chunk, box, &blocking_event));
		chunk->write_backs -= copy->is_put_back;
	}
	return r;
}
