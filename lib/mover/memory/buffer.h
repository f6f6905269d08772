/* SPDX-License-Identifier: MIT */
/* Buffers, and the queues that may still be using memory which is freed. */
#pragma once

#include "lib/mover/memory/arena.h"

/* Allocates device memory for which no region gives way. */
int buffer_new_if_room(struct gputopo_queue *queue, size_t size, struct gputopo_buffer **buffer);

int last_uses_add_event(const struct gputopo_device *device, struct gputopo_queue *queue,
			struct last_uses *uses);

/*
 * Checks the queues, skipping NULL ones, and marks how far each has got. The free list is the
 * block's, or NULL. The caller drops the events afterwards, even after a failure.
 */
static inline int last_uses_mark(const struct gputopo_device *device,
				 const struct free_list *free_list,
				 struct gputopo_queue *const *queues, size_t count,
				 struct last_uses *uses)
{
	int r = queues || !count ? 0 : error_set(-EINVAL, "the array of last uses is NULL");

	for (size_t i = 0; i < count && r == 0; i++) {
		if (!queues[i])
			continue;
		/* The stream's later work does not follow a task queue, so that needs an event. */
		if (free_list && free_list->owner == queues[i] &&
		    (!queues[i]->task_queue || task_queue_is_empty(queues[i]->task_queue)))
			uses->own_queue = true;
		else
			r = last_uses_add_event(device, queues[i], uses);
	}
	return r;
}

static inline void last_uses_clear(struct last_uses *uses)
{
	if (uses->events)
		event_chain_drop(&uses->events);
}
