/* SPDX-License-Identifier: MIT */
/* OpenCL's buffers. Each function is a back-end operation. */
#pragma once

#include "backends/backend.h"

int opencl_free_memory(void *device, size_t *bytes);
int opencl_memory_new(void *device, size_t size, void **memory);
int opencl_memory_check(void *device, void *memory, size_t size);
int opencl_memory_free(void *device, void *memory, size_t size);
int opencl_part_new(void *device, void *memory, size_t offset, size_t size, void **part);
void opencl_part_free(void *device, void *part);

int opencl_pin(void *device, void *address, size_t size, enum pinning pinning, void **memory);
int opencl_unpin(void *device, void *address, void *memory, bool in_place);

int opencl_space_granule(void *device, size_t *granule);
int opencl_span_commit(void *device, struct span *span);
int opencl_span_decommit(void *device, const struct span *span);
int opencl_span_move(void *device, const struct span *from, struct span *to);
