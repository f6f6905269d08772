/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/topology/builder.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

#define CPU_FOLDER "sys/devices/system/cpu"
#define NODE_FOLDER "sys/devices/system/node"

/* The online list, or the numbered folders of a partial recording that lacks it. */
static void read_online(int root, const char *path, const char *prefix, struct cpuset *ids)
{
	AUTO_CLOSEDIR DIR *folder = NULL;
	const char *name;

	if (sysfs_cpus(root, path, "online", NULL, ids))
		return;
	folder = sysfs_folder(root, "%s", path);
	while ((name = sysfs_next(folder, prefix))) {
		struct cpuset id;

		if (cpuset_parse_list(name + strlen(prefix), &id) &&
		    sysfs_number(root, "%s/%s/online", path, name) != 0)
			cpuset_unite(ids, &id);
	}
}

/* The columns follow the online nodes in order, whatever their ids. */
static int read_distances(int root, struct gputopo_node *node, size_t count)
{
	char buffer[NUMA_NODE_MAX * sizeof("255")];
	char *text =
		sysfs_text(root, buffer, sizeof(buffer), NODE_FOLDER "/node%d/distance", node->id);

	if (!text)
		return 0;
	node->distances = calloc(count, sizeof(int));
	if (!node->distances)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		long distance = strtol(text, &text, 10);

		if (distance <= 0 || distance > INT_MAX)
			return 0;
		node->distances[i] = (int)distance;
	}
	if (!*text)
		node->distance_count = count;
	return 0;
}

static int add_node(int root, struct gputopo_topology *topology, int id, const char *folder,
		    const struct cpuset *cpus, struct gputopo_node **node)
{
	char buffer[512];
	int r = builder_add_node(topology, id, cpus, node);

	if (r == 0)
		(*node)->memory = sysfs_kilobytes(
			sysfs_text(root, buffer, sizeof(buffer), "%s/meminfo", folder), "MemTotal");
	return r;
}

static int read_nodes(int root, struct gputopo_topology *topology)
{
	const struct cpuset online = topology->cpus;
	struct cpuset ids, cpus;
	struct gputopo_node *node;

	read_online(root, NODE_FOLDER, "node", &ids);
	/* A kernel without NUMA has no node folder: all of it is node 0. */
	if (!cpuset_count(&ids) && cpuset_count(&online))
		return add_node(root, topology, 0, "proc", &online, &node);

	cpuset_foreach (id, &ids) {
		char folder[sizeof(NODE_FOLDER) + 16];
		int r;

		snprintf(folder, sizeof(folder), NODE_FOLDER "/node%d", id);
		sysfs_cpus(root, folder, "cpulist", "cpumap", &cpus);
		if (cpuset_count(&online))
			cpuset_intersect(&cpus, &online);
		r = add_node(root, topology, id, folder, &cpus, &node);
		if (r == 0)
			r = read_distances(root, node, cpuset_count(&ids));
		if (r < 0)
			return r;
	}
	return 0;
}

static int read_cores(int root, struct gputopo_topology *topology)
{
	struct cpuset seen = { 0 }, threads;

	cpuset_foreach (cpu, &topology->cpus) {
		char folder[sizeof(CPU_FOLDER) + 32];
		int64_t package;
		int r;

		if (cpuset_has(&seen, cpu))
			continue;
		snprintf(folder, sizeof(folder), CPU_FOLDER "/cpu%d/topology", cpu);
		sysfs_cpus(root, folder, "thread_siblings_list", "thread_siblings", &threads);
		cpuset_intersect(&threads, &topology->cpus);
		cpuset_add(&threads, cpu);
		cpuset_unite(&seen, &threads);

		package = sysfs_number(root, "%s/physical_package_id", folder);
		r = builder_add_core(topology, &threads,
				     package > INT_MAX ? UNKNOWN : (int)package);
		if (r < 0)
			return r;
	}
	return 0;
}

int probe_cpus(int root, struct gputopo_topology *topology)
{
	char buffer[512]; /* the first CPU's lines are enough, and the kernel makes no more */
	int r;

	read_online(root, CPU_FOLDER, "cpu", &topology->cpus);
	r = read_nodes(root, topology);
	if (r == 0)
		r = read_cores(root, topology);
	if (r < 0)
		return r;
	return sysfs_assign_value(&topology->cpu_model,
				  sysfs_text(root, buffer, sizeof(buffer), "proc/cpuinfo"),
				  "model name");
}
