/* SPDX-License-Identifier: MIT */
/* The host pages of a region that the library makes. */
#pragma once

#include "lib/mover/region/model.h"

/* Zeroed and touched, so that a lack of memory is an error now and not a kill later. */
int backing_new(struct gputopo_region *region);
void backing_free(struct gputopo_region *region);

/* The first time, moves the chunk's pages to their node and pins them for the device. */
int backing_settle(struct chunk *chunk, struct gputopo_device *device);
