/* SPDX-License-Identifier: MIT */
/* These functions check the arguments that the calls on regions share. */
#pragma once

#include "lib/mover/chunk/model.h"

static inline bool region_is_managed(const struct gputopo_region *region)
{
	return region->flags & GPUTOPO_MANAGED;
}

/* Fails for NULL, and in a child of fork(). */
int region_check(const struct gputopo_region *region);

/* Also fails for managed memory, whose pages the library does not move itself. */
int region_check_unmanaged(const struct gputopo_region *region);

/* The device is NULL for the host. flags must have GPUTOPO_READ or GPUTOPO_WRITE. */
int region_check_access(const struct gputopo_region *region, struct gputopo_device *device,
			unsigned int flags);

/* Checks the access, and makes its request. */
int request_of_range(const struct gputopo_region *region, struct gputopo_device *device,
		     struct range range, unsigned int flags, struct request *request);

/* A box's flags may have GPUTOPO_STRICT too. */
int request_of_box(const struct gputopo_region *region, struct gputopo_device *device,
		   const struct gputopo_box *box, unsigned int flags, struct request *request);

/* Returns which of the library's axes a dimension of the application's is. */
static inline size_t shape_axis(const struct gputopo_shape *shape, int dimension)
{
	return (size_t)(shape->order == GPUTOPO_ORDER_C ? shape->dimensions - 1 - dimension :
							  dimension);
}
