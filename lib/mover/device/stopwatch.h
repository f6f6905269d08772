/* SPDX-License-Identifier: MIT */
/* The time between two points in a queue, by the device's clock. */
#pragma once

#include "lib/mover/device/queue.h"

/* A stopwatch of all zeros is not running. It stays so if the device cannot time that queue. */
struct stopwatch {
	struct gputopo_device *device;
	void *start, *end;
};

void stopwatch_start(struct stopwatch *stopwatch, struct gputopo_queue *queue);
void stopwatch_stop(struct stopwatch *stopwatch, struct gputopo_queue *queue);

/* Returns true, once, when the queue has passed both points. It can then be started again. */
bool stopwatch_read(struct stopwatch *stopwatch, double *seconds);
void stopwatch_clear(struct stopwatch *stopwatch);
