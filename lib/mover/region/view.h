/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/region/model.h"

/* Beside the public flags: the library's own use, which is no access to learn from. */
#define VIEW_UNSEEN (1U << 31)

/* As gputopo_region_acquire(), for arguments that have been checked. */
int view_acquire(struct gputopo_region *region, struct gputopo_queue *queue, struct range range,
		 unsigned int flags, struct gputopo_view **view);
