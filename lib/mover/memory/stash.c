/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/stash.h"

#include "lib/base/clock.h"

/* A queue's stash in each arena of its device's own memory, under that arena's lock. */
struct queue_stashes {
	struct attachment attachment;
	struct stash *in[ARENAS_MAX];
};

static void pass_all(struct stash *stash)
{
	event_drop(&stash->fence);
	stash->passed = stash->epoch++;
	stash->has_frees = false;
}

/* Puts a fence after all its frees, if need be. It cannot while the queue is being captured. */
static void raise_fence(struct stash *stash)
{
	struct gputopo_event *fence;

	if (!stash->has_frees)
		return;
	if (queue_is_idle(stash->owner) > 0) {
		pass_all(stash);
	} else if (queue_check(stash->owner) == 0 && queue_record(stash->owner, &fence) == 0) {
		event_drop(&stash->fence);
		stash->fence = fence;
		stash->fenced = stash->epoch++;
		stash->has_frees = false;
	}
}

static void check_fence(struct stash *stash)
{
	if (stash->fence && event_poll(stash->fence) > 0) {
		event_drop(&stash->fence);
		stash->passed = stash->fenced;
	}
}

/* A fence that is pending stays, or that of a queue which is always busy would never be reached. */
static void sweep(struct stash *stash)
{
	check_fence(stash);
	if (!stash->fence)
		raise_fence(stash);
	if (stash->swept != stash->passed)
		heap_move(&stash->heap, stash->set->shared, stash->passed);
	stash->swept = stash->passed;
}

void stashes_sweep(struct stashes *stashes, const struct stash *but)
{
	stashes->bytes_since_sweep = 0;
	stash_foreach (stash, stashes)
		if (stash != but && stash->owner)
			sweep(stash);
}

/* Its queue has finished. */
static void disown(struct stash *stash)
{
	SPIN_LOCKED(stash->set->lock);

	pass_all(stash);
	sweep(stash);
	stash->owner = NULL;
}

static void queue_stashes_free(struct attachment *attachment)
{
	struct queue_stashes *own = container_of(attachment, struct queue_stashes, attachment);

	for (size_t i = 0; i < ARENAS_MAX; i++)
		if (own->in[i])
			disown(own->in[i]);
	free(own);
}

static struct stash *adopt(struct stashes *stashes, struct gputopo_queue *queue)
{
	struct stash *stash = stashes->first;

	while (stash && stash->owner)
		stash = stash->next;
	if (!stash && (stash = calloc(1, sizeof(*stash)))) {
		stash->set = stashes;
		stash->epoch = 1;
		heap_init(&stash->heap, stashes->shared->spares);
		stash->next = stashes->first;
		stashes->first = stash;
	}
	if (stash)
		stash->owner = queue;
	return stash;
}

int stash_of(struct stashes *stashes, struct gputopo_queue *queue, struct stash **stash)
{
	struct attachment *attachment = queue_attachment(queue, queue_stashes_free);
	struct queue_stashes *own;

	*stash = NULL;
	if (queue->thread)
		return 0;
	if (!attachment) {
		own = calloc(1, sizeof(*own));
		if (!own)
			return error_no_memory();
		own->attachment.free = queue_stashes_free;
		attachment = queue_attach(queue, &own->attachment);
	}
	own = container_of(attachment, struct queue_stashes, attachment);
	if (!own->in[stashes->number])
		own->in[stashes->number] = adopt(stashes, queue);
	*stash = own->in[stashes->number];
	return *stash ? 0 : error_no_memory();
}

void stashes_clear(struct stashes *stashes)
{
	for (struct stash *stash = stashes->first, *next; stash; stash = next) {
		next = stash->next;
		free(stash);
	}
}

static struct gputopo_event *fence_of(struct stash *stash)
{
	SPIN_LOCKED(stash->set->lock);

	raise_fence(stash);
	return event_ref(stash->fence);
}

int stashes_wait(struct stashes *stashes)
{
	int r = 0;

	stash_foreach (stash, stashes) {
		AUTO_EVENT struct gputopo_event *fence = fence_of(stash);

		if (r == 0)
			r = event_wait(fence);
	}
	return r;
}

bool stashes_wait_briefly(struct stashes *stashes, const struct gputopo_queue *but, double seconds)
{
	const double end = seconds_now() + seconds;
	bool any = false;

	stash_foreach (stash, stashes) {
		AUTO_EVENT struct gputopo_event *fence =
			stash->owner != but ? fence_of(stash) : NULL;

		any |= fence != NULL;
		event_wait_briefly(fence, end - seconds_now());
	}
	return any;
}
