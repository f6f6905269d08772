/* SPDX-License-Identifier: MIT */
/* The pinned allocations that are ours and not the driver's, by address. */
#pragma once

#include <cuda.h>

#include "lib/base/util.h"

struct block {
	char *base;
	size_t size;
	CUdevice device; /* in whose primary context it is registered */
	bool is_portable; /* as the program asked */
};

/* Fails for want of memory. */
bool blocks_add(const struct block *block);

/* Copies out one that overlaps the range. */
bool blocks_find(const void *address, size_t size, struct block *found);

/* Each removes one and gives it to the caller: the one that starts there, or any of a device's. */
bool blocks_take(const void *base, struct block *taken);
bool blocks_take_any(CUdevice device, struct block *taken);
