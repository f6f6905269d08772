/* SPDX-License-Identifier: MIT */
/* A point in a queue. The functions take NULL as an event that has completed. */
#pragma once

#include "lib/mover/device/device.h"

struct gputopo_event {
	struct gputopo_device *device;
	void *handle;
	uint64_t queue; /* its serial number: the queue may be gone */
	uint64_t partners; /* as its queue had them */
	atomic_uint references;
	atomic_bool done;
	struct list link; /* if the application has it */
};

/* An event after the stream's work so far. */
int event_new(struct gputopo_device *device, void *stream, uint64_t queue,
	      struct gputopo_event **event);

struct gputopo_event *event_ref(struct gputopo_event *event);

/* Drops the reference in a variable, and sets that to NULL. */
void event_drop(struct gputopo_event **event);
#define AUTO_EVENT CLEANUP(event_drop)

int event_poll(struct gputopo_event *event);
int event_wait(struct gputopo_event *event);

/* 1 if it has completed within that time. */
int event_wait_briefly(struct gputopo_event *event, double seconds);

void events_free_all(struct gputopo_device *device);
