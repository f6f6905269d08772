/* SPDX-License-Identifier: MIT */
/* A bounded set of staging lanes. One thread uses a lane at a time. */
#pragma once

#include "lib/mover/device/queue.h"
#include "lib/mover/memory/registry.h"

/* The CPU works on one slot while the device works on the other. */
#define LANE_SLOTS 2

/* A queue each spares events, whose calls contend for the driver's locks. */
struct slot {
	char *memory; /* pinned, and staging-chunk long */
	struct gputopo_queue *queue;
};

struct lane {
	struct slot slots[LANE_SLOTS];
	struct pages pages;
	struct list link;
};

/* Lanes are made when first needed, up to one for each of the device's threads. */
int lanes_new(struct gputopo_device *device, struct lanes **lanes);
void lanes_free(struct lanes *lanes);

/* Waits while all are taken. A lane is idle when it is taken and when it is given back. */
int lane_take(struct lanes *lanes, struct lane **lane);
void lane_give_back(struct lanes *lanes, struct lane *lane);
