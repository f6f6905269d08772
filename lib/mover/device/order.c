/* SPDX-License-Identifier: MIT */
/* The calls that put the application's own work in a queue's order. */
#include "lib/mover/device/deferred.h"

static int get_stream(const struct gputopo_queue *queue, const char *backend, void **stream)
{
	int r = queue && stream ?
			device_check_backend(queue->device, backend) :
			error_set(-EINVAL, "the queue, or the place for its stream, is NULL");

	if (r == 0)
		*stream = queue->stream;
	return r;
}

int gputopo_queue_get_cuda(const struct gputopo_queue *queue, void **stream)
{
	return get_stream(queue, "cuda", stream);
}

int gputopo_queue_get_opencl(const struct gputopo_queue *queue, void **cl_command_queue)
{
	return get_stream(queue, "opencl", cl_command_queue);
}

int gputopo_queue_call(struct gputopo_queue *queue, void (*function)(void *data), void *data)
{
	int r = function && queue ? queue_check(queue) : error_null_argument();

	if (r != 0)
		return r;
	queue_catch_up(queue);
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
