/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/snapshots.h"

#include "lib/base/pages.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/packed.h"

int snapshot_start(struct gputopo_region *region, size_t budget, struct snapshot *snapshot)
{
	*snapshot =
		(struct snapshot){ region, calloc(region->chunk_count, sizeof(*snapshot->chunks)),
				   .limit = budget / disk_chunk_size(region) };
	if (!snapshot->chunks)
		return error_no_memory();
	region->snapshot = snapshot;
	return 0;
}

void snapshot_want(struct snapshot *snapshot, const struct box *box)
{
	const struct chunks chunks = chunks_touched(snapshot->region, box);

	chunk_foreach (chunk, chunks) {
		const struct box part = box_common(box, &chunk->box);

		snapshot_state(chunk)->unread += box_size(&part);
		snapshot->unsaved += !chunk->unsaved;
		chunk->unsaved = UNSAVED_PRESENT;
	}
}

static void note_saved(struct chunk *chunk)
{
	chunk->region->snapshot->unsaved -= chunk->unsaved != UNSAVED_NOTHING;
	chunk->unsaved = UNSAVED_NOTHING;
}

bool snapshot_stop(struct snapshot *snapshot)
{
	if (snapshot->unsaved)
		chunk_foreach (chunk, chunks_all(snapshot->region))
			note_saved(chunk);
	return !snapshot->being_made;
}

void snapshot_fail(struct gputopo_region *region, int failure)
{
	failure_keep(&region->snapshot->failure, failure);
	snapshot_stop(region->snapshot);
}

static struct replica *newer_replica(const struct chunk *chunk, const struct gputopo_device *device)
{
	struct replica *replica = chunk_replica(chunk, device);

	return chunk->unsaved == UNSAVED_PRESENT && chunk->host_is_stale && !chunk->is_busy &&
			       replica && replica->state == REPLICA_VALID ?
		       replica :
		       NULL;
}

size_t snapshot_size_on(const struct snapshot *snapshot, const struct gputopo_device *device)
{
	size_t size = 0;

	chunk_foreach (chunk, chunks_all(snapshot->region))
		size += newer_replica(chunk, device) ? chunk->size : 0;
	return size;
}

static bool can_follow(const struct replica *replica, const struct gputopo_queue *queue)
{
	AUTO_EVENT struct gputopo_event *event = NULL;

	return (!replica->arrival || queue_can_wait(queue, replica->arrival)) &&
	       uses_can_precede(&replica->uses, queue, &replica->chunk->box, NULL, &event) == 0;
}

int snapshot_set_aside_on(struct snapshot *snapshot, struct gputopo_queue *queue, struct place *to,
			  size_t *room)
{
	chunk_foreach (chunk, chunks_all(snapshot->region)) {
		struct replica *replica = newer_replica(chunk, queue->device);
		struct area copy, own;
		int r;

		if (!replica || chunk->size > *room || !can_follow(replica, queue))
			continue;
		copy = area_packed(*to, &chunk->box);
		own = replica_area(replica, queue->device);
		chunk->is_busy = true;
		r = replica_precede(replica, queue, &chunk->box, NULL);
		if (r == 0)
			r = area_copy(queue, &copy, &own, &chunk->box, 0);
		if (r == 0)
			r = manager_fence(chunk->region->manager, queue, &replica->uses.reads,
					  &chunk->box);
		chunk_end_busy(chunk);
		if (r < 0)
			return r;
		snapshot_state(chunk)->copy = copy;
		note_saved(chunk);
		*to = place_after(*to, chunk->size);
		*room -= chunk->size;
	}
	return 0;
}

int snapshot_read_host(const struct chunk *chunk, const struct area *to, const struct box *part)
{
	struct gputopo_region *region = chunk->region;
	const struct host_page *packed = chunk->packed;
	const struct area host = chunk_host_area(chunk);
	const bool is_paged_out = region_is_paged(region) && !chunk->is_loaded;
	MANAGER_UNLOCKED(region->manager);

	return is_paged_out ? chunk_read_stored(chunk, packed, to, part) :
			      area_copy_by_cpu(region->manager->environment, to, &host, part);
}

static int map_pages(struct gputopo_region *region, char **pages)
{
	MANAGER_UNLOCKED(region->manager);

	return backing_map(region->manager, disk_chunk_size(region), pages);
}

/* A failure here is the checkpoint's, and not that of whoever waits to write the chunk. */
static int set_aside(struct chunk *chunk, bool is_prefetch)
{
	struct snapshot *snapshot = chunk->region->snapshot;
	struct snapshot_chunk *state = snapshot_state(chunk);
	int r = 0;

	if (snapshot->spare.count)
		state->pages = snapshot->spare.items[--snapshot->spare.count];
	else
		r = map_pages(chunk->region, &state->pages);
	if (r == 0) {
		state->copy = area_packed((struct place){ NULL, state->pages }, &chunk->box);
		r = snapshot_read_host(chunk, &state->copy, &chunk->box);
	}
	snapshot->being_made--;
	if (r == 0)
		note_saved(chunk);
	else if (r == -ENOMEM && !state->pages)
		snapshot->limit = --snapshot->count;
	else
		snapshot_fail(chunk->region, r);
	return 0;
}

int snapshot_set_aside(struct chunk *chunk, struct gputopo_event **blocking_event)
{
	struct snapshot *snapshot = chunk->region->snapshot;
	int r;

	if (!chunk->unsaved)
		return 0;
	r = chunk_ready_for_host_read(chunk, blocking_event);
	if (r < 0 || snapshot->count >= snapshot->limit)
		return r < 0 ? r : -EAGAIN;
	r = io_task_start(chunk, false, set_aside, blocking_event);
	snapshot->count += r == -EAGAIN;
	snapshot->being_made += r == -EAGAIN;
	return r;
}

void snapshot_note_read(struct chunk *chunk, size_t bytes)
{
	struct snapshot *snapshot = chunk->region->snapshot;
	struct snapshot_chunk *state = snapshot_state(chunk);

	state->unread -= bytes;
	if (state->unread)
		return;
	note_saved(chunk);
	if (state->pages && vector_push(&snapshot->spare, state->pages) == 0) {
		state->pages = NULL;
		snapshot->count--;
	}
}

void snapshot_clear(struct snapshot *snapshot)
{
	const size_t size = disk_chunk_size(snapshot->region);

	for (size_t i = 0; i < snapshot->region->chunk_count; i++)
		if (snapshot->chunks[i].pages)
			pages_unmap(snapshot->chunks[i].pages, size);
	while (snapshot->spare.count)
		pages_unmap(snapshot->spare.items[--snapshot->spare.count], size);
	vector_clear(&snapshot->spare, free);
	free(steal(&snapshot->chunks));
}
