/* SPDX-License-Identifier: MIT */
/* OpenCL's devices by number. The driver must have been started. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The back end's index for a platform's device, or for a cl_device_id; -ENODEV if there is none. */
int opencl_index_at(int64_t platform, int64_t index);
int opencl_index_of(const void *id);

bool opencl_is_gpu(int index);
