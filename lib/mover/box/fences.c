/* SPDX-License-Identifier: MIT */
#include "lib/mover/box/fences.h"

#include "lib/base/error.h"

/* A queue's boxes beyond these become one, which is waited for more often than need be. */
#define BOXES_OF_A_QUEUE 8

static void drop(struct fences *fences, size_t index)
{
	event_drop(&fences->all[index].event);
	fences->all[index] = fences->all[--fences->count];
}

static void drop_completed(struct fences *fences)
{
	for (size_t i = fences->count; i-- > 0;)
		if (event_poll(fences->all[i].event) > 0)
			drop(fences, i);
}

int fences_reserve(struct fences *fences)
{
	struct fence *all;

	/* This keeps the set small when queues come and go, and old boxes from being merged. */
	if (fences->count == fences->capacity || fences->count >= BOXES_OF_A_QUEUE)
		drop_completed(fences);
	if (fences->count < fences->capacity)
		return 0;
	all = reallocarray(fences->all, fences->capacity + 2, sizeof(*all));
	if (!all)
		return error_no_memory();
	fences->all = all;
	fences->capacity += 2;
	return 0;
}

static bool are_of_one_queue(const struct gputopo_event *a, const struct gputopo_event *b)
{
	return a->queue == b->queue && a->device == b->device;
}

void fences_add(struct fences *fences, struct gputopo_event *event, const struct box *box)
{
	struct box whole = *box;
	size_t own = 0;

	for (size_t i = 0; i < fences->count; i++)
		own += are_of_one_queue(fences->all[i].event, event) &&
		       !box_contains(box, &fences->all[i].box);
	for (size_t i = fences->count; i-- > 0;) {
		if (!are_of_one_queue(fences->all[i].event, event) ||
		    (own < BOXES_OF_A_QUEUE && !box_contains(box, &fences->all[i].box)))
			continue;
		whole = box_around(&whole, &fences->all[i].box);
		drop(fences, i);
	}
	fences->all[fences->count++] = (struct fence){ event_ref(event), whole };
}

int fence_passed(struct gputopo_event *event, struct gputopo_event **blocking_event)
{
	int r = event_poll(event);

	if (r != 0)
		return r < 0 ? r : 0;
	*blocking_event = event_ref(event);
	return -EAGAIN;
}

static int fences_can_precede(const struct fences *fences, const struct box *box,
			      const struct gputopo_queue *queue,
			      struct gputopo_event **blocking_event)
{
	int r = 0;

	for (size_t i = 0; i < fences->count && r == 0; i++)
		if (boxes_overlap(&fences->all[i].box, box) &&
		    (!queue || !queue_can_wait(queue, fences->all[i].event)))
			r = fence_passed(fences->all[i].event, blocking_event);
	return r;
}

int fences_passed(const struct fences *fences, const struct box *box,
		  struct gputopo_event **blocking_event)
{
	return fences_can_precede(fences, box, NULL, blocking_event);
}

int uses_can_precede(const struct uses *uses, const struct gputopo_queue *queue,
		     const struct box *box, const struct box *written,
		     struct gputopo_event **blocking_event)
{
	int r = fences_can_precede(&uses->writes, box, queue, blocking_event);

	return r == 0 && written ?
		       fences_can_precede(&uses->reads, written, queue, blocking_event) :
		       r;
}

static int fences_precede(const struct fences *fences, const struct box *box,
			  struct gputopo_queue *queue)
{
	int r = 0;

	for (size_t i = 0; i < fences->count && r == 0; i++)
		if (boxes_overlap(&fences->all[i].box, box))
			r = queue_wait(queue, fences->all[i].event);
	return r;
}

int uses_precede(const struct uses *uses, struct gputopo_queue *queue, const struct box *box,
		 const struct box *written)
{
	int r = fences_precede(&uses->writes, box, queue);

	return r == 0 && written ? fences_precede(&uses->reads, written, queue) : r;
}

void fences_clear(struct fences *fences)
{
	for (size_t i = 0; i < fences->count; i++)
		event_drop(&fences->all[i].event);
	free(fences->all);
	*fences = (struct fences){ 0 };
}

void uses_clear(struct uses *uses)
{
	fences_clear(&uses->reads);
	fences_clear(&uses->writes);
}
