/* SPDX-License-Identifier: MIT */
/*
 * What a queue needs to reach past its own device: queues on others, and memory to pass through.
 * Each queue has its own, so one that is held up holds up no other. Its copies follow each other,
 * so they can all use the same memory.
 */
#pragma once

#include "lib/mover/transfer/place.h"

#define BRIDGE_SLOTS 4
#define BRIDGE_PACKING_SIZE MIB

/* Makes it the first time, and locks it. A thread may enter again. */
int bridge_enter(struct gputopo_queue *queue, struct bridge **bridge);
void bridge_leave(struct bridge **bridge);
#define AUTO_BRIDGE CLEANUP(bridge_leave)

/* The queue has finished. */
void bridge_free(struct gputopo_queue *queue);

/* A device has one for each direction, so that they overlap. */
int bridge_helper(struct bridge *bridge, struct gputopo_device *device, enum direction direction,
		  struct gputopo_queue **helper);

/* Waits for every helper after a failure, and keeps that failure's code and message. */
int bridge_abandon(struct bridge *bridge, int failure);

/* Has the function queue its work on that device, in this queue's order. */
int bridge_run_on(struct gputopo_queue *queue, struct gputopo_device *device,
		  int (*function)(struct gputopo_queue *queue, const void *data), const void *data);

/* These two give BRIDGE_SLOTS times staging-chunk bytes. */
int bridge_device_memory(struct bridge *bridge, struct gputopo_device *device, struct place *place);
int bridge_host_memory(struct bridge *bridge, struct gputopo_device *from,
		       struct gputopo_device *to, int node, struct place *place, bool *is_pinned);

/* Plain memory that stays from call to call, since new pages would cost more than a batch. */
enum bridge_workspace { WORKSPACE_LEGS, WORKSPACE_HALVES, WORKSPACE_ROUND, WORKSPACES };

/* Each is always asked for with the same size. NULL, with the error set, if there is no memory. */
void *bridge_workspace(struct bridge *bridge, enum bridge_workspace which, size_t size);

/* Pinned memory with the address that the queue's kernels know it by; NULL if they cannot. */
struct mapped {
	char *host, *on_device;
};

/* BRIDGE_PACKING_SIZE bytes. The queue must be finished before they are used again. */
int bridge_packing(struct bridge *bridge, struct mapped *packing);

/* Room for a table of at most that size too, which the queue's next command reads. */
int bridge_table(struct bridge *bridge, size_t size, struct mapped *table);
