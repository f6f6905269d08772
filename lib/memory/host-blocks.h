/* SPDX-License-Identifier: MIT */
/* The host memory that the application has from a context, found by any address inside it. */
#pragma once

#include "lib/device/device.h"

int host_blocks_new(struct host_blocks **blocks);

/* Frees the memory too, so the devices must still be open, and idle. */
void host_blocks_free(struct host_blocks *blocks);

/* Bytes from the address on that the device can copy directly as one piece; 0 if it is pageable. */
int host_pinned_extent(struct gputopo_device *device, const void *address, size_t *extent);
