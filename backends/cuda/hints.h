/* SPDX-License-Identifier: MIT */
/* What the driver can be told of data that is coming. Each function is a back-end operation. */
#pragma once

#include "backends/backend.h"

int cuda_l2_hold(void *device, void *stream, const char *address, size_t size, void **window);
int cuda_l2_release(void *device, void *stream, void *window);
int cuda_managed_prefetch(void *device, void *stream, const char *address, size_t size);
int cuda_managed_advise(void *device, const char *address, size_t size, bool read_mostly,
			bool stays);
