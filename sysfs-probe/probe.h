/* SPDX-License-Identifier: MIT */
/* Reads a machine from the sys/ and proc/ folders under a root descriptor. */
#pragma once

#include "lib/topology/topology.h"

/* NUMA nodes and cores. */
int probe_cpus(int root, struct gputopo_topology *topology);

/* The PCI tree, linked and described. */
int probe_pci(int root, struct gputopo_topology *topology);

/* What NVIDIA's kernel driver says of a card, without starting the user-space driver. */
int probe_nvidia(int root, struct gputopo_pci *pci);
