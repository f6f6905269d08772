/* SPDX-License-Identifier: MIT */
#include "lib/sleep/pass.h"

#include "lib/mover/memory/pools.h"

/* Where the device's memory is the host's, scratch memory takes room from the saved copy. */
#define SLOTS_IN_HOST_MEMORY 4

void handover_init(struct handover *handover, size_t total)
{
	*handover = (struct handover){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, total };
}

void handover_add(struct handover *handover, size_t size, bool is_last)
{
	LOCKED(&handover->lock);

	handover->freed += size;
	handover->is_over = is_last;
	pthread_cond_signal(&handover->changed);
}

bool handover_wait(struct handover *handover, size_t wanted, size_t *freed)
{
	if (handover) {
		LOCKED(&handover->lock);

		while (handover->freed < wanted && !handover->is_over)
			pthread_cond_wait(&handover->changed, &handover->lock);
		*freed = handover->freed;
		return *freed >= wanted;
	}
	return false;
}

int pass_check(const struct pass *pass)
{
	return *pass->has_failed ? error_set(-ECANCELED, "another part of the work has failed") : 0;
}

int pass_take_scratch(struct pass *pass, size_t pieces)
{
	const size_t most =
		pass->pool->device->traits.is_unified ? SLOTS_IN_HOST_MEMORY : SLOTS_MAX;
	int r = -ENOMEM;

	for (size_t slots = min_size(pieces, most); slots && r == -ENOMEM; slots /= 2)
		if ((r = reservation_new(pass->pool, slots * SLEEP_PIECE, &pass->scratch)) == 0)
			pass->slots = slots;
	return r;
}

int pass_record(struct gputopo_queue *queue, struct gputopo_event **event)
{
	event_drop(event);
	return queue_record(queue, event);
}

/* gputopo_buffer_wrap() would refuse adopted memory that spans several of the driver's mappings. */
static int wrap(struct gputopo_device *device, void *address, size_t size,
		struct gputopo_buffer **buffer)
{
	struct arena *arena;
	int r = pool_get_arena(pools_of(device)->on_device, &arena);

	return r != 0 ? r : arena_wrap(arena, address, size, buffer);
}

int pass_copy(struct pass *pass, const struct copy *copy, bool is_pinned)
{
	struct gputopo_queue *queue = pass->pool->copies;
	struct gputopo_buffer *buffer;
	int r;

	if (is_pinned)
		return queue_copy(queue, copy);
	r = wrap(queue->device, copy->memory, copy->size, &buffer);
	if (r != 0)
		return r;
	r = copy->direction == UPLOAD ?
		    gputopo_upload(queue, buffer, 0, copy->host, copy->size, 0, NULL) :
		    gputopo_download(queue, copy->host, buffer, 0, copy->size, 0, NULL);
	r = queue_conclude(queue, r);
	gputopo_buffer_free(buffer, NULL);
	return r;
}

/* A durable write goes around the page cache, and has no failure that only shows later. */
int pass_move_file(struct pass *pass, enum direction direction, struct sleep_piece *const *pieces,
		   size_t count)
{
	struct gputopo_file_range ranges[SLEEP_SPAN / SLEEP_PIECE];
	struct sleep_pool *pool = pass->pool;
	struct gputopo_buffer *buffer;
	const struct span *span;
	int r;

	if (!count)
		return 0;
	span = &pieces[0]->span->span;
	r = wrap(pool->device, span->address, span->size, &buffer);
	if (r != 0)
		return r;
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct gputopo_file_range){
			gputopo_place_in(buffer, (size_t)(pieces[i]->address - span->address)),
			pieces[i]->block->offset, pieces[i]->size
		};
	r = direction == UPLOAD ?
		    gputopo_file_read(pool->store.file, pool->copies, ranges, count, 0, NULL) :
		    gputopo_file_write(pool->store.file, pool->copies, ranges, count,
				       GPUTOPO_DURABLE, NULL);
	gputopo_buffer_free(buffer, NULL);
	return r;
}

int pass_finish(struct pass *pass, int result)
{
	struct gputopo_queue *queues[] = { pass->pool->copies, pass->pool->kernels };
	struct failure failure = { 0 };

	failure_keep(&failure, result);
	for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
		failure_keep(&failure, queue_conclude(queues[i], 0));
	for (size_t i = 0; i < SLOTS_MAX; i++) {
		event_drop(&pass->copied[i]);
		event_drop(&pass->computed[i]);
	}
	reservation_free(steal(&pass->scratch));
	return failure_raise(&failure);
}
