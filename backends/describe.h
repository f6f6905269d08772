/* SPDX-License-Identifier: MIT */
/*
 * The late sources. Each starts its driver, and fills its own descriptor of every accelerator that
 * it knows. They fail with the error set if the driver cannot be used.
 */
#pragma once

#include "lib/map/topology/topology.h"

/* It also adds the links between NVIDIA's cards. */
int nvml_describe(struct gputopo_topology *topology);
int cuda_describe(struct gputopo_topology *topology);
int opencl_describe(struct gputopo_topology *topology);

/* The same, but it also adds an accelerator for each device that matches none. */
int opencl_describe_and_add(struct gputopo_topology *topology);

/* The bytes that are free now, or UNKNOWN. NVML must have described the accelerator. */
int64_t nvml_available_memory(const struct gputopo_accel *accel);

/* 16 bytes in the form 8-4-4-4-12. */
#define UUID_TEXT_SIZE 37

static inline void uuid_format(const void *uuid, char text[UUID_TEXT_SIZE])
{
	static const char digits[] = "0123456789abcdef";
	const unsigned char *bytes = uuid;

	for (size_t i = 0; i < 16; i++) {
		if (i >= 4 && i <= 10 && i % 2 == 0)
			*text++ = '-';
		*text++ = digits[bytes[i] >> 4];
		*text++ = digits[bytes[i] & 15];
	}
	*text = '\0';
}
