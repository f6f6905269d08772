/* SPDX-License-Identifier: MIT */
/* Many small segments on one device, as the tables of its kernel. */
#pragma once

#include "lib/mover/transfer/place.h"

/* Copies up to PIECES_MAX segments, each of which needs only the queue's device. */
int scatter(struct gputopo_queue *queue, const struct segment *segments, size_t count,
	    unsigned int flags);

/* Gives the address by which the device's kernels reach all that much of the place, or NULL. */
int scatter_reach(struct gputopo_device *device, const struct place *place, size_t size,
		  char **address);
