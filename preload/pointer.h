/* SPDX-License-Identifier: MIT */
/* What the driver and the kernel know of an address. */
#pragma once

#include "preload/gpu.h"

enum memory { MEMORY_UNKNOWN, MEMORY_PAGEABLE, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_MANAGED };

/* MEMORY_UNKNOWN if the driver will not say. */
enum memory pointer_classify(uintptr_t address);

/* Fails unless the whole range is plain memory of the current GPU, which it may read and write. */
enum outcome pointer_check_device_range(const struct current *current, uintptr_t address,
					size_t size);

/* Adds a copy's bytes to the tally of near and far memory, by a sample of its pages. */
void pointer_tally_distance(uintptr_t address, size_t span, size_t bytes, int home_node);
