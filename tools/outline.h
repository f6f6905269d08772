/* SPDX-License-Identifier: MIT */
/* The machine as people think of it: nodes, roots, switches and devices, without ports. */
#pragma once

#include "lib/map/topology/topology.h"
#include "tools/words.h"

enum branch_kind {
	BRANCH_MACHINE,
	BRANCH_SOCKET,
	BRANCH_NODE,
	BRANCH_ROOT,
	BRANCH_SWITCH,
	BRANCH_GPU,
	BRANCH_NIC
};

struct branch {
	enum branch_kind kind;
	struct words name, detail;
	const struct gputopo_node *node; /* for a node, unless it stands for the unknown one */
	const struct gputopo_accel *accel; /* for a card: its first */
	const struct gputopo_nic *nic; /* the first */
	const struct gputopo_pci *pci, *slot; /* the second has the link upwards */
	const struct gputopo_pci *redirecting_port; /* just above it */
	struct vector children;
};

/* A card's partitions are one branch, and so is a run of like NICs where there are many. */
int outline_new(const struct gputopo_topology *topology, struct branch **machine);
void outline_free(struct branch **machine);
