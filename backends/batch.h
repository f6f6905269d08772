/* SPDX-License-Identifier: MIT */
/* What the library's kernels are given. The kernels include this too. */
#pragma once

#include <stdint.h>

#define KERNEL_THREADS 256
#define WARP 32
#define CACHE_SECTOR 32
#define PIECES_MAX 4096 /* in one table */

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
