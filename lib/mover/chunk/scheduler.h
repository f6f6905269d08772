/* SPDX-License-Identifier: MIT */
/* The streams that move chunks to and from one device, and the fetches that are in flight. */
#pragma once

#include "lib/mover/chunk/model.h"

void scheduler_init(struct scheduler *scheduler, struct region_manager *manager);

/* The context's regions must be gone. */
void scheduler_stop(struct scheduler *scheduler);

/*
 * Makes the streams, the first time. For this and the functions below, the caller holds the lock.
 */
int scheduler_start(struct scheduler *scheduler);

void flights_add(struct scheduler *scheduler, struct gputopo_event *arrival, size_t bytes);

/* Returns whether so little is in flight that a prefetch may start. */
bool flights_have_room(struct scheduler *scheduler);
