/* SPDX-License-Identifier: MIT */
/* A queue's work that needs a thread, and so goes into its task queue. */
#pragma once

#include "lib/mover/device/queue.h"

/* Has a thread call the function after the other tasks of the queue, which is an internal one. */
int queue_add_task(struct gputopo_queue *queue, int (*function)(void *data), void *data,
		   struct gputopo_event **event);

struct deferred_work {
	/* It queues its work on the proxy, since the stream itself stays the application's. */
	int (*run)(struct gputopo_queue *proxy, const void *data);
	void (*release)(const void *data); /* may be NULL; called whatever fails */
	size_t size; /* the bytes that it copies */
	uint64_t disk; /* that it reads or writes; or 0 */
};

/*
 * Has a thread run the work on a copy of the data, after the queue's tasks and its stream's work.
 * Behind a failure that the application did not yet know of, the work fails without running.
 */
int queue_defer(struct gputopo_queue *queue, struct deferred_work work, const void *data,
		size_t size, struct gputopo_event **event);

/* Records an event that follows the queue's tasks too. While there are any, it is a task's. */
int queue_record_all(struct gputopo_queue *queue, struct gputopo_event **event);

/* Records such an event, which also reports any failure of those tasks. */
int queue_record_outcome(struct gputopo_queue *queue, struct gputopo_event **event);
