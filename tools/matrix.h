/* SPDX-License-Identifier: MIT */
#pragma once

#include <gputopo.h>

/* With more devices of a kind than this, those that are alike share a row. */
#define LEGIBLE 20

int matrix_print(const struct gputopo_topology *topology);
