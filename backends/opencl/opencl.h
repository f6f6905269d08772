/* SPDX-License-Identifier: MIT */
/* What only the OpenCL back end has. The driver must have been started. */
#pragma once

#include "backends/backend.h"

/* As the back end's open(), but in the application's cl_context. */
int opencl_open_in(int index, void *context, void **device);

void opencl_get_objects(void *device, void **context, void **id);
