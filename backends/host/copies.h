/* SPDX-License-Identifier: MIT */
/* The CPU's copies. Each function is a back-end operation. */
#pragma once

#include "backends/backend.h"

int host_stream_copy(void *device, void *stream, const struct copy *copy);
int host_stream_move(void *device, void *stream, const struct move *move);
int host_stream_zero(void *device, void *stream, void *address, size_t size);
int host_stream_pieces(void *device, void *stream, const struct piece *pieces, size_t count);
int host_stream_strided(void *device, void *stream, const struct strided *block);
