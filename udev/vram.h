/* SPDX-License-Identifier: MIT */
/*
 * How much memory of its own one of Intel's cards has, which upstream drivers tell only by ioctl.
 */
#pragma once

#include <stdint.h>

/* drmIoctl(), or a stand-in for it. */
typedef int (*drm_ioctl_fn)(int fd, unsigned long request, void *argument);

/* Of all its tiles. UNKNOWN for an integrated GPU, and for a driver other than xe and i915. */
int64_t vram_size(const char *driver, int fd, drm_ioctl_fn call);
