/* SPDX-License-Identifier: MIT */
/* The cores of a set of CPUs. */
#pragma once

#include "lib/map/topology/topology.h"

struct core_walk {
	const struct gputopo_topology *topology;
	struct cpuset rest; /* the CPUs that are still to come */
	size_t index;

	/* Of the core that it is at. */
	struct cpuset threads;
	int l3;
};

bool core_walk_next(struct core_walk *walk);

/* How many cores have any of the CPUs. */
size_t cores_count(const struct gputopo_topology *topology, const struct cpuset *cpus);

/* Adds the other threads of each core that has any of them. */
void cores_complete(const struct gputopo_topology *topology, struct cpuset *cpus);
