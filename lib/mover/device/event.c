/* SPDX-License-Identifier: MIT */
#include "lib/mover/device/event.h"

#include <sched.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"

int event_new(struct gputopo_device *device, void *stream, uint64_t queue,
	      struct gputopo_event **event)
{
	AUTO_FREE struct gputopo_event *made = calloc(1, sizeof(*made));
	int r = made ? BACKEND(device, event_record, stream, &made->handle) : error_no_memory();

	if (r < 0)
		return r;
	made->device = device;
	made->queue = queue;
	atomic_init(&made->references, 1);
	*event = steal(&made);
	return 0;
}

struct gputopo_event *event_ref(struct gputopo_event *event)
{
	if (event)
		atomic_fetch_add(&event->references, 1);
	return event;
}

void event_drop(struct gputopo_event **event)
{
	struct gputopo_event *dropped = steal(event);

	if (!dropped || atomic_fetch_sub(&dropped->references, 1) > 1)
		return;
	BACKEND(dropped->device, event_free, dropped->handle);
	free(dropped);
}

int event_poll(struct gputopo_event *event)
{
	int r;

	if (!event || event->done)
		return 1;
	r = BACKEND(event->device, event_poll, event->handle);
	if (r > 0 && devices_check_health(event->device->environment, event->partners) < 0)
		return -EIO;
	if (r > 0)
		event->done = true;
	return r;
}

int event_wait(struct gputopo_event *event)
{
	int r;

	if (!event || event->done)
		return 0;
	r = BACKEND(event->device, event_wait, event->handle);
	if (r == 0)
		r = devices_check_health(event->device->environment, event->partners);
	if (r == 0)
		event->done = true;
	return r;
}

int event_wait_briefly(struct gputopo_event *event, double seconds)
{
	double start = event ? seconds_now() : 0;
	int r;

	while ((r = event_poll(event)) == 0 && seconds_now() - start < seconds)
		sched_yield();
	return r;
}

void events_free_all(struct gputopo_device *device)
{
	list_foreach (link, &device->events)
		gputopo_event_free(list_entry(link, struct gputopo_event, link));
}

int gputopo_event_poll(struct gputopo_event *event)
{
	int r = event ? device_check(event->device) : error_null_argument();

	return r < 0 ? r : event_poll(event);
}

int gputopo_event_wait(struct gputopo_event *event)
{
	int r = event ? device_check(event->device) : error_null_argument();

	return r < 0 ? r : event_wait(event);
}

void gputopo_event_free(struct gputopo_event *event)
{
	if (!event || device_check(event->device) < 0)
		return;
	device_forget(event->device, &event->link);
	event_drop(&event);
}
