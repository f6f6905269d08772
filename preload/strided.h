/* SPDX-License-Identifier: MIT */
/*
 * Copies of two and three dimensions. The library would move their rows with a kernel, and loading
 * one waits for all of the program's. So here it only packs the rows into pinned memory, or unpacks
 * them, and the driver moves them from there.
 */
#pragma once

#include "preload/gpu.h"
#include "preload/shape.h"

/* A longer row is a copy of its own. */
#define STRIDED_WIDTH_MAX (8 * MIB)

/* Returns NULL once it is complete, or what went wrong. Either way nothing is in flight. */
const char *strided_copy(struct engine *engine, const struct shape *shape, bool is_upload);
