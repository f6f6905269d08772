/* SPDX-License-Identifier: MIT */
/* The path between two devices or NUMA nodes. */
#pragma once

#include "lib/map/topology/topology.h"

struct end {
	const char *id;
	const struct gputopo_accel *accel; /* for a GPU */
	const struct gputopo_pci *pci; /* NULL for a node, and for a device that has no address */
	int node;
	bool is_node;
};

struct end end_of_accel(const struct gputopo_accel *accel);
struct end end_of_nic(const struct gputopo_nic *nic);

/* Finds "gpu0", "nic0" or "node0", in any letter case. */
int end_find(const struct gputopo_topology *topology, const char *id, struct end *end);

/* Whether the path depends on the links beside the PCI tree. */
bool path_may_use_links(struct end a, struct end b);

struct gputopo_path path_between(const struct gputopo_topology *topology, struct end a,
				 struct end b);

/* Calls the function for each function on the way whose ACS decides where peer traffic turns. */
void path_visit_ports(const struct gputopo_topology *topology, struct end a, struct end b,
		      void (*visit)(const struct gputopo_pci *port, void *data), void *data);

/* Lower is nearer by PCIe. It also orders paths whose label is unknown. */
int path_distance(const struct gputopo_topology *topology, struct end a, struct end b);

/* Walks the NICs nearest to a card. They are not stored, since that would take GPUs times NICs. */
struct nic_walk {
	const struct gputopo_accel *accel;
	int distance;
	size_t next;
};

struct nic_walk nearest_nics(const struct gputopo_accel *accel);
const struct gputopo_nic *nic_walk_next(struct nic_walk *walk);

/* "PIX" and so on; NULL if it is unknown. */
const char *pcie_label(enum gputopo_pcie pcie);
