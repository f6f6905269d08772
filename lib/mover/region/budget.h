/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/device/device.h"

/* Evicts about that much, for an allocation that failed. Whether it freed any. */
bool budget_give_way(struct gputopo_device *device, size_t bytes);
