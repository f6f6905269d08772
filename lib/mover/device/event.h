/* SPDX-License-Identifier: MIT */
/* A point in a queue. The functions take NULL as an event that has completed. */
#pragma once

#include "lib/base/task-queue.h"
#include "lib/mover/device/device.h"

struct gputopo_event {
	struct gputopo_device *device;
	void *handle; /* the back end's */
	/* Work that a thread does has a task in place of a handle. No stream can wait for that. */
	struct task *task;
	bool is_wrapped; /* the application may record it again */
	bool is_private; /* its queue was not shared when it was recorded */
	bool is_copy; /* its task is a copy with GPUTOPO_ASYNC, */
	size_t copy_size; /* of this many bytes */
	struct gputopo_event *next; /* for its only holder, who may chain several */
	uint64_t queue; /* its serial number: the queue may be gone */
	uint64_t partners; /* as its queue had them */
	atomic_uint references;
	atomic_bool done;
	struct list entry; /* if the application has it */
};

/* Records an event after the stream's work so far. */
int event_new(struct gputopo_device *device, void *stream, uint64_t queue,
	      struct gputopo_event **event);

/* Adds a task to the task queue, and makes an event that completes with it. */
int event_new_task(struct gputopo_device *device, uint64_t queue, struct task_queue *task_queue,
		   int (*function)(void *data), void *data, struct gputopo_event **event);

struct gputopo_event *event_ref(struct gputopo_event *event);

/* Drops the reference in a variable, and sets that to NULL. */
void event_drop(struct gputopo_event **event);
#define AUTO_EVENT CLEANUP(event_drop)

/* These two drop the first event of a chain, which leaves the next in the variable, or all. */
void event_chain_pop(struct gputopo_event **chain);
void event_chain_drop(struct gputopo_event **chain);

int event_poll(struct gputopo_event *event);
int event_wait(struct gputopo_event *event);

/* Returns 1 if the event has completed within that time. */
int event_wait_briefly(struct gputopo_event *event, double seconds);

void events_free_all(struct gputopo_device *device);
