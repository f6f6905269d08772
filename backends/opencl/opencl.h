/* SPDX-License-Identifier: MIT */
/* What only the OpenCL back end has. The driver must have been started. */
#pragma once

#include "backends/backend.h"

/* The back end's index for a platform's device, or for a cl_device_id; -ENODEV if there is none. */
int opencl_index_at(int64_t platform, int64_t index);
int opencl_index_of(const void *id);

bool opencl_is_gpu(int index);

/* As the back end's open(), but in the application's cl_context. */
int opencl_open_in(int index, void *context, void **device);

void opencl_get_objects(void *device, void **context, void **id);
