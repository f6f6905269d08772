/* SPDX-License-Identifier: MIT */
/* A fence is a queue's last use of a box of some memory. A zeroed set of fences is empty. */
#pragma once

#include "lib/mover/box/box.h"
#include "lib/mover/device/deferred.h"

struct fence {
	struct gputopo_event *event;
	struct box box;
};

struct fences {
	struct fence *all;
	size_t count, capacity;
};

/* The earlier work that a use of some memory may have to follow. */
struct uses {
	struct fences reads, writes;
};

/* Makes sure that the next fence that is added has room, so that adding cannot fail. */
int fences_reserve(struct fences *fences);

/* The event is its queue's newest, so it can stand in for that queue's others. */
void fences_add(struct fences *fences, struct gputopo_event *event, const struct box *box);

void fences_clear(struct fences *fences);

/* Returns 0 if the event has completed, and else -EAGAIN with a reference to it. */
int fence_passed(struct gputopo_event *event, struct gputopo_event **blocking_event);

/* Does the same for each fence that overlaps the box. */
int fences_passed(const struct fences *fences, const struct box *box,
		  struct gputopo_event **blocking_event);

/*
 * A use of a box follows the earlier writes to it, and also the earlier reads of the box that it
 * writes, which may be NULL. This returns 0 once each of those has completed, or is one that the
 * queue's stream can wait for by itself. The queue may be NULL.
 */
int uses_can_precede(const struct uses *uses, const struct gputopo_queue *queue,
		     const struct box *box, const struct box *written,
		     struct gputopo_event **blocking_event);

/* Holds the queue's later work back until those earlier uses have completed. */
int uses_precede(const struct uses *uses, struct gputopo_queue *queue, const struct box *box,
		 const struct box *written);

void uses_clear(struct uses *uses);
