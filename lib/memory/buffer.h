/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/device/device.h"

struct gputopo_buffer {
	struct gputopo_device *device;
	void *memory;
	size_t size;
	bool wrapped;
	struct list link;
};

void buffers_free_all(struct gputopo_device *device);
