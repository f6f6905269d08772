/* SPDX-License-Identifier: MIT */
/* The builder's last step: from PCI functions to numbered accelerators and NICs. */
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/builder.h"
#include "lib/map/topology/classify.h"
#include "lib/map/topology/locality.h"

static struct gputopo_accel *add_accel(struct gputopo_topology *topology,
				       enum gputopo_accel_type type, int numa_node)
{
	struct gputopo_accel *accel;
	struct cpuset cpus;
	size_t number = 0;

	if (topology->accels.count > ACCELS_MAX) {
		builder_refuse_accelerator();
		return NULL;
	}
	vector_foreach (accel, &topology->accels)
		number += accel->type == type;
	accel = vector_push_new(&topology->accels, sizeof(*accel));
	if (!accel)
		return NULL;
	snprintf(accel->id, sizeof(accel->id), "%s%zu", type == GPUTOPO_ACCEL_CPU ? "cpu" : "gpu",
		 number);
	accel->topology = topology;
	accel->type = type;
	accel->partition = UNKNOWN;
	accel->numa_node = numa_node;
	cpus = topology->cpus;
	if (numa_node != UNKNOWN)
		locality_nearest_cpus(topology, numa_node, &cpus);
	return cpuset_count(&cpus) && cpuset_format(&cpus, &accel->cpu_list) < 0 ? NULL : accel;
}

struct gputopo_accel *builder_add_loose_accel(struct gputopo_topology *topology,
					      enum gputopo_accel_type type)
{
	const struct gputopo_node *first = vector_at(&topology->nodes, 0);
	bool has_all_cpus =
		topology->nodes.count == 1 && cpuset_contains(&first->cpus, &topology->cpus);

	return add_accel(topology, type,
			 type == GPUTOPO_ACCEL_CPU && has_all_cpus ? first->id : UNKNOWN);
}

static int take_descriptor(struct gputopo_accel *accel, struct descriptor *descriptor)
{
	if (!accel)
		return -EINVAL;
	accel->descriptors[SOURCE_LOADED] = *descriptor;
	*descriptor = (struct descriptor){ 0 };
	return accel->descriptors[SOURCE_LOADED].out_of_memory ? error_no_memory() : 0;
}

static int add_card(struct gputopo_topology *topology, struct gputopo_pci *pci)
{
	struct descriptor *card = builder_card(pci);
	int r = card ? 0 : -ENOMEM;

	if (card && !card->values[GPUTOPO_FIELD_NAME].known)
		descriptor_set_text(card, GPUTOPO_FIELD_NAME, pci->model);
	if (card) {
		descriptor_set_text(card, GPUTOPO_FIELD_VENDOR, pci_vendor_name(pci));
		descriptor_set_text(card, GPUTOPO_FIELD_DRIVER, pci->driver);
	}
	for (size_t i = 0; i < max_size(1, pci->partitions.count) && r == 0; i++) {
		struct gputopo_accel *accel =
			add_accel(topology, GPUTOPO_ACCEL_GPU, pci->numa_node);
		struct descriptor *partition = vector_at(&pci->partitions, i);

		if (partition)
			descriptor_inherit(partition, card);
		r = take_descriptor(accel, partition ? partition : card);
		if (r == 0) {
			accel->pci = pci;
			accel->partition = partition ? (int)i : UNKNOWN;
		}
	}
	return r;
}

static int add_nic(struct gputopo_topology *topology, const struct gputopo_pci *pci, char **name,
		   int numa_node)
{
	struct gputopo_nic *nic;

	if (topology->nics.count == NICS_MAX)
		return error_set(-EINVAL, "there are over %d NICs, which is the limit", NICS_MAX);
	nic = vector_push_new(&topology->nics, sizeof(*nic));
	if (!nic)
		return -ENOMEM;
	*nic = (struct gputopo_nic){ .name = steal(name), .pci = pci, .numa_node = numa_node };
	snprintf(nic->id, sizeof(nic->id), "nic%zu", topology->nics.count - 1);
	return 0;
}

static int add_devices(struct gputopo_topology *topology)
{
	struct gputopo_pci *pci;
	struct gputopo_nic *loose;
	int r = 0;

	vector_foreach (pci, &topology->functions) {
		if (r == 0 && pci_is_accelerator(pci))
			r = add_card(topology, pci);
		else if (r == 0 && pci_is_nic(pci))
			r = add_nic(topology, pci, &pci->interface, pci->numa_node);
	}
	vector_foreach (loose, &topology->loose_nics)
		if (r == 0)
			r = add_nic(topology, NULL, &loose->name, loose->numa_node);
	return r;
}

/* What holds for any CPU, and what follows from its nodes. */
static void describe_cpu(struct gputopo_topology *topology)
{
	static const enum gputopo_field ones[] = { GPUTOPO_FIELD_WARP_WIDTH, GPUTOPO_FIELD_FLOAT64,
						   GPUTOPO_FIELD_INT64,
						   GPUTOPO_FIELD_UNIFIED_MEMORY };
	const struct gputopo_node *node;
	int64_t memory = 0;

	for (size_t i = 0; i < ARRAY_SIZE(ones); i++)
		descriptor_set_number(&topology->cpu, ones[i], 1);
	if (cpuset_count(&topology->cpus))
		descriptor_set_number(&topology->cpu, GPUTOPO_FIELD_COMPUTE_UNITS,
				      (int64_t)cpuset_count(&topology->cpus));
	vector_foreach (node, &topology->nodes)
		if (!node->is_gpu_memory && (memory < 0 || node->memory < 0 ||
					     __builtin_add_overflow(memory, node->memory, &memory)))
			memory = UNKNOWN;
	if (memory)
		descriptor_set_number(&topology->cpu, GPUTOPO_FIELD_MEMORY, memory);
}

/* Beside Grace, a node without CPUs is a GPU's memory, or is kept for its MIG instances. */
static void mark_gpu_nodes(struct gputopo_topology *topology)
{
	const struct gputopo_pci *pci;
	struct gputopo_node *node;
	bool has_c2c = false;

	vector_foreach (pci, &topology->functions)
		has_c2c |= pci_has_c2c(pci);
	vector_foreach (node, &topology->nodes)
		node->is_gpu_memory |=
			has_c2c && cpuset_count(&topology->cpus) && !cpuset_count(&node->cpus);
}

static bool is_accelerator_or_nic(const struct gputopo_pci *pci)
{
	return pci_is_accelerator(pci) || pci_is_nic(pci);
}

int builder_finish(struct gputopo_topology *topology)
{
	struct gputopo_accel *accel;
	struct gputopo_node *node;
	int r = builder_link_pci(topology);

	if (r < 0)
		return r;
	builder_prune(topology, is_accelerator_or_nic);
	bridges_assign_roles(topology);
	mark_gpu_nodes(topology);
	/* Where no CPU is known at all, a node's are unknown, and not none. */
	vector_foreach (node, &topology->nodes)
		if (r == 0 && cpuset_count(&topology->cpus))
			r = cpuset_format(&node->cpus, &node->cpu_list);
	if (r == 0)
		r = add_devices(topology);
	describe_cpu(topology);
	if (r == 0)
		r = take_descriptor(builder_add_loose_accel(topology, GPUTOPO_ACCEL_CPU),
				    &topology->cpu);
	vector_foreach (accel, &topology->loose_accels)
		if (r == 0)
			r = take_descriptor(builder_add_loose_accel(topology, accel->type),
					    &accel->descriptors[SOURCE_LOADED]);
	return r;
}
