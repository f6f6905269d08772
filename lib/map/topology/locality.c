/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/locality.h"

/* Nodes whose distance is unknown are all equally far. */
static int distance(const struct gputopo_node *from, const struct gputopo_node *to)
{
	int known = node_distance(from, to);

	if (from == to)
		return 0;
	return known < 0 ? INT_MAX : known;
}

int locality_distance(const struct gputopo_topology *topology, int from, int to)
{
	return distance(topology_find_node(topology, from), topology_find_node(topology, to));
}

void locality_nearest_among(const struct gputopo_topology *topology, int node,
			    const struct cpuset *among, struct cpuset *cpus)
{
	const struct gputopo_node *home = topology_find_node(topology, node), *other;
	int best = INT_MAX;

	if (home && cpuset_first_shared(&home->cpus, among) >= 0) {
		*cpus = home->cpus;
		return;
	}
	*cpus = topology->cpus;
	vector_foreach (other, &topology->nodes) {
		if (cpuset_first_shared(&other->cpus, among) < 0 || distance(home, other) > best)
			continue;
		if (distance(home, other) < best)
			*cpus = other->cpus;
		cpuset_unite(cpus, &other->cpus);
		best = distance(home, other);
	}
}

void locality_nearest_cpus(const struct gputopo_topology *topology, int node, struct cpuset *cpus)
{
	locality_nearest_among(topology, node, &topology->cpus, cpus);
}

int locality_nearest_memory(const struct gputopo_topology *topology, int node,
			    const struct cpuset *allowed)
{
	const struct gputopo_node *home = topology_find_node(topology, node), *other, *best = NULL;

	vector_foreach (other, &topology->nodes) {
		if (!node_has_host_memory(other) || (allowed && !cpuset_has(allowed, other->id)))
			continue;
		if (best && !home)
			return UNKNOWN;
		if (!best || distance(home, other) < distance(home, best))
			best = other;
	}
	return best ? best->id : UNKNOWN;
}

int locality_node_of_cpu(const struct gputopo_topology *topology, int cpu)
{
	const struct gputopo_node *node;

	vector_foreach (node, &topology->nodes)
		if (cpuset_has(&node->cpus, cpu))
			return node->id;
	return UNKNOWN;
}

int locality_node_of_cpus(const struct gputopo_topology *topology, const struct cpuset *cpus)
{
	const struct gputopo_node *node;
	int found = UNKNOWN;

	vector_foreach (node, &topology->nodes) {
		if (cpuset_first_shared(&node->cpus, cpus) < 0)
			continue;
		if (found != UNKNOWN)
			return UNKNOWN;
		found = node->id;
	}
	return found;
}
