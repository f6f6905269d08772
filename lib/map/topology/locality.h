/* SPDX-License-Identifier: MIT */
/* What is near a NUMA node. The node may be UNKNOWN. */
#pragma once

#include "lib/map/topology/topology.h"

/* The node's CPUs, else those of the closest nodes that have some, else all. */
void locality_nearest_cpus(const struct gputopo_topology *topology, int node, struct cpuset *cpus);

/* The same, of the nodes that have any of those CPUs. */
void locality_nearest_among(const struct gputopo_topology *topology, int node,
			    const struct cpuset *among, struct cpuset *cpus);

/*
 * The node, or the closest one with host memory, of those that are allowed unless that is NULL.
 * UNKNOWN for an unknown node, unless that leaves no choice.
 */
int locality_nearest_memory(const struct gputopo_topology *topology, int node,
			    const struct cpuset *allowed);

/* 0 to itself, and INT_MAX if it is unknown. */
int locality_distance(const struct gputopo_topology *topology, int from, int to);

int locality_node_of_cpu(const struct gputopo_topology *topology, int cpu);

/* The one node that has any of these CPUs; else UNKNOWN. */
int locality_node_of_cpus(const struct gputopo_topology *topology, const struct cpuset *cpus);
