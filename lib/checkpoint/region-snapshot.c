/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/region-snapshot.h"

#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/coherence.h"

/* This many chunks are on their way from a device while one is waited for. */
#define CHUNKS_AHEAD 8

static int bring_to_host(struct chunk *chunk, bool is_prefetch,
			 struct gputopo_event **blocking_event)
{
	int r;

	if (chunk->unsaved != UNSAVED_PRESENT)
		return 0;
	chunk->write_backs += !is_prefetch;
	r = chunk_save(chunk, is_prefetch, blocking_event);
	chunk->write_backs -= !is_prefetch;
	return r;
}

static int read_copy(const struct chunk *chunk, struct gputopo_queue *queue, const struct area *to,
		     const struct box *part)
{
	const struct area copy = snapshot_state(chunk)->copy;
	MANAGER_UNLOCKED(chunk->region->manager);

	return copy.start.device ?
		       area_copy(queue, to, &copy, part, 0) :
		       area_copy_by_cpu(chunk->region->manager->environment, to, &copy, part);
}

static int read_part(struct chunk *chunk, struct gputopo_queue *queue, const struct area *to,
		     const struct box *part, struct gputopo_event **blocking_event)
{
	int r = bring_to_host(chunk, false, blocking_event);

	if (r == 0)
		r = failure_raise(&chunk->region->snapshot->failure);
	if (r != 0 || !chunk->unsaved)
		return r != 0 ? r : read_copy(chunk, queue, to, part);
	r = chunk_ready_for_host_read(chunk, blocking_event);
	if (r != 0)
		return r;
	chunk->is_busy = true;
	r = snapshot_read_host(chunk, to, part);
	chunk_end_busy(chunk);
	return r;
}

static void bring_ahead(struct chunks chunks, struct chunk *chunk)
{
	for (int i = 0; i < CHUNKS_AHEAD && (chunk = chunks_next(chunks, chunk)); i++) {
		AUTO_EVENT struct gputopo_event *event = NULL;

		bring_to_host(chunk, true, &event);
	}
}

int snapshot_take_box(struct snapshot *snapshot, struct gputopo_queue *queue, const struct area *to,
		      const struct box *box, struct chunk **next,
		      struct gputopo_event **blocking_event)
{
	const struct chunks chunks = chunks_touched(snapshot->region, box);

	for (*next = *next ? *next : chunks.first; *next; *next = chunks_next(chunks, *next)) {
		const struct box part = box_common(box, &(*next)->box);
		const int r = read_part(*next, queue, to, &part, blocking_event);

		if (r == -EAGAIN)
			bring_ahead(chunks, *next);
		if (r < 0)
			return r;
		snapshot_note_read(*next, box_size(&part));
	}
	return 0;
}
