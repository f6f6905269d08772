/* SPDX-License-Identifier: MIT */
/* Pageable memory, moved by several threads. */
#pragma once

#include "lib/mover/device/device.h"

/*
 * Starts at once, in no queue's order. The size is not 0. With on_host, the copy's memory is the
 * host's too. When it returns, even with an error, nothing is in flight.
 */
int staging_copy(struct gputopo_device *device, const struct copy *copy, bool on_host);
