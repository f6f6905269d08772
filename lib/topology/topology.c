/* SPDX-License-Identifier: MIT */
#include "lib/topology/topology.h"

#include <stdlib.h>

static void node_free(void *item)
{
	struct gputopo_node *node = item;

	free(node->cpu_list);
	free(node->distances);
	free(node);
}

static void core_free(void *item)
{
	struct gputopo_core *core = item;

	free(core->cpu_list);
	free(core);
}

static void accel_free(void *item)
{
	struct gputopo_accel *accel = item;

	free(accel->cpu_list);
	free(accel);
}

void pci_free(void *function)
{
	struct gputopo_pci *pci = function;

	free(pci->root);
	free(pci->model);
	free(pci->driver);
	free(pci->interface);
	vector_clear(&pci->device_files, free);
	free(pci);
}

void gputopo_topology_free(struct gputopo_topology *topology)
{
	if (!topology)
		return;
	vector_clear(&topology->nodes, node_free);
	vector_clear(&topology->cores, core_free);
	vector_clear(&topology->functions, pci_free);
	vector_clear(&topology->accels, accel_free);
	vector_clear(&topology->nics, free);
	free(topology->cpu_model);
	free(topology);
}

struct gputopo_node *topology_find_node(const struct gputopo_topology *topology, int id)
{
	struct gputopo_node *node;

	vector_foreach (node, &topology->nodes)
		if (node->id == id)
			return node;
	return NULL;
}

struct gputopo_pci *topology_find_pci(const struct gputopo_topology *topology, pci_address address)
{
	size_t low = 0, high = topology->functions.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		struct gputopo_pci *pci = topology->functions.items[middle];

		if (pci->address == address)
			return pci;
		if (pci->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

const struct gputopo_accel *topology_find_accel(const struct gputopo_topology *topology,
						pci_address address)
{
	const struct gputopo_accel *accel;

	vector_foreach (accel, &topology->accels)
		if ((accel->pci ? accel->pci->address : PCI_ADDRESS_NONE) == address)
			return accel;
	return NULL;
}
