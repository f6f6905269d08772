/* SPDX-License-Identifier: MIT */
/* Host pages on a device's NUMA node, pinned for its runtime. */
#pragma once

#include "lib/device/device.h"

/* Not a public flag: the calling thread touches the pages, as it must if it is a worker. */
#define PINNED_BY_CALLER (1U << 31)

/* Takes GPUTOPO_STRICT. Without it, what was settled for is logged and shows in *pages. */
int pinned_new(struct gputopo_device *device, size_t size, unsigned int flags,
	       struct gputopo_host_info *pages);

/* No copy may be using the pages. On failure they are kept, since the driver still has them. */
int pinned_free(struct gputopo_device *device, const struct gputopo_host_info *pages);
