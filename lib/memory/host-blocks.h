/* SPDX-License-Identifier: MIT */
/* The host memory that the application has from a context, found by any address inside it. */
#pragma once

#include "lib/device/device.h"

int host_blocks_new(struct host_blocks **blocks);

/* Frees the memory too, so the devices must still be open, and idle. */
void host_blocks_free(struct host_blocks *blocks);

/* Only a block's owner can free it. */
enum block_owner { OWNER_APPLICATION, OWNER_REGION };

/* As pinned_new(). */
int host_block_new(struct gputopo_device *device, size_t size, unsigned int flags,
		   enum block_owner owner, struct gputopo_host_info *pages);
int host_block_free(struct gputopo_device *device, void *base, enum block_owner owner);

/* Bytes from the address on that the device can copy directly as one piece; 0 if it is pageable. */
int host_pinned_extent(struct gputopo_device *device, const void *address, size_t *extent);
