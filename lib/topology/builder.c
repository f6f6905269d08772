/* SPDX-License-Identifier: MIT */
#include "lib/topology/builder.h"

#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/topology/classify.h"
#include "lib/topology/locality.h"

int builder_new(struct gputopo_topology **topology)
{
	*topology = calloc(1, sizeof(**topology));
	return *topology ? 0 : error_no_memory();
}

int builder_add_node(struct gputopo_topology *topology, int id, const struct cpuset *cpus,
		     struct gputopo_node **node)
{
	struct gputopo_node *added = vector_push_new(&topology->nodes, sizeof(*added));

	if (!added)
		return -ENOMEM;
	added->id = id;
	added->index = topology->nodes.count - 1;
	added->cpus = *cpus;
	added->memory = UNKNOWN;
	cpuset_unite(&topology->cpus, cpus);
	*node = added;
	return cpuset_format(cpus, &added->cpu_list);
}

int builder_add_core(struct gputopo_topology *topology, const struct cpuset *cpus, int package)
{
	struct gputopo_core *core = vector_push_new(&topology->cores, sizeof(*core));

	if (!core)
		return -ENOMEM;
	core->package = package;
	core->numa_node = locality_node_of_cpu(topology, cpuset_next(cpus, 0));
	return cpuset_format(cpus, &core->cpu_list);
}

int builder_add_pci(struct gputopo_topology *topology, pci_address address,
		    struct gputopo_pci **pci)
{
	struct gputopo_pci *added;

	if (topology->functions.count == PCI_FUNCTIONS_MAX)
		return error_set(-EINVAL, "there are over %d PCI functions, which is the limit",
				 PCI_FUNCTIONS_MAX);
	added = vector_push_new(&topology->functions, sizeof(*added));
	if (!added)
		return -ENOMEM;
	added->address = address;
	added->parent_address = PCI_ADDRESS_NONE;
	pci_address_format(address, added->address_text);
	added->class_code = added->vendor_id = added->device_id = added->numa_node = UNKNOWN;
	for (size_t i = 0; i < LINK_PROPERTIES; i++)
		added->link[i] = UNKNOWN;
	*pci = added;
	return 0;
}

int builder_add_device_file(struct gputopo_pci *pci, const char *path)
{
	AUTO_FREE char *copy = NULL;
	int r = text_assign(&copy, path);

	if (r == 0)
		r = vector_push(&pci->device_files, copy);
	if (r == 0)
		steal(&copy);
	return r;
}

static int by_address(const void *a, const void *b)
{
	pci_address first = (*(struct gputopo_pci *const *)a)->address;
	pci_address second = (*(struct gputopo_pci *const *)b)->address;

	return (first > second) - (first < second);
}

/* Keeps the functions that match, and the bridges above them. */
static void prune(struct vector *functions, bool (*matches)(const struct gputopo_pci *))
{
	struct gputopo_pci *pci;
	size_t kept = 0;

	vector_foreach (pci, functions)
		pci->wanted = false;
	vector_foreach (pci, functions)
		if (matches(pci))
			for (struct gputopo_pci *above = pci; above; above = above->parent)
				above->wanted = true;
	vector_foreach (pci, functions) {
		if (pci->wanted)
			functions->items[kept++] = pci;
		else
			pci_free(pci);
	}
	functions->count = kept;
}

int builder_link_pci(struct gputopo_topology *topology)
{
	struct gputopo_pci *pci;

	vector_sort(&topology->functions, by_address);
	vector_foreach (pci, &topology->functions)
		pci->parent = topology_find_pci(topology, pci->parent_address);
	vector_foreach (pci, &topology->functions) {
		int depth = 0;

		for (const struct gputopo_pci *above = pci; above; above = above->parent)
			if (++depth > PCI_DEPTH_MAX)
				return error_set(-EINVAL,
						 "the bridges above %s loop, or are over %d deep",
						 pci->address_text, PCI_DEPTH_MAX);
	}
	prune(&topology->functions, pci_may_matter);
	return 0;
}

/* A NULL function adds the CPU. */
static int add_accel(struct gputopo_topology *topology, const struct gputopo_pci *pci)
{
	struct gputopo_accel *accel = vector_push_new(&topology->accels, sizeof(*accel));

	if (!accel)
		return -ENOMEM;
	if (pci) {
		snprintf(accel->id, sizeof(accel->id), "gpu%zu", topology->accels.count - 1);
		accel->type = GPUTOPO_ACCEL_GPU;
		accel->name = pci->model;
		accel->pci = pci;
		accel->numa_node = pci->numa_node;
	} else {
		const struct gputopo_node *first = vector_at(&topology->nodes, 0);

		snprintf(accel->id, sizeof(accel->id), "cpu0");
		accel->type = GPUTOPO_ACCEL_CPU;
		accel->name = topology->cpu_model;
		accel->numa_node = topology->nodes.count == 1 ? first->id : UNKNOWN;
	}
	locality_nearest_cpus(topology, accel->numa_node, &accel->cpus);
	return cpuset_count(&accel->cpus) ? cpuset_format(&accel->cpus, &accel->cpu_list) : 0;
}

static int add_nic(struct gputopo_topology *topology, const struct gputopo_pci *pci)
{
	struct gputopo_nic *nic = vector_push_new(&topology->nics, sizeof(*nic));

	if (!nic)
		return -ENOMEM;
	snprintf(nic->id, sizeof(nic->id), "nic%zu", topology->nics.count - 1);
	nic->pci = pci;
	return 0;
}

static bool is_accelerator_or_nic(const struct gputopo_pci *pci)
{
	return pci_is_accelerator(pci) || pci_is_nic(pci);
}

int builder_finish(struct gputopo_topology *topology)
{
	const struct gputopo_pci *pci;

	prune(&topology->functions, is_accelerator_or_nic);
	vector_foreach (pci, &topology->functions) {
		int r = 0;

		if (pci_is_accelerator(pci))
			r = add_accel(topology, pci);
		else if (pci_is_nic(pci))
			r = add_nic(topology, pci);
		if (r < 0)
			return r;
	}
	return add_accel(topology, NULL);
}
