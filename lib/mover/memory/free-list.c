/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/free-list.h"

#include "lib/base/clock.h"

/* A queue's free list in each arena of its device's own memory, under that arena's lock. */
struct queue_free_lists {
	struct attachment attachment;
	struct free_list *in[ARENAS_MAX];
};

static void pass_all(struct free_list *free_list)
{
	event_drop(&free_list->fence);
	free_list->passed = free_list->epoch++;
	free_list->has_frees = false;
}

/* Puts a fence after the list's frees, if need be. It cannot while the queue is captured. */
static void raise_fence(struct free_list *free_list)
{
	struct gputopo_event *fence;

	if (!free_list->has_frees)
		return;
	if (queue_is_idle(free_list->owner) > 0) {
		pass_all(free_list);
	} else if (queue_check(free_list->owner) == 0 &&
		   queue_record(free_list->owner, &fence) == 0) {
		event_drop(&free_list->fence);
		free_list->fence = fence;
		free_list->fenced = free_list->epoch++;
		free_list->has_frees = false;
	}
}

static void check_fence(struct free_list *free_list)
{
	if (free_list->fence && event_poll(free_list->fence) > 0) {
		event_drop(&free_list->fence);
		free_list->passed = free_list->fenced;
	}
}

/* A fence that is pending stays, or that of a queue which is always busy would never be reached. */
static void sweep(struct free_list *free_list)
{
	check_fence(free_list);
	if (!free_list->fence)
		raise_fence(free_list);
	if (free_list->swept != free_list->passed)
		heap_move(&free_list->heap, free_list->set->shared, free_list->passed);
	free_list->swept = free_list->passed;
}

void free_lists_sweep(struct free_lists *free_lists, const struct free_list *but)
{
	free_lists->bytes_since_sweep = 0;
	free_list_foreach(free_list, free_lists) if (free_list != but && free_list->owner)
		sweep(free_list);
}

/* The free list's queue has finished. */
static void disown(struct free_list *free_list)
{
	SPIN_LOCKED(free_list->set->lock);

	pass_all(free_list);
	sweep(free_list);
	free_list->owner = NULL;
}

static void queue_free_lists_free(struct attachment *attachment)
{
	struct queue_free_lists *own =
		container_of(attachment, struct queue_free_lists, attachment);

	for (size_t i = 0; i < ARENAS_MAX; i++)
		if (own->in[i])
			disown(own->in[i]);
	free(own);
}

static struct free_list *adopt(struct free_lists *free_lists, struct gputopo_queue *queue)
{
	struct free_list *free_list = free_lists->first;

	while (free_list && free_list->owner)
		free_list = free_list->next;
	if (!free_list && (free_list = calloc(1, sizeof(*free_list)))) {
		free_list->set = free_lists;
		free_list->epoch = 1;
		heap_init(&free_list->heap, free_lists->shared->spares);
		free_list->next = free_lists->first;
		free_lists->first = free_list;
	}
	if (free_list)
		free_list->owner = queue;
	return free_list;
}

int free_list_of(struct free_lists *free_lists, struct gputopo_queue *queue,
		 struct free_list **free_list)
{
	struct attachment *attachment = queue_attachment(queue, queue_free_lists_free);
	struct queue_free_lists *own;

	*free_list = NULL;
	if (queue->thread)
		return 0;
	if (!attachment) {
		own = calloc(1, sizeof(*own));
		if (!own)
			return error_no_memory();
		own->attachment.free = queue_free_lists_free;
		attachment = queue_attach(queue, &own->attachment);
	}
	own = container_of(attachment, struct queue_free_lists, attachment);
	if (!own->in[free_lists->number])
		own->in[free_lists->number] = adopt(free_lists, queue);
	*free_list = own->in[free_lists->number];
	return *free_list ? 0 : error_no_memory();
}

void free_lists_clear(struct free_lists *free_lists)
{
	for (struct free_list *free_list = free_lists->first, *next; free_list; free_list = next) {
		next = free_list->next;
		free(free_list);
	}
}

static struct gputopo_event *fence_of(struct free_list *free_list)
{
	SPIN_LOCKED(free_list->set->lock);

	raise_fence(free_list);
	return event_ref(free_list->fence);
}

int free_lists_wait(struct free_lists *free_lists)
{
	int r = 0;

	free_list_foreach(free_list, free_lists)
	{
		AUTO_EVENT struct gputopo_event *fence = fence_of(free_list);

		if (r == 0)
			r = event_wait(fence);
	}
	return r;
}

bool free_lists_wait_briefly(struct free_lists *free_lists, const struct gputopo_queue *but,
			     double seconds)
{
	const double end = seconds_now() + seconds;
	bool any = false;

	free_list_foreach(free_list, free_lists)
	{
		AUTO_EVENT struct gputopo_event *fence =
			free_list->owner != but ? fence_of(free_list) : NULL;

		any |= fence != NULL;
		event_wait_briefly(fence, end - seconds_now());
	}
	return any;
}
