/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/region/hold.h"

/* This is gputopo_region_acquire(), for arguments that have been checked. */
int view_acquire(struct gputopo_region *region, struct gputopo_queue *queue,
		 const struct request *request, struct gputopo_view **view);

/* Releases one of the library's own views, which no caller could release again after a failure. */
int view_release_own(struct gputopo_view *view);
