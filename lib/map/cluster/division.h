/* SPDX-License-Identifier: MIT */
/* Divides whole cores among requests. */
#pragma once

#include "lib/map/topology/topology.h"

struct core_request {
	struct cpuset near; /* preferred CPUs */
	int node; /* from which the distance to any other cores counts; or UNKNOWN */
	struct cpuset cpus; /* the result */
	bool is_oversubscribed; /* another request got the same core */
};

/* Each gets at least one of the pool's cores, and they share only if those are too few. */
int cores_divide(const struct gputopo_topology *topology, const struct cpuset *pool,
		 struct core_request *requests, size_t count);
