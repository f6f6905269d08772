/* SPDX-License-Identifier: MIT */
#pragma once

#include <gputopo.h>

/* Prints a topology as JSON. gpu-topo(1) lists the keys. */
int snapshot_print(const struct gputopo_topology *topology);
