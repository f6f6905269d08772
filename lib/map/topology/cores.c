/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/cores.h"

#include "lib/map/topology/locality.h"

/*
 * NCCL's XML has CPUs, and no cores. Linux numbers second threads after all the first, so in a node
 * of two equal ranges they go in pairs. If that is wrong, a rank only gets two cores for one.
 */
static void guess_threads(const struct gputopo_topology *topology, int cpu, struct cpuset *threads)
{
	const struct gputopo_node *node =
		topology_find_node(topology, locality_node_of_cpu(topology, cpu));
	const int half = node ? (int)cpuset_count(&node->cpus) / 2 : 0;
	struct cpuset ranges = { 0 };
	int first, second;

	*threads = ranges;
	cpuset_add(threads, cpu);
	if (half < 2)
		return;
	first = cpuset_next(&node->cpus, 0);
	second = cpuset_next(&node->cpus, first + half);
	if (second <= first + half || second + half > CPUSET_MAX)
		return;
	for (int i = 0; i < half; i++) {
		cpuset_add(&ranges, first + i);
		cpuset_add(&ranges, second + i);
	}
	if (cpuset_contains(&ranges, &node->cpus))
		cpuset_add(threads, cpu < second ? cpu - first + second : cpu - second + first);
}

bool core_walk_next(struct core_walk *walk)
{
	const struct gputopo_core *core;

	while ((core = vector_at(&walk->topology->cores, walk->index++))) {
		cpuset_parse_list(core->cpu_list, &walk->threads);
		if (cpuset_first_shared(&walk->threads, &walk->rest) >= 0)
			break;
	}
	if (!core && cpuset_next(&walk->rest, 0) < 0)
		return false;
	if (!core)
		guess_threads(walk->topology, cpuset_next(&walk->rest, 0), &walk->threads);
	walk->l3 = core ? core->l3 : UNKNOWN;
	cpuset_subtract(&walk->rest, &walk->threads);
	return true;
}

size_t cores_count(const struct gputopo_topology *topology, const struct cpuset *cpus)
{
	struct core_walk walk = { topology, *cpus };
	size_t count = 0;

	while (core_walk_next(&walk))
		count++;
	return count;
}

void cores_complete(const struct gputopo_topology *topology, struct cpuset *cpus)
{
	struct core_walk walk = { topology, *cpus };

	while (core_walk_next(&walk))
		cpuset_unite(cpus, &walk.threads);
}
