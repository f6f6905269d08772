/* SPDX-License-Identifier: MIT */
/* The device's caches. */
#pragma once

#include "lib/mover/device/queue.h"

#define LEVEL_FLAGS (GPUTOPO_TO_L2 | GPUTOPO_TO_L1)
#define STRATEGY_FLAGS \
	(GPUTOPO_STRATEGY_SEQUENTIAL | GPUTOPO_STRATEGY_RANDOM | GPUTOPO_STRATEGY_ADAPTIVE)
#define PRIORITY_FLAGS (GPUTOPO_PRIORITY_LOW | GPUTOPO_PRIORITY_HIGH)
#define HINT_FLAGS (GPUTOPO_HINT_READ_ONCE | GPUTOPO_HINT_READ_MOSTLY | GPUTOPO_HINT_WRITE_MOSTLY)

/* Checks a prefetch's queue and flags, and lowers the level in them to one that can be had. */
int level_check(struct gputopo_queue *queue, unsigned int *flags);

/* Loads device memory into L2, and gives the level that it got. */
int level_load(struct gputopo_queue *queue, const char *address, size_t size, unsigned int flags);
