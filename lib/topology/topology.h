/* SPDX-License-Identifier: MIT */
/* The model of a machine. An unknown number is UNKNOWN, and an unknown string NULL. */
#pragma once

#include <errno.h>
#include <gputopo.h>

#include "lib/base/cpuset.h"
#include "lib/base/vector.h"
#include "lib/topology/pci-address.h"

#define UNKNOWN (-ENODATA)
#define ID_MAX 24
#define LINK_PROPERTIES (GPUTOPO_LINK_MAX_WIDTH + 1)

struct gputopo_node {
	int id;
	size_t index;
	struct cpuset cpus;
	char *cpu_list;
	int64_t memory;
	int *distances; /* to each node, by index */
	size_t distance_count;
};

struct gputopo_core {
	char *cpu_list;
	int package;
	int numa_node;
};

struct gputopo_pci {
	pci_address address, parent_address;
	char address_text[PCI_ADDRESS_MAX];
	struct gputopo_pci *parent;
	char *root;
	int class_code, vendor_id, device_id;
	int numa_node;
	int link[LINK_PROPERTIES];
	char *model, *driver;
	char *interface; /* a NIC's name */
	bool has_render_node;
	struct vector device_files;
	bool wanted; /* used while the tree is pruned */
};

struct gputopo_accel {
	char id[ID_MAX];
	enum gputopo_accel_type type;
	const char *name;
	const struct gputopo_pci *pci;
	int numa_node;
	struct cpuset cpus;
	char *cpu_list;
};

struct gputopo_nic {
	char id[ID_MAX];
	const struct gputopo_pci *pci;
};

struct gputopo_topology {
	struct cpuset cpus; /* those online */
	char *cpu_model;
	struct vector nodes, cores, functions, accels, nics;
};

struct gputopo_node *topology_find_node(const struct gputopo_topology *topology, int id);
struct gputopo_pci *topology_find_pci(const struct gputopo_topology *topology, pci_address address);

/* PCI_ADDRESS_NONE finds the CPU. */
const struct gputopo_accel *topology_find_accel(const struct gputopo_topology *topology,
						pci_address address);

void pci_free(void *function);
