/* SPDX-License-Identifier: MIT */
/* Which CPU the machine has. */
#pragma once

#include "lib/map/topology/topology.h"

/* Keys of the CPU's capabilities. */
#define CPU_FAMILY_KEY "cpu.family"
#define CPU_MODEL_KEY "cpu.model"

/* The numbers are as /proc/cpuinfo has them. Each may be UNKNOWN, and the vendor NULL. */
void processor_note(struct gputopo_topology *topology, const char *vendor, int64_t family,
		    int64_t model);
