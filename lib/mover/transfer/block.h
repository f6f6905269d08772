/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/transfer/place.h"

/* Copies a block that has been checked and is not empty. The segment has its two starts. */
int copy_block(struct gputopo_queue *queue, const struct segment *starts,
	       const struct strided *shape, unsigned int flags);

/* Returns whether a region's block is a kernel's work, whose first use waits for the device. */
bool block_needs_kernel(const struct strided *shape);
