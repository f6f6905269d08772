/* SPDX-License-Identifier: MIT */
/* Whether this process may use each accelerator. It is the last of the late sources. */
#pragma once

#include "lib/topology/topology.h"

/* Whether CUDA must have described them first: only it knows the order that its mask counts in. */
bool access_needs_cuda(const struct gputopo_topology *topology);

int access_describe(struct gputopo_topology *topology);
