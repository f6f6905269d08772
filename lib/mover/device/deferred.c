/* SPDX-License-Identifier: MIT */
/* Work that follows a queue on a thread, and the public calls on a queue's order. */
#include "lib/mover/device/deferred.h"

int queue_add_task(struct gputopo_queue *queue, int (*function)(void *data), void *data,
		   struct gputopo_event **event)
{
	struct task_queue *made = NULL, *other = NULL;

	if (!queue->task_queue) {
		int r = task_queue_new(queue->device->environment->workers, &made);

		if (r < 0)
			return r;
		if (!atomic_compare_exchange_strong(&queue->task_queue, &other, made))
			task_queue_free(made);
	}
	return event_new_task(queue->device, queue->serial, queue->task_queue, function, data,
			      event);
}

struct deferred {
	struct gputopo_queue *queue;
	struct gputopo_event *after;
	struct deferred_work work;
	max_align_t data[];
};

static int run_on_proxy(const struct deferred *deferred)
{
	struct gputopo_queue *queue = deferred->queue;
	int r = queue->proxy ? 0 : queue_new(queue->device, &queue->proxy);

	if (r != 0)
		return r;
	queue->proxy->last_plan = queue->last_plan;
	return queue_conclude(queue->proxy, deferred->work.run(queue->proxy, deferred->data));
}

static int run_and_free(void *data)
{
	AUTO_FREE struct deferred *deferred = data;
	AUTO_EVENT struct gputopo_event *after = deferred->after;
	int r = event_wait(after);

	/* A task without work guards memory, which one refused wait would lose for good. */
	for (int tries = 0; r < 0 && !deferred->work.run && tries < WAIT_TRIES; tries++)
		r = event_wait(after);
	if (r == 0 && deferred->work.run)
		r = task_queue_inherit_failure(deferred->queue->task_queue);
	if (r == 0 && deferred->work.run)
		r = task_report(0);
	if (r == 0 && deferred->work.run)
		r = run_on_proxy(deferred);
	if (deferred->work.release)
		deferred->work.release(deferred->data);
	return r;
}

static int run_when_ready(void *data)
{
	const struct deferred *deferred = data;

	if ((!task_is_awaited() && event_poll(deferred->after) == 0) ||
	    (deferred->work.disk && !task_may_block_on(deferred->work.disk)))
		return TASK_NOT_READY;
	return run_and_free(data);
}

int queue_defer(struct gputopo_queue *queue, struct deferred_work work, const void *data,
		size_t size, struct gputopo_event **event)
{
	struct deferred *deferred = malloc(sizeof(*deferred) + size);
	AUTO_EVENT struct gputopo_event *after = NULL;
	int r = deferred ? queue_record(queue, &after) : error_no_memory();

	if (r == 0) {
		*deferred = (struct deferred){ queue, after, work };
		if (size)
			memcpy(deferred->data, data, size);
		r = queue_add_task(queue, run_when_ready, deferred, event);
	}
	if (r == 0) {
		after = NULL;
		return 0;
	}
	free(deferred);
	if (work.release)
		work.release(data);
	return r;
}

int queue_record_all(struct gputopo_queue *queue, struct gputopo_event **event)
{
	if (task_queue_is_empty(queue->task_queue))
		return queue_record(queue, event);
	return queue_defer(queue, (struct deferred_work){ NULL }, NULL, 0, event);
}

static int do_nothing(struct gputopo_queue *proxy, const void *data)
{
	return 0;
}

int queue_record_outcome(struct gputopo_queue *queue, struct gputopo_event **event)
{
	if (task_queue_is_empty(queue->task_queue) && !task_queue_has_failure(queue->task_queue))
		return queue_record(queue, event);
	return queue_defer(queue, (struct deferred_work){ do_nothing }, NULL, 0, event);
}

static int get_stream(const struct gputopo_queue *queue, enum api api, void **stream)
{
	int r = queue && stream ?
			device_check_api(queue->device, api) :
			error_set(-EINVAL, "the queue, or the place for its stream, is NULL");

	if (r != 0)
		return r;
	queue_share((struct gputopo_queue *)(uintptr_t)queue);
	*stream = queue->stream;
	return 0;
}

int gputopo_queue_get_cuda(const struct gputopo_queue *queue, void **stream)
{
	return get_stream(queue, API_CUDA, stream);
}

int gputopo_queue_get_opencl(const struct gputopo_queue *queue, void **cl_command_queue)
{
	return get_stream(queue, API_OPENCL, cl_command_queue);
}

int gputopo_queue_call(struct gputopo_queue *queue, void (*function)(void *data), void *data)
{
	int r = function && queue ? queue_check(queue) : error_null_argument();

	if (r != 0)
		return r;
	queue_catch_up(queue);
	queue_share(queue);
	return BACKEND(queue->device, stream_call, queue->stream, function, data);
}

int gputopo_queue_record(struct gputopo_queue *queue, struct gputopo_event **event)
{
	int r = event ? queue_check(queue) : error_null_argument();

	if (r == 0)
		r = queue_record_outcome(queue, event);
	if (r == 0)
		device_track(queue->device, &queue->device->events, &(*event)->entry);
	return r;
}

int gputopo_queue_wait_event(struct gputopo_queue *queue, struct gputopo_event *event)
{
	int r = event ? device_check(event->device) : error_null_argument();

	if (r == 0)
		r = queue_check(queue);
	return r < 0 ? r : queue_wait(queue, event);
}

int gputopo_device_finish(struct gputopo_device *device)
{
	int r = device_check(device);

	if (r == 0 && !device->backend->finishes_all)
		return error_set(
			-ENOTSUP,
			"the back end of %s is %s, which cannot wait for a whole device; finish each queue",
			device->id, device->backend->name);
	return r != 0 ? r : queues_finish_all(device);
}
