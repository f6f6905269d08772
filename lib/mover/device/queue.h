/* SPDX-License-Identifier: MIT */
/* A stream of the back end: the application's, or one that the library uses itself. */
#pragma once

#include "lib/mover/device/event.h"

/* A wait can be refused while the work goes on, so one that must succeed is tried this often. */
#define WAIT_TRIES 8

/* What a layer above keeps for a queue. The function also tells one kind from another. */
struct attachment {
	void (*free)(struct attachment *attachment); /* once the queue has finished */
	struct attachment *next;
};

struct gputopo_queue {
	struct gputopo_device *device;
	void *stream;
	bool wrapped;
	/*
	 * The application has its stream or has had it call a function, or it has waited for such a
	 * queue or for a wrapped event. Until then it is never captured, and waits only for the
	 * library's own work and for the device.
	 */
	atomic_bool is_shared;
	atomic_bool was_idle; /* after the last copy, and none has begun since */
	uint64_t thread; /* whose default stream it is; or 0 */
	uint64_t serial; /* never reused, unlike addresses and the driver's handles */
	atomic_size_t views;
	_Atomic(uint64_t) partners; /* the set of other devices that it has waited for */
	_Atomic(struct gputopo_event *) last_probe; /* that did not complete in time */
	void *l2_window; /* the back end's */
	_Atomic(struct task_queue *) task_queue; /* of its work that needs a thread */
	struct gputopo_queue *proxy; /* the stream for that work */
	/* An internal stream points to the union plan_summary of the queue that it serves. */
	_Atomic(uint64_t) *last_plan, own_last_plan;
	_Atomic(struct attachment *) attachments;
	/* The device lists the application's queues. An internal one's owner may use this. */
	struct list entry;
};

static inline struct attachment *queue_attachment(const struct gputopo_queue *queue,
						  void (*kind)(struct attachment *attachment))
{
	struct attachment *attachment = queue->attachments;

	while (attachment && attachment->free != kind)
		attachment = attachment->next;
	return attachment;
}

static inline void queue_note_plan(struct gputopo_queue *queue, uint64_t summary)
{
	atomic_store_explicit(queue->last_plan, summary, memory_order_relaxed);
}

static inline void queue_share(struct gputopo_queue *queue)
{
	atomic_store_explicit(&queue->is_shared, true, memory_order_relaxed);
}

/* These three spare a small copy the question to the driver, which adds a tenth to its time. */
static inline void queue_note_idle(struct gputopo_queue *queue)
{
	atomic_store_explicit(&queue->was_idle, true, memory_order_relaxed);
}

static inline void queue_note_work(struct gputopo_queue *queue)
{
	atomic_store_explicit(&queue->was_idle, false, memory_order_relaxed);
}

static inline bool queue_is_known_idle(const struct gputopo_queue *queue)
{
	return queue->was_idle && !queue->is_shared;
}

/* Returns the queue's attachment of that kind. If it had one already, the given one is freed. */
struct attachment *queue_attach(struct gputopo_queue *queue, struct attachment *attachment);

int queue_new(struct gputopo_device *device, struct gputopo_queue **queue);

/* Waits for the queue's work, and frees it. */
void queue_free(struct gputopo_queue *queue);

/* Fails for NULL, in a child of fork(), and for another thread's default stream. */
int queue_check_handle(const struct gputopo_queue *queue);

/* Fails in those cases, and while the queue is being captured into a graph. */
int queue_check(const struct gputopo_queue *queue);

/* Returns 1 if the queue is known to have no work left, and is not being captured. */
int queue_is_idle(const struct gputopo_queue *queue);

/*
 * Has the function queue its work, and waits for that if the queue was idle. Where the runtime
 * cannot be asked, it always waits for a queue that is not shared. A shared queue may be waiting
 * for the caller, so its earlier work is given only a moment to end.
 */
int queue_complete_if_idle(struct gputopo_queue *queue,
			   int (*function)(struct gputopo_queue *queue, const void *data),
			   const void *data);

/* These two are about the stream alone, without the task queue. */
int queue_finish(struct gputopo_queue *queue);
int queue_record(struct gputopo_queue *queue, struct gputopo_event **event);

/* Checks the queue, and waits for its tasks and its stream. A task's failure is left for later. */
int queue_drain(struct gputopo_queue *queue);

/* Waits for the task queue, so that what goes on the stream next follows it. */
static inline void queue_catch_up(struct gputopo_queue *queue)
{
	if (queue->task_queue)
		task_queue_finish(queue->task_queue);
}

/* Blocks, unless the stream can wait for the event by itself. */
int queue_wait(struct gputopo_queue *queue, struct gputopo_event *event);

bool queue_can_wait(const struct gputopo_queue *queue, const struct gputopo_event *event);

/* Holds the queue's later work back until the leader's so far is done. */
int queue_follow(struct gputopo_queue *queue, struct gputopo_queue *leader);

/* Waits for all of a CUDA device's streams. Fails with -ENOTSUP while a queue is being captured. */
int queues_finish_all(struct gputopo_device *device);

static inline int queue_copy(struct gputopo_queue *queue, const struct copy *copy)
{
	queue_note_work(queue);
	return BACKEND(queue->device, stream_copy, queue->stream, copy);
}

/* Undoes the queue's L2 window, if it has one. */
int queue_release_l2(struct gputopo_queue *queue);

/* Waits for the queue after a failure, and keeps that failure's code and message. */
int queue_abandon(struct gputopo_queue *queue, int failure);

/* Takes the result of queuing some work, and waits in any case. Returns the first failure, or 0. */
int queue_conclude(struct gputopo_queue *queue, int result);

/*
 * Returns whether the application's queues are known to be idle. Another thread's default stream
 * cannot be asked.
 */
bool queues_are_idle(struct gputopo_device *device);

void queues_free_all(struct gputopo_device *device);
