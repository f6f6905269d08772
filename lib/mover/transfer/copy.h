/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/transfer/place.h"

/* Does the work of gputopo_copy() for a segment that has been checked and is not empty. */
int copy_segment(struct gputopo_queue *queue, const struct segment *segment, unsigned int flags);
