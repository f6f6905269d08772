/* SPDX-License-Identifier: MIT */
/* The last use of something by each queue. All zeros is an empty set. */
#pragma once

#include "lib/mover/device/deferred.h"

struct fences {
	struct gputopo_event **events;
	size_t count, capacity;
};

/* Makes sure that the next fences_add() has room, so that it cannot fail. */
int fences_reserve(struct fences *fences);

/* Replaces the event of the same queue, which this one comes after. */
void fences_add(struct fences *fences, struct gputopo_event *event);

/* 0 if they have completed; else -EAGAIN, with a reference to one that has not. */
int fence_passed(struct gputopo_event *event, struct gputopo_event **blocking_event);
int fences_passed(const struct fences *fences, struct gputopo_event **blocking_event);

/* The same for those that the queue's stream cannot wait for by itself. */
int fences_can_precede(const struct fences *fences, const struct gputopo_queue *queue,
		       struct gputopo_event **blocking_event);

/* Holds the queue's later work back until they have all completed. */
int fences_precede(const struct fences *fences, struct gputopo_queue *queue);

void fences_clear(struct fences *fences);
