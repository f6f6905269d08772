/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <stdio.h>

#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/builder.h"
#include "lib/map/topology/classify.h"
#include "lib/map/topology/locality.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

static int read_up_to(int folder, const char *file, int most)
{
	int64_t number = sysfs_number(folder, "%s", file);

	return number > most ? UNKNOWN : (int)number;
}

/* A link that is down has width 0, and an emulated one often 255. */
static int read_width(int folder, const char *file)
{
	int width = read_up_to(folder, file, PCI_WIDTH_MAX);

	return width ? width : UNKNOWN;
}

/* "2.5 GT/s PCIe", "8 GT/s" or "Unknown". */
static int read_speed(int folder, const char *file)
{
	char buffer[64];
	const char *text = sysfs_text(folder, buffer, sizeof(buffer), "%s", file);

	return text ? pci_speed_parse(text) : UNKNOWN;
}

/* The path reads like ../../../devices/pci0000:20/0000:20:00.0/0000:21:00.0. */
static int read_position(int devices, const char *name, struct gputopo_pci *pci)
{
	char buffer[PATH_MAX];
	char *rest = sysfs_link(devices, buffer, sizeof(buffer), "%s", name);
	/* Hyper-V gives each device a root of its own, wherever it really is. */
	bool root_is_real = rest && !strcasestr(rest, "vmbus") && !strstr(rest, "MSFT1000");
	int r = 0;

	while (rest && r == 0) {
		const char *part = strsep(&rest, "/");
		pci_address address;

		if (root_is_real && !pci->root && text_starts_with(part, "pci") &&
		    strchr(part, ':'))
			r = text_assign(&pci->root, part + strlen("pci"));
		else if (pci_address_parse(part, &address) && address != pci->address)
			pci->parent_address = address;
	}
	return r;
}

static int read_link_name(int folder, const char *link, char **name)
{
	char buffer[PATH_MAX];
	const char *target = sysfs_link(folder, buffer, sizeof(buffer), "%s", link);

	return target ? text_assign(name, basename(target)) : 0;
}

/* A recording may have only the CPUs, which are otherwise no evidence of their own. */
static int read_node(int folder, const struct gputopo_topology *topology)
{
	struct cpuset cpus;

	if (faccessat(folder, "numa_node", F_OK, 0) == 0 || topology->nodes.count < 2)
		return read_up_to(folder, "numa_node", NUMA_NODE_MAX - 1);
	sysfs_cpus(folder, ".", "local_cpulist", "local_cpus", &cpus);
	return locality_node_of_cpus(topology, &cpus);
}

static int describe(int root, int devices, struct gputopo_topology *topology,
		    struct gputopo_pci *pci)
{
	AUTO_CLOSE int folder =
		openat(devices, pci->address_text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char buffer[32];
	const char *iommu;
	int r = read_link_name(folder, "driver", &pci->driver);

	topology->drivers_known |= pci->driver != NULL;
	pci->vendor_id = read_up_to(folder, "vendor", 0xffff);
	pci->device_id = read_up_to(folder, "device", 0xffff);
	pci->numa_node = read_node(folder, topology);
	/* Firmware may name a node that is offline. */
	if (topology->nodes.count && !topology_find_node(topology, pci->numa_node))
		pci->numa_node = UNKNOWN;
	pci->link[GPUTOPO_LINK_SPEED] = read_speed(folder, "current_link_speed");
	pci->link[GPUTOPO_LINK_WIDTH] = read_width(folder, "current_link_width");
	pci->link[GPUTOPO_LINK_MAX_SPEED] = read_speed(folder, "max_link_speed");
	pci->link[GPUTOPO_LINK_MAX_WIDTH] = read_width(folder, "max_link_width");
	/* Not of a GPU, which that would wake, and whose ACS decides nothing. */
	if (!pci_may_matter(pci) || pci_is_nic(pci))
		pci->acs_control = probe_acs(folder);
	if (r < 0 || !pci_may_matter(pci))
		return r;

	iommu = sysfs_text(folder, buffer, sizeof(buffer), "iommu_group/type");
	r = iommu ? text_assign(&pci->iommu, iommu) : 0;
	if (r < 0)
		return r;
	return pci_is_nic(pci) ? probe_nic(root, folder, pci) : probe_card(root, folder, pci);
}

static int add_function(struct gputopo_topology *topology, int devices, const char *name)
{
	struct gputopo_pci *pci;
	pci_address address;
	int64_t class_code;
	int r;

	if (!pci_address_parse(name, &address))
		return 0;
	r = builder_add_pci(topology, address, &pci);
	if (r < 0)
		return r;
	class_code = sysfs_number(devices, "%s/class", name);
	if (class_code >= 0 && class_code <= 0xffffff)
		pci->class_code = (int)(class_code >> 8);
	r = read_position(devices, name, pci);
	if (pci->parent_address == PCI_ADDRESS_NONE && (address & 0xff) == 0)
		bridges_note_host_bridge(topology, (int)sysfs_number(devices, "%s/vendor", name),
					 (int)sysfs_number(devices, "%s/device", name));
	return r;
}

/* Most functions are of no interest, so only those that survive the pruning are read in full. */
int probe_pci(int root, struct gputopo_topology *topology)
{
	AUTO_CLOSEDIR DIR *devices = sysfs_folder(root, PCI_FOLDER);
	struct gputopo_pci *pci;
	const char *name;
	int r = 0;

	if (!devices)
		return 0;
	while (r == 0 && (name = sysfs_next(devices, "")))
		r = add_function(topology, dirfd(devices), name);
	if (r == 0)
		r = builder_link_pci(topology);
	if (r < 0)
		return r;
	topology->drivers_known = faccessat(root, "sys/bus/pci/drivers", F_OK, 0) == 0;
	bridges_mark_hidden(topology);
	builder_prune(topology, pci_may_matter);
	vector_foreach (pci, &topology->functions)
		if (r == 0)
			r = describe(root, dirfd(devices), topology, pci);
	return r;
}
