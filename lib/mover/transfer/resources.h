/* SPDX-License-Identifier: MIT */
/*
 * A queue's resources are its internal streams on other devices, the memory that its copies pass
 * through, and the tables of its batches. Each queue has its own, so one that is held up holds up
 * no other. Its copies follow each other, so they can all use the same memory.
 */
#pragma once

#include "lib/mover/transfer/transfer.h"

struct resources;

/* Makes the queue's resources the first time, and locks them. A thread may enter again. */
int resources_enter(struct gputopo_queue *queue, struct resources **resources);
void resources_leave(struct resources **resources);
#define AUTO_RESOURCES CLEANUP(resources_leave)

/* Gives an internal stream on the device. Each direction has its own, so that they overlap. */
int resources_stream(struct resources *resources, struct gputopo_device *device,
		     enum direction direction, struct gputopo_queue **stream);

/* Waits for every stream after a failure, and keeps that failure's code and message. */
int resources_abandon(struct resources *resources, int failure);

/* Has the function queue its work on that device, in this queue's order. */
int queue_run_on(struct gputopo_queue *queue, struct gputopo_device *device,
		 int (*function)(struct gputopo_queue *queue, const void *data), const void *data);

/* These two give STAGED_ROUTE_BLOCKS times staging-chunk bytes. */
int resources_device_memory(struct resources *resources, struct gputopo_device *device,
			    bool may_evict, struct place *place);
int resources_host_memory(struct resources *resources, struct gputopo_device *from,
			  struct gputopo_device *to, int node, struct place *place,
			  bool *is_pinned);

/* Plain memory that stays from call to call, since new pages would cost more than a batch. */
enum workspace { WORKSPACE_SEGMENTS, WORKSPACE_HALVES, WORKSPACE_ROUND, WORKSPACES };

/* A workspace always has the same size. Without memory it is NULL, and the error is set. */
void *resources_workspace(struct resources *resources, enum workspace which, size_t size);

/* Pinned memory with the address that the queue's kernels know it by; NULL if they cannot. */
struct mapped {
	char *host, *on_device;
};

/* Returns 1 if the queue's kernels can read its tables, whose memory is pinned the first time. */
int resources_have_tables(struct resources *resources);

/* Gives room for a table of up to PIECES_MAX entries, which the queue's next command reads. */
int resources_table(struct resources *resources, size_t size, struct mapped *table);
