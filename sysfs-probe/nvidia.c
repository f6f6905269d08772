/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "lib/map/topology/builder.h"
#include "lib/map/topology/classify.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

#define GPU_FOLDER "proc/driver/nvidia/gpus"
#define MIG_FOLDER "proc/driver/nvidia/capabilities/gpu%d/mig"

/* The device cgroup grants an instance by these files. */
static void add_capability_file(int root, struct descriptor *partition, const char *folder)
{
	char buffer[256];
	int64_t minor = sysfs_value(sysfs_text(root, buffer, sizeof(buffer), "%s/access", folder),
				    "DeviceFileMinor");

	if (minor >= 0 && minor <= INT_MAX)
		descriptor_add_file(partition, MIG_FILES "nvidia-cap%d", (int)minor);
}

static int add_instance(int root, struct gputopo_pci *pci, int minor, int gpu_instance,
			int compute_instance)
{
	struct descriptor *partition = builder_add_partition(pci);
	char folder[sizeof(MIG_FOLDER) + 64];

	if (!partition)
		return -EINVAL;
	descriptor_set_number(partition, GPUTOPO_FIELD_MIG_GPU_INSTANCE, gpu_instance);
	descriptor_set_number(partition, GPUTOPO_FIELD_MIG_COMPUTE_INSTANCE, compute_instance);
	descriptor_add_file(partition, "/dev/nvidia%d", minor);
	snprintf(folder, sizeof(folder), MIG_FOLDER "/gi%d", minor, gpu_instance);
	add_capability_file(root, partition, folder);
	snprintf(folder, sizeof(folder), MIG_FOLDER "/gi%d/ci%d", minor, gpu_instance,
		 compute_instance);
	add_capability_file(root, partition, folder);
	return 0;
}

/* The driver has a folder for each instance that exists, so the ids need no NVML. */
static int add_mig_instances(int root, struct gputopo_pci *pci, int minor)
{
	struct cpuset gpu_instances, compute_instances;
	int r = 0;

	sysfs_numbered(root, "gi", &gpu_instances, MIG_FOLDER, minor);
	cpuset_foreach (gi, &gpu_instances) {
		sysfs_numbered(root, "ci", &compute_instances, MIG_FOLDER "/gi%d", minor, gi);
		cpuset_foreach (ci, &compute_instances)
			if (r == 0)
				r = add_instance(root, pci, minor, gi, ci);
	}
	return r;
}

int probe_nvidia(int root, struct gputopo_pci *pci)
{
	AUTO_CLOSEDIR DIR *folder = sysfs_folder(root, GPU_FOLDER "/%s", pci->address_text);
	char buffer[2048], line[256];
	const char *text =
		folder ? sysfs_text(dirfd(folder), buffer, sizeof(buffer), "information") : NULL;
	int64_t minor = sysfs_value(text, "Device Minor");

	if (folder && pci->vendor_id == UNKNOWN)
		pci->vendor_id = PCI_VENDOR_NVIDIA;
	/* Until the driver has started the card, it has only stand-ins for these. */
	if (sysfs_line(text, "Model", line, sizeof(line)) && strcmp(line, "Unknown") != 0)
		descriptor_set_text(pci->card, GPUTOPO_FIELD_NAME, line);
	if (sysfs_line(text, "GPU UUID", line, sizeof(line)) && !strchr(line, '?'))
		descriptor_set_text(pci->card, GPUTOPO_FIELD_UUID, line);
	if (minor < 0 || minor > INT_MAX)
		return 0;
	descriptor_add_file(pci->card, "/dev/nvidia%d", (int)minor);
	return add_mig_instances(root, pci, (int)minor);
}

struct cpuset probe_gpu_nodes(int root)
{
	AUTO_CLOSEDIR DIR *gpus = NULL;
	struct cpuset without_cpus, with_cpus, found = { 0 };
	const char *address;
	char buffer[256];

	/* This runs before each pinning, and most machines have no node without CPUs. */
	if (!sysfs_cpus(root, NODE_FOLDER, "online", NULL, &without_cpus))
		sysfs_numbered(root, "node", &without_cpus, NODE_FOLDER);
	if (!sysfs_cpus(root, NODE_FOLDER, "has_cpu", NULL, &with_cpus)) {
		with_cpus = (struct cpuset){ 0 };
		cpuset_foreach (node, &without_cpus) {
			char folder[sizeof(NODE_FOLDER) + 16];
			struct cpuset cpus;

			snprintf(folder, sizeof(folder), NODE_FOLDER "/node%d", node);
			if (sysfs_cpus(root, folder, "cpulist", "cpumap", &cpus) &&
			    cpuset_count(&cpus))
				cpuset_add(&with_cpus, node);
		}
	}
	cpuset_subtract(&without_cpus, &with_cpus);
	if (cpuset_count(&without_cpus) && cpuset_count(&with_cpus))
		gpus = sysfs_folder(root, GPU_FOLDER);
	while ((address = sysfs_next(gpus, ""))) {
		const int64_t node = sysfs_value(sysfs_text(root, buffer, sizeof(buffer),
							    GPU_FOLDER "/%s/numa_status", address),
						 "Node");

		/* numa_status names neither MIG's nodes, nor those of GPUs outside a container. */
		if (device_id_has_c2c(sysfs_number(root, PCI_FOLDER "/%s/device", address)))
			return without_cpus;
		if (node >= 0 && node < CPUSET_MAX)
			cpuset_add(&found, (int)node);
	}
	cpuset_intersect(&found, &without_cpus);
	return found;
}
