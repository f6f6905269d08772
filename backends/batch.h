/* SPDX-License-Identifier: MIT */
/* What a batch's kernel is given. The kernels include this too. */
#pragma once

#include <stdint.h>

/* By the addresses that the device uses. */
struct piece {
	uint64_t to, from, size;
};

struct strides {
	uint64_t start, row, plane;
};

struct strided {
	struct strides to, from;
	uint64_t width, height, depth;
};
