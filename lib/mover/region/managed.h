/* SPDX-License-Identifier: MIT */
/* A region over CUDA's managed memory. The driver moves the pages; the library tells it when. */
#pragma once

#include "lib/mover/chunk/model.h"

int managed_acquire(struct gputopo_view *view);
int managed_release(const struct gputopo_view *view);

/* Sends the chunk to the device, unless it has been sent and not used. */
int managed_prefetch(struct chunk *chunk, struct gputopo_device *device);

/* Counts the device's use of the chunk, and says whether it had been sent. */
bool managed_count_use(struct chunk *chunk, const struct gputopo_device *device);

/* The hint is a public flag, or 0 to take the others back. */
int managed_advise(struct gputopo_region *region, struct range range, struct gputopo_device *device,
		   unsigned int hint);

int managed_at_rest(const struct gputopo_region *region, struct gputopo_event **blocking_event);
