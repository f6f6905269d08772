/* SPDX-License-Identifier: MIT */
/* Divides whole cores among those who want them. */
#pragma once

#include "lib/map/topology/topology.h"

struct claimant {
	struct cpuset near; /* what it would like */
	int node; /* from which the distance to any other cores counts; or UNKNOWN */
	struct cpuset cpus; /* what it gets */
	bool shares; /* its core with another */
};

/* Each gets at least one of the pool's cores, and they share only if those are too few. */
int cores_divide(const struct gputopo_topology *topology, const struct cpuset *pool,
		 struct claimant *claimants, size_t count);
