/* SPDX-License-Identifier: MIT */
/* The GPUs that a process can see, after its device files and each runtime's mask. */
#pragma once

#include "lib/map/cluster/model.h"

/* Writes why the process may not open the GPU, if it may not. */
typedef void (*forbid_fn)(const struct gputopo_accel *accel, char why[WHY_MAX]);

/* It starts no driver, and no other thread may meanwhile. forbid may be NULL. */
int sight_take(const struct gputopo_topology *topology, variable_fn get, forbid_fn forbid,
	       struct sight *sight);
void sight_clear(struct sight *sight);

/* Whether only NVML can name some GPU, and whether only CUDA knows its own order. */
bool sight_needs_nvml(const struct gputopo_topology *topology, variable_fn get);
bool sight_needs_cuda(const struct gputopo_topology *topology, variable_fn get);

/* Gives the visibility variables of the environment, and no others. */
const char *sight_variable(const char *name);
