/* SPDX-License-Identifier: MIT */
/* A stream of the back end: the application's, or one that the library uses itself. */
#pragma once

#include "lib/mover/device/event.h"

struct gputopo_queue {
	struct gputopo_device *device;
	void *stream;
	bool wrapped;
	uint64_t serial; /* never reused, unlike addresses and the driver's handles */
	atomic_size_t views;
	_Atomic(uint64_t) partners; /* the set of other devices that it has waited for */
	_Atomic(struct gputopo_event *) last_probe; /* that did not complete in time */
	void *l2_window; /* the back end's, under the device's lock */
	_Atomic(struct arena *) arena; /* the memory layer's */
	_Atomic(struct bridge *) bridge; /* the transfer layer's */
	struct list link; /* if the application has it */
};

int queue_new(struct gputopo_device *device, struct gputopo_queue **queue);

/* Waits for its work first. */
void queue_free(struct gputopo_queue *queue);

/* Fails for NULL, in a child of fork(), and while the queue is being captured into a graph. */
int queue_check(const struct gputopo_queue *queue);

/* 1 if it is known to have no work left, and is not being captured. */
int queue_is_idle(const struct gputopo_queue *queue);

/*
 * Has the function queue its work, and waits for that if the queue was idle. Where the runtime
 * cannot be asked, the earlier work is given a moment to end.
 */
int queue_complete_if_idle(struct gputopo_queue *queue,
			   int (*function)(struct gputopo_queue *queue, const void *data),
			   const void *data);

int queue_finish(struct gputopo_queue *queue);
int queue_record(struct gputopo_queue *queue, struct gputopo_event **event);
int queue_wait(struct gputopo_queue *queue, struct gputopo_event *event);

/* Holds the queue's later work back until the leader's so far is done. */
int queue_follow(struct gputopo_queue *queue, struct gputopo_queue *leader);

static inline int queue_copy(struct gputopo_queue *queue, const struct copy *copy)
{
	return BACKEND(queue->device, stream_copy, queue->stream, copy);
}

/* Undoes its window, if it has one. */
int queue_release_l2(struct gputopo_queue *queue);

/* Waits for the queue after a failure, and keeps that failure's code and message. */
int queue_abandon(struct gputopo_queue *queue, int failure);

void queues_free_all(struct gputopo_device *device);
