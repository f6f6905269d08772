/* SPDX-License-Identifier: MIT */
/* Reads a machine from the sys/ and proc/ folders under a root descriptor. */
#pragma once

#include "lib/map/topology/topology.h"

#define PCI_FOLDER "sys/bus/pci/devices"
#define NODE_FOLDER "sys/devices/system/node"
#define KFD_FOLDER "sys/devices/virtual/kfd/kfd/topology/nodes"

/* NUMA nodes, cores, and the CPU's descriptor. */
int probe_cpus(int root, struct gputopo_topology *topology);

/* The PCI tree, linked and described. */
int probe_pci(int root, struct gputopo_topology *topology);

/* AMD's partitions, links and descriptors, from the folder of KFD's nodes. After the other two. */
int probe_kfd(int root, const char *nodes, struct gputopo_topology *topology);

/* The kernel's huge pages and modules. */
void probe_kernel(int root, struct gputopo_topology *topology);

/* The NUMA nodes that are the memory of NVIDIA's GPUs. */
struct cpuset probe_gpu_nodes(int root);

/* The rest read one function, whose own folder is open. */

/* The ACS control word, 0 if it has none, or UNKNOWN. */
int probe_acs(int folder);

/* A NIC's name and port. */
int probe_nic(int root, int folder, struct gputopo_pci *pci);

/* What the kernel's drivers say of a card, without starting one in user space. */
int probe_card(int root, int folder, struct gputopo_pci *pci);
int probe_nvidia(int root, struct gputopo_pci *pci);

/* What amdgpu has free of a card's memory, or UNKNOWN. */
int64_t probe_available_memory(int root, const struct gputopo_pci *pci);
