/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/map/topology/builder.h"
#include "lib/map/topology/processor.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

#define CPU_FOLDER "sys/devices/system/cpu"

/* The online list, or the numbered folders of a partial recording that lacks it. */
static void read_online(int root, const char *path, const char *prefix, struct cpuset *ids)
{
	struct cpuset present;

	if (sysfs_cpus(root, path, "online", NULL, ids))
		return;
	sysfs_numbered(root, prefix, &present, "%s", path);
	cpuset_foreach (id, &present)
		if (sysfs_number(root, "%s/%s%d/online", path, prefix, id) != 0)
			cpuset_add(ids, id);
}

/* The columns follow the online nodes in order, whatever their ids. */
static int read_distances(int root, struct gputopo_topology *topology, struct gputopo_node *node)
{
	char buffer[NUMA_NODE_MAX * sizeof("255")];
	char *text =
		sysfs_text(root, buffer, sizeof(buffer), NODE_FOLDER "/node%d/distance", node->id);
	const struct gputopo_node *to;
	size_t columns = 1;
	int r = 0;

	if (!text)
		return 0;
	for (const char *at = text; (at = strchr(at, ' ')); at++)
		columns++;
	vector_foreach (to, &topology->nodes)
		if (r == 0 && columns == topology->nodes.count)
			r = builder_set_distance(topology, node, to, (int)strtol(text, &text, 10));
	return r;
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
	struct cpuset ids, cpus, taken = { 0 };
	struct gputopo_node *node;

	read_online(root, NODE_FOLDER, "node", &ids);
	/* A kernel without NUMA has no node folder: all of it is node 0. */
	if (!cpuset_count(&ids) && cpuset_count(&online))
		return add_node(root, topology, 0, "proc", &online, &node);

	cpuset_foreach (id, &ids) {
		char folder[sizeof(NODE_FOLDER) + 16];
		int r;

		snprintf(folder, sizeof(folder), NODE_FOLDER "/node%d", id);
		if (!sysfs_cpus(root, folder, "cpulist", "cpumap", &cpus) &&
		    sysfs_text(root, (char[8]){ "" }, 8, "%s/cpulist", folder))
			return error_set(-EINVAL,
					 "%s/cpulist: it is not a list of CPUs such as 0-3,8",
					 folder);
		if (cpuset_count(&online))
			cpuset_intersect(&cpus, &online);
		/* A node without CPUs of its own may list those that are nearest to it. */
		cpuset_subtract(&cpus, &taken);
		cpuset_unite(&taken, &cpus);
		r = add_node(root, topology, id, folder, &cpus, &node);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Once for each cache, since a machine may have hundreds of cores. */
static void read_l3(int root, int cpu, struct cpuset *sharers)
{
	char folder[sizeof(CPU_FOLDER) + 40];

	if (cpuset_has(sharers, cpu))
		return;
	snprintf(folder, sizeof(folder), CPU_FOLDER "/cpu%d/cache/index3", cpu);
	if (!sysfs_cpus(root, folder, "shared_cpu_list", "shared_cpu_map", sharers))
		*sharers = (struct cpuset){ 0 };
}

static int read_cores(int root, struct gputopo_topology *topology)
{
	struct cpuset seen = { 0 }, l3 = { 0 }, threads;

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
		read_l3(root, cpu, &l3);
		r = builder_add_core(topology, &threads, package > INT_MAX ? UNKNOWN : (int)package,
				     cpuset_has(&l3, cpu) ? cpuset_next(&l3, 0) : UNKNOWN);
		if (r < 0)
			return r;
	}
	return 0;
}

static int64_t read_l2_size(int root)
{
	char buffer[32];
	const char *text =
		sysfs_text(root, buffer, sizeof(buffer), CPU_FOLDER "/cpu0/cache/index2/size");
	size_t size;

	if (sysfs_number(root, CPU_FOLDER "/cpu0/cache/index2/level") != 2 || !text ||
	    !text_parse_size(text, &size))
		return UNKNOWN;
	return (int64_t)size;
}

static void describe_cpu(int root, struct gputopo_topology *topology)
{
	char buffer[4096],
		line[sizeof(buffer)]; /* the first CPU's lines; the kernel makes no more */
	const char *info = sysfs_text(root, buffer, sizeof(buffer), "proc/cpuinfo");
	int64_t kilohertz = sysfs_number(root, CPU_FOLDER "/cpu0/cpufreq/cpuinfo_max_freq");
	struct descriptor *cpu = &topology->cpu;

	descriptor_set_text(cpu, GPUTOPO_FIELD_NAME,
			    sysfs_line(info, "model name", line, sizeof(line)));
	descriptor_set_text(cpu, GPUTOPO_FIELD_FEATURES,
			    sysfs_line(info, "Features", line, sizeof(line)));
	descriptor_set_text(cpu, GPUTOPO_FIELD_FEATURES,
			    sysfs_line(info, "flags", line, sizeof(line)));
	descriptor_set_number(cpu, GPUTOPO_FIELD_CLOCK_MHZ,
			      kilohertz > 0 ? kilohertz / 1000 : sysfs_value(info, "cpu MHz"));
	descriptor_set_number(cpu, GPUTOPO_FIELD_L2_CACHE, read_l2_size(root));
	topology->is_virtual = info && strstr(info, " hypervisor");
	processor_note(topology, sysfs_line(info, "vendor_id", line, sizeof(line)),
		       sysfs_value(info, "cpu family"), sysfs_value(info, "model"));
}

int probe_cpus(int root, struct gputopo_topology *topology)
{
	const struct cpuset gpu_nodes = probe_gpu_nodes(root);
	struct gputopo_node *node;
	int r;

	read_online(root, CPU_FOLDER, "cpu", &topology->cpus);
	r = read_nodes(root, topology);
	vector_foreach (node, &topology->nodes) {
		node->is_gpu_memory = cpuset_has(&gpu_nodes, node->id);
		if (r == 0)
			r = read_distances(root, topology, node);
	}
	describe_cpu(root, topology);
	return r < 0 ? r : read_cores(root, topology);
}
