/* SPDX-License-Identifier: MIT */
#include "lib/prefetch/chunk.h"

static int passed(struct gputopo_event *event, struct gputopo_event **obstacle)
{
	int r = event_poll(event);

	if (r != 0)
		return r < 0 ? r : 0;
	*obstacle = event_ref(event);
	return -EAGAIN;
}

static int all_passed(const struct fences *fences, struct gputopo_event **obstacle)
{
	int r = 0;

	for (size_t i = 0; i < fences->count && r == 0; i++)
		r = passed(fences->events[i], obstacle);
	return r;
}

static int start_copy(const struct chunk *chunk, struct gputopo_queue *queue,
		      enum direction direction, struct gputopo_event **done)
{
	const struct copy copy = { direction, chunk->span.address, 0, chunk->host, chunk->size };
	struct gputopo_event *event;
	int r = queue_copy_and_record(queue, &copy, &event);

	if (r < 0)
		return r;
	event_drop(done);
	*done = event;
	return 0;
}

int chunk_fetch(struct chunk *chunk, struct gputopo_queue *uploads, struct gputopo_event **obstacle)
{
	/* Its writes were saved before the host could make it stale, but reads may be going on. */
	int r = all_passed(&chunk->reads, obstacle);

	if (r == 0)
		r = start_copy(chunk, uploads, UPLOAD, &chunk->arrival);
	if (r < 0)
		return r;
	chunk->state = CHUNK_CLEAN;
	chunk->stats->bytes_uploaded += chunk->size;
	return 0;
}

int chunk_save(struct chunk *chunk, struct gputopo_queue *downloads,
	       struct gputopo_event **obstacle)
{
	int r;

	if (chunk->state != CHUNK_DIRTY)
		return 0;
	r = all_passed(&chunk->writes, obstacle);
	if (r == 0)
		r = start_copy(chunk, downloads, DOWNLOAD, &chunk->saving);
	if (r < 0)
		return r;
	chunk->state = CHUNK_CLEAN;
	chunk->stats->bytes_downloaded += chunk->size;
	return 0;
}

int chunk_precede(const struct chunk *chunk, struct gputopo_queue *queue, bool writing)
{
	int r = queue_wait(queue, chunk->arrival);

	if (r == 0)
		r = fences_precede(&chunk->writes, queue);
	if (r == 0 && writing)
		r = fences_precede(&chunk->reads, queue);
	if (r == 0 && writing)
		r = queue_wait(queue, chunk->saving);
	return r;
}

int chunk_ready_for_host(const struct chunk *chunk, bool writing, struct gputopo_event **obstacle)
{
	int r = passed(chunk->saving, obstacle);

	if (r == 0 && writing)
		r = passed(chunk->arrival, obstacle);
	return r;
}

int chunk_at_rest(const struct chunk *chunk, struct gputopo_event **obstacle)
{
	const struct fences *uses[] = { &chunk->reads, &chunk->writes };
	int r = chunk_ready_for_host(chunk, true, obstacle);

	for (size_t i = 0; i < ARRAY_SIZE(uses) && r == 0; i++)
		r = all_passed(uses[i], obstacle);
	return r;
}

void chunk_reset(struct chunk *chunk)
{
	event_drop(&chunk->arrival);
	event_drop(&chunk->saving);
	fences_clear(&chunk->reads);
	fences_clear(&chunk->writes);
	chunk->state = CHUNK_ABSENT;
	chunk->prefetched = false;
}
