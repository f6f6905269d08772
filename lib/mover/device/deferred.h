/* SPDX-License-Identifier: MIT */
/* A queue's work that needs a thread, and so goes into its task queue. */
#pragma once

#include "lib/mover/device/queue.h"

/* Has a thread call the function after the queue's other tasks. Only for an internal stream. */
int queue_add_task(struct gputopo_queue *queue, int (*function)(void *data), void *data,
		   struct gputopo_event **event);

struct deferred_work {
	/* It queues its work on the proxy, since the stream itself stays the application's. */
	int (*run)(struct gputopo_queue *proxy, const void *data);
	void (*release)(const void *data); /* may be NULL; called whatever fails */
	size_t size; /* the bytes that it copies */
	uint64_t disk; /* that it reads or writes; or 0 */
};

/* The same for any queue, also after the stream's work so far, and with a copy of the data. Behind
 * a failure that the application did not yet know of, it does not run, and fails likewise. */
int queue_defer(struct gputopo_queue *queue, struct deferred_work work, const void *data,
		size_t size, struct gputopo_event **event);

/* An event after the task queue too. While there is one, it is a task's. */
int queue_record_all(struct gputopo_queue *queue, struct gputopo_event **event);

/* As queue_record_all(), and it also has any failure in the task queue. */
int queue_record_outcome(struct gputopo_queue *queue, struct gputopo_event **event);
