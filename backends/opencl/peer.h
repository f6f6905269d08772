/* SPDX-License-Identifier: MIT */
/* Copies between OpenCL's buffers. Each function is a back-end operation. */
#pragma once

#include "backends/backend.h"

int opencl_peer_enable(void *device, void *peer, bool *is_new);
int opencl_stream_move(void *device, void *stream, const struct move *move);
