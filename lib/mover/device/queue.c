/* SPDX-License-Identifier: MIT */
#include "lib/mover/device/queue.h"

#include "lib/base/error.h"
#include "lib/base/thread.h"

#define PROBE_SECONDS 0.02

static struct gputopo_queue *allocate(struct gputopo_device *device)
{
	struct gputopo_queue *queue = calloc(1, sizeof(*queue));

	if (queue) {
		queue->device = device;
		queue->serial = ++device->queues_made;
		queue->last_plan = &queue->own_last_plan;
	}
	return queue;
}

int queue_new(struct gputopo_device *device, struct gputopo_queue **queue)
{
	AUTO_FREE struct gputopo_queue *made = allocate(device);
	int r = made ? BACKEND(device, stream_new, &made->stream) : error_no_memory();

	if (r == 0)
		*queue = steal(&made);
	return r;
}

int queue_release_l2(struct gputopo_queue *queue)
{
	LOCKED(&queue->device->l2_lock);

	return queue->l2_window ?
		       BACKEND(queue->device, l2_release, queue->stream, steal(&queue->l2_window)) :
		       0;
}

struct attachment *queue_attach(struct gputopo_queue *queue, struct attachment *attachment)
{
	struct attachment *other;

	attachment->next = queue->attachments;
	while (!(other = queue_attachment(queue, attachment->free)))
		if (atomic_compare_exchange_weak(&queue->attachments, &attachment->next,
						 attachment))
			return attachment;
	attachment->free(attachment);
	return other;
}

static void destroy_one(struct gputopo_queue *queue)
{
	struct gputopo_event *probe = queue->last_probe;

	event_drop(&probe);
	if (queue->l2_window)
		device_report(queue->device, queue_release_l2(queue));
	for (struct attachment *attachment = queue->attachments, *next; attachment;
	     attachment = next) {
		next = attachment->next;
		attachment->free(attachment);
	}
	BACKEND(queue->device, stream_free, queue->stream, queue->wrapped);
	free(queue);
}

static void destroy(struct gputopo_queue *queue)
{
	task_queue_free(queue->task_queue);
	if (queue->proxy)
		destroy_one(queue->proxy);
	destroy_one(queue);
}

static bool is_another_threads(const struct gputopo_queue *queue)
{
	return queue->thread && queue->thread != thread_serial();
}

static int is_capturing(const struct gputopo_queue *queue)
{
	return queue->is_shared && queue->device->backend->captures ?
		       BACKEND(queue->device, stream_capturing, queue->stream) :
		       0;
}

static bool any_is_capturing(struct gputopo_device *device)
{
	LOCKED(&device->lock);

	list_foreach (entry, &device->queues) {
		const struct gputopo_queue *queue =
			container_of(entry, struct gputopo_queue, entry);

		if (!is_another_threads(queue) && is_capturing(queue) > 0)
			return true;
	}
	return false;
}

int queues_finish_all(struct gputopo_device *device)
{
	if (any_is_capturing(device))
		return error_set(-ENOTSUP,
				 "a stream of %s is being captured into a graph, which a wait for "
				 "the whole device would spoil; make this call outside the capture",
				 device->id);
	return device->backend->finish_all(device->handle);
}

/* Any thread may free a queue, also that of one which has ended. */
static int finish_to_free(struct gputopo_queue *queue)
{
	int r = device_check(queue->device);

	if (r == 0 && is_another_threads(queue)) {
		queue_catch_up(queue);
		r = queues_finish_all(queue->device);
	} else if (r == 0) {
		r = queue_drain(queue);
	}
	return r;
}

void queue_free(struct gputopo_queue *queue)
{
	int r;

	if (!queue)
		return;
	r = finish_to_free(queue);
	if (r == 0)
		r = task_queue_take_failure(queue->task_queue);
	/* To wait on a stream that is being captured would spoil the capture. */
	if (r < 0 && r != -ENOTSUP)
		queue_abandon(queue, r);
	device_report(queue->device, r);
	destroy(queue);
}

void queues_free_all(struct gputopo_device *device)
{
	list_foreach (entry, &device->queues) {
		device_forget(device, entry);
		queue_free(container_of(entry, struct gputopo_queue, entry));
	}
}

int queue_is_idle(const struct gputopo_queue *queue)
{
	int r = is_capturing(queue);

	if (r != 0 || !queue->device->backend->knows_when_idle)
		return r < 0 ? r : 0;
	return BACKEND(queue->device, stream_idle, queue->stream);
}

bool queues_are_idle(struct gputopo_device *device)
{
	LOCKED(&device->lock);

	list_foreach (entry, &device->queues) {
		const struct gputopo_queue *queue =
			container_of(entry, struct gputopo_queue, entry);

		if (is_another_threads(queue) || queue_is_idle(queue) <= 0)
			return false;
	}
	return true;
}

/*
 * Returns 1 if the caller may wait for the queue once the probe has completed, or at once if there
 * is no probe.
 */
static int start_probe(struct gputopo_queue *queue, struct gputopo_event **probe)
{
	struct gputopo_event *last;
	int r;

	if (queue->device->backend->knows_when_idle)
		return queue_is_idle(queue);
	/* A probe can be late on an idle queue too, so only a shared queue gets one. */
	if (!queue->is_shared)
		return 1;
	last = atomic_exchange(&queue->last_probe, NULL);
	r = event_poll(last);
	if (r == 0)
		last = atomic_exchange(&queue->last_probe, last);
	event_drop(&last);
	if (r > 0 && (r = queue_record(queue, probe)) == 0)
		return 1;
	return r;
}

int queue_complete_if_idle(struct gputopo_queue *queue,
			   int (*function)(struct gputopo_queue *queue, const void *data),
			   const void *data)
{
	AUTO_EVENT struct gputopo_event *probe = NULL;
	int may_be_idle = start_probe(queue, &probe);
	int r = may_be_idle < 0 ? may_be_idle : function(queue, data);

	if (r < 0 || !may_be_idle)
		return r;
	r = event_wait_briefly(probe, PROBE_SECONDS);
	if (r == 0)
		probe = atomic_exchange(&queue->last_probe, probe);
	return r > 0 ? queue_finish(queue) : r;
}

int queue_check_handle(const struct gputopo_queue *queue)
{
	if (!queue)
		return error_set(-EINVAL, "the queue is NULL");
	if (is_another_threads(queue))
		return error_set(-EINVAL, "the queue is another thread's default stream; "
					  "wrap CU_STREAM_PER_THREAD once in each thread");
	return device_check(queue->device);
}

int queue_check(const struct gputopo_queue *queue)
{
	int r = queue_check_handle(queue);

	if (r == 0)
		r = is_capturing(queue);
	if (r > 0)
		return error_set(-ENOTSUP,
				 "the stream is being captured into a graph, which takes "
				 "only pinned copies; make this call outside the capture");
	return r;
}

int queue_finish(struct gputopo_queue *queue)
{
	int r = BACKEND(queue->device, stream_finish, queue->stream);

	return r < 0 ? r : devices_check_health(queue->device->environment, queue->partners);
}

int queue_drain(struct gputopo_queue *queue)
{
	int r = queue_check(queue);

	if (r != 0)
		return r;
	queue_catch_up(queue);
	return queue_finish(queue);
}

int queue_record(struct gputopo_queue *queue, struct gputopo_event **event)
{
	int r = event_new(queue->device, queue->stream, queue->serial, event);

	if (r == 0) {
		(*event)->partners = queue->partners;
		(*event)->is_private = !queue->is_shared;
	}
	return r;
}

/* A stream must never wait on a thread that has to call a driver, since that can deadlock. */
bool queue_can_wait(const struct gputopo_queue *queue, const struct gputopo_event *event)
{
	return !event->task && devices_share_events(event->device, queue->device);
}

int queue_wait(struct gputopo_queue *queue, struct gputopo_event *event)
{
	if (!event || event->done)
		return 0;
	if (!queue_can_wait(queue, event))
		return event_wait(event);
	if (event->device == queue->device && event->queue == queue->serial)
		return 0;
	if (event->device->environment == queue->device->environment)
		queue->partners |= (event->partners | event->device->bit) & ~queue->device->bit;
	if (!event->is_private)
		queue_share(queue);
	queue_note_work(queue);
	return BACKEND(queue->device, stream_wait, queue->stream, event->handle);
}

int queue_follow(struct gputopo_queue *queue, struct gputopo_queue *leader)
{
	AUTO_EVENT struct gputopo_event *reached = NULL;
	int r;

	if (queue == leader)
		return 0;
	r = queue_record(leader, &reached);
	return r < 0 ? r : queue_wait(queue, reached);
}

int queue_abandon(struct gputopo_queue *queue, int failure)
{
	struct failure kept = { 0 };

	failure_keep(&kept, failure);
	/* A broken device refuses each wait at once. */
	for (int tries = 0; tries < WAIT_TRIES; tries++)
		if (BACKEND(queue->device, stream_finish, queue->stream) == 0)
			break;
	return failure_raise(&kept);
}

int queue_conclude(struct gputopo_queue *queue, int result)
{
	const int r = result < 0 ? result : queue_finish(queue);

	return r < 0 ? queue_abandon(queue, r) : 0;
}

int gputopo_queue_new(struct gputopo_device *device, unsigned int flags,
		      struct gputopo_queue **queue)
{
	int r = queue ? device_check(device) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, 0);
	if (r == 0)
		r = queue_new(device, queue);
	if (r == 0)
		device_track(device, &device->queues, &(*queue)->entry);
	return r;
}

static int wrap(struct gputopo_device *device, enum api api, void *stream,
		struct gputopo_queue **queue)
{
	AUTO_FREE struct gputopo_queue *made = NULL;
	int r = queue ? device_check_api(device, api) :
			error_set(-EINVAL, "the place for the queue is NULL");

	if (r < 0)
		return r;
	made = allocate(device);
	r = made ? BACKEND(device, stream_adopt, stream) : error_no_memory();
	if (r < 0)
		return r;
	made->stream = stream;
	made->wrapped = true;
	made->is_shared = true;
	made->thread = r ? thread_serial() : 0;
	device_track(device, &device->queues, &made->entry);
	*queue = steal(&made);
	return 0;
}

int gputopo_queue_wrap_cuda(struct gputopo_device *device, void *stream,
			    struct gputopo_queue **queue)
{
	return wrap(device, API_CUDA, stream, queue);
}

int gputopo_queue_wrap_opencl(struct gputopo_device *device, void *cl_command_queue,
			      struct gputopo_queue **queue)
{
	return wrap(device, API_OPENCL, cl_command_queue, queue);
}

int gputopo_queue_free(struct gputopo_queue *queue)
{
	int r;

	if (!queue)
		return 0;
	if (queue->views)
		return error_set(-EBUSY, "views are held on the queue; release them first");
	r = finish_to_free(queue);
	/* Such a failure is told only once, and the caller may be a destructor. */
	if (r == 0 && (r = task_queue_take_failure(queue->task_queue)) < 0)
		log_warning(&queue->device->environment->log,
			    "a copy in the background has failed: %s", error_message());
	if (r < 0)
		return r;
	device_forget(queue->device, &queue->entry);
	destroy(queue);
	return 0;
}
