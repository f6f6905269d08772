/* SPDX-License-Identifier: MIT */
/*
 * How a source fills a topology: add nodes in order of id, then cores and PCI functions; link the
 * tree; describe the functions that are left; finish.
 */
#pragma once

#include "lib/topology/topology.h"

#define PCI_FUNCTIONS_MAX 65536
#define PCI_DEPTH_MAX 64

int builder_new(struct gputopo_topology **topology);
int builder_add_node(struct gputopo_topology *topology, int id, const struct cpuset *cpus,
		     struct gputopo_node **node);
int builder_add_core(struct gputopo_topology *topology, const struct cpuset *cpus, int package);

/* Everything about the new function is unknown. */
int builder_add_pci(struct gputopo_topology *topology, pci_address address,
		    struct gputopo_pci **pci);
int builder_add_device_file(struct gputopo_pci *pci, const char *path);

/* Sorts the functions, joins each to its parent, and drops the branches that cannot matter. */
int builder_link_pci(struct gputopo_topology *topology);

/* Finds and numbers the accelerators and NICs. Nothing changes after this. */
int builder_finish(struct gputopo_topology *topology);
