/* SPDX-License-Identifier: MIT */
/*
 * Gives memory back to a driver, in the background. CUDA does that only when the device has no
 * work left, and holds up every other thread's calls meanwhile. So it waits for an idle moment.
 */
#pragma once

#include "lib/base/task-queue.h"
#include "lib/mover/device/device.h"

/* A release is a member of the thing that is to go. */
struct release {
	void (*run)(struct release *release);
	struct list entry;
};

struct reaper {
	struct gputopo_device *device;
	pthread_mutex_t lock;
	struct list waiting;
	struct task_queue *task_queue;
	atomic_bool was_refused; /* an idle moment, since the pools were last tended */
};

int reaper_init(struct reaper *reaper, struct gputopo_device *device);

/* Finishes the reaper's work, and frees it. It may have failed to start. */
void reaper_clear(struct reaper *reaper);

/* Returns whether giving memory back now would hold nobody up, as far as the queues tell. */
bool reaper_has_idle_moment(struct reaper *reaper);

void reaper_add(struct reaper *reaper, struct release *release);

/* Takes back a release that has not begun and that the function accepts, or returns NULL. */
struct release *reaper_reclaim(struct reaper *reaper,
			       bool (*fits)(const struct release *release, const void *data),
			       const void *data);

bool reaper_has_work(struct reaper *reaper);

/* Starts on all that was added. With grace it waits briefly, which is enough on an idle device. */
void reaper_start(struct reaper *reaper, bool gives_grace);

/* Runs all releases, and waits for them. */
void reaper_finish(struct reaper *reaper);
