/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/fences.h"

#include "lib/base/error.h"

/* Keeps the set small when queues come and go. */
static void drop_completed(struct fences *fences)
{
	for (size_t i = fences->count; i-- > 0;) {
		if (event_poll(fences->events[i]) <= 0)
			continue;
		event_drop(&fences->events[i]);
		fences->events[i] = fences->events[--fences->count];
	}
}

int fences_reserve(struct fences *fences)
{
	struct gputopo_event **events;

	if (fences->count == fences->capacity)
		drop_completed(fences);
	if (fences->count < fences->capacity)
		return 0;
	events = reallocarray(fences->events, fences->capacity + 2, sizeof(void *));
	if (!events)
		return error_no_memory();
	fences->events = events;
	fences->capacity += 2;
	return 0;
}

void fences_add(struct fences *fences, struct gputopo_event *event)
{
	size_t i = 0;

	while (i < fences->count && (fences->events[i]->queue != event->queue ||
				     fences->events[i]->device != event->device))
		i++;
	if (i < fences->count)
		event_drop(&fences->events[i]);
	else
		fences->count++;
	fences->events[i] = event_ref(event);
}

int fence_passed(struct gputopo_event *event, struct gputopo_event **blocking_event)
{
	int r = event_poll(event);

	if (r != 0)
		return r < 0 ? r : 0;
	*blocking_event = event_ref(event);
	return -EAGAIN;
}

int fences_passed(const struct fences *fences, struct gputopo_event **blocking_event)
{
	int r = 0;

	for (size_t i = 0; i < fences->count && r == 0; i++)
		r = fence_passed(fences->events[i], blocking_event);
	return r;
}

int fences_can_precede(const struct fences *fences, const struct gputopo_queue *queue,
		       struct gputopo_event **blocking_event)
{
	int r = 0;

	for (size_t i = 0; i < fences->count && r == 0; i++)
		if (!queue_can_wait(queue, fences->events[i]))
			r = fence_passed(fences->events[i], blocking_event);
	return r;
}

int fences_precede(const struct fences *fences, struct gputopo_queue *queue)
{
	int r = 0;

	for (size_t i = 0; i < fences->count && r == 0; i++)
		r = queue_wait(queue, fences->events[i]);
	return r;
}

void fences_clear(struct fences *fences)
{
	for (size_t i = 0; i < fences->count; i++)
		event_drop(&fences->events[i]);
	free(fences->events);
	*fences = (struct fences){ 0 };
}
