/* SPDX-License-Identifier: MIT */
/*
 * How a source fills a topology: add nodes, then cores and PCI functions; link the tree; describe
 * the functions that are left; finish.
 */
#pragma once

#include "lib/map/topology/topology.h"

#define PCI_FUNCTIONS_MAX 65536
#define PCI_DEPTH_MAX 64
#define ACCELS_MAX 1024
#define NICS_MAX 4096
#define LINKS_MAX 512 /* from one card */

int builder_new(struct gputopo_topology **topology);

/* In any order, but all before any distance. Refuses an id or a CPU that another node has. */
int builder_add_node(struct gputopo_topology *topology, int id, const struct cpuset *cpus,
		     struct gputopo_node **node);
int builder_set_distance(struct gputopo_topology *topology, struct gputopo_node *from,
			 const struct gputopo_node *to, int distance);
int builder_add_core(struct gputopo_topology *topology, const struct cpuset *cpus, int package,
		     int l3);

/* Everything about the new function is unknown. It can be found once the tree is linked. */
int builder_add_pci(struct gputopo_topology *topology, pci_address address,
		    struct gputopo_pci **pci);

/* Sorts the functions, and joins each to its parent. Call it again after adding more. */
int builder_link_pci(struct gputopo_topology *topology);

/* Drops the branches that have no function that matches. */
void builder_prune(struct gputopo_topology *topology, bool (*matches)(const struct gputopo_pci *));

/* Fails, saying that there are too many. */
int builder_refuse_accelerator(void);

/* Where to describe a card, and a new partition of it. NULL, with the error set, on failure. */
struct descriptor *builder_card(struct gputopo_pci *pci);
struct descriptor *builder_add_partition(struct gputopo_pci *pci);

/* NVLinks to the same place add up. For any other link, the fastest that is given counts. */
int builder_add_link(struct gputopo_pci *from, struct link link);

/* For devices that have no PCI function. The second fails like builder_card(). */
int builder_add_loose_nic(struct gputopo_topology *topology, const char *name, int numa_node);
struct descriptor *builder_add_loose_draft(struct gputopo_topology *topology,
					   enum gputopo_accel_type type);

/* Finds and numbers the accelerators and NICs. */
int builder_finish(struct gputopo_topology *topology);

/* Adds an accelerator that has no PCI function, after that. On failure, NULL and the error. */
struct gputopo_accel *builder_add_loose_accel(struct gputopo_topology *topology,
					      enum gputopo_accel_type type);
