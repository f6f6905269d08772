/* SPDX-License-Identifier: MIT */
/* Runs the library's kernels. Each function is a back-end operation. */
#pragma once

#include "backends/backend.h"

int cuda_stream_pieces(void *device, void *stream, const struct piece *pieces, size_t count);
int cuda_stream_strided(void *device, void *stream, const struct strided *block);
int cuda_l2_load(void *device, void *stream, const char *address, size_t size, bool is_held);
