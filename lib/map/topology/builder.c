/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/builder.h"

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/printable.h"
#include "lib/base/text.h"
#include "lib/map/topology/locality.h"

int builder_new(struct gputopo_topology **topology)
{
	*topology = calloc(1, sizeof(**topology));
	if (!*topology)
		return error_no_memory();
	return 0;
}

static int check_node(const struct gputopo_topology *topology, int id, const struct cpuset *cpus)
{
	const bool may_overlap = cpuset_first_shared(&topology->cpus, cpus) >= 0;
	const struct gputopo_node *other;

	if (id < 0 || id >= NUMA_NODE_MAX)
		return error_set(-EINVAL, "a NUMA node's id must be from 0 to %d",
				 NUMA_NODE_MAX - 1);
	vector_foreach (other, &topology->nodes) {
		int shared = may_overlap ? cpuset_first_shared(&other->cpus, cpus) : -1;

		if (other->id == id)
			return error_set(-EINVAL, "NUMA node %d appears twice", id);
		if (shared >= 0)
			return error_set(-EINVAL, "CPU %d is in both NUMA nodes %d and %d", shared,
					 other->id, id);
	}
	return 0;
}

int builder_add_node(struct gputopo_topology *topology, int id, const struct cpuset *cpus,
		     struct gputopo_node **node)
{
	struct gputopo_node *added;
	int r = check_node(topology, id, cpus);

	if (r < 0)
		return r;
	added = vector_push_new(&topology->nodes, sizeof(*added));
	if (!added)
		return -ENOMEM;
	*added = (struct gputopo_node){ id, UNKNOWN, topology->nodes.count - 1, *cpus,
					.memory = UNKNOWN };
	for (struct gputopo_node *before;
	     (before = vector_at(&topology->nodes, added->index - 1)) && before->id > id;) {
		topology->nodes.items[++before->index] = before;
		topology->nodes.items[--added->index] = added;
	}
	cpuset_unite(&topology->cpus, cpus);
	*node = added;
	return 0;
}

int builder_set_distance(struct gputopo_topology *topology, struct gputopo_node *from,
			 const struct gputopo_node *to, int distance)
{
	if (!from->distances)
		from->distances = calloc(topology->nodes.count, sizeof(int));
	if (!from->distances)
		return error_no_memory();
	while (from->distance_count < topology->nodes.count)
		from->distances[from->distance_count++] = UNKNOWN;
	from->distances[to->index] = distance > 0 ? distance : UNKNOWN;
	return 0;
}

int builder_add_core(struct gputopo_topology *topology, const struct cpuset *cpus, int package,
		     int l3)
{
	struct gputopo_core *core;
	struct gputopo_node *node;

	if (topology->cores.count == CPUSET_MAX)
		return error_set(-EINVAL, "there are over %d cores, which is the limit",
				 CPUSET_MAX);
	core = vector_push_new(&topology->cores, sizeof(*core));
	if (!core)
		return -ENOMEM;
	core->package = package;
	core->l3 = l3;
	core->numa_node = locality_node_of_cpu(topology, cpuset_next(cpus, 0));
	node = topology_find_node(topology, core->numa_node);
	if (node && node->package == UNKNOWN)
		node->package = package;
	cpuset_unite(&topology->cpus, cpus);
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
	added->slot = added;
	added->port = PORT_UNKNOWN;
	pci_address_format(address, added->address_text);
	added->class_code = added->vendor_id = added->device_id = added->numa_node = UNKNOWN;
	added->link_bytes = added->acs_control = UNKNOWN;
	for (size_t i = 0; i < LINK_PROPERTIES; i++)
		added->link[i] = UNKNOWN;
	*pci = added;
	return 0;
}

static int by_address_then_line(const void *a, const void *b)
{
	const struct gputopo_pci *first = *(void *const *)a, *second = *(void *const *)b;

	if (first->address != second->address)
		return first->address < second->address ? -1 : 1;
	return (first->line > second->line) - (first->line < second->line);
}

static int appears_twice(const struct gputopo_pci *first, const struct gputopo_pci *second)
{
	if (!second->line)
		return error_set(-EINVAL, "PCI address %s appears twice", second->address_text);
	return error_set(-EINVAL, "line %lu: PCI address %s is already on line %lu", second->line,
			 second->address_text, first->line);
}

int builder_link_pci(struct gputopo_topology *topology)
{
	struct gputopo_pci *pci, *before = NULL;

	vector_sort(&topology->functions, by_address_then_line);
	vector_foreach (pci, &topology->functions) {
		if (before && before->address == pci->address)
			return appears_twice(before, pci);
		pci->parent = topology_find_pci(topology, pci->parent_address);
		before = pci;
	}
	vector_foreach (pci, &topology->functions) {
		pci->depth = 0;
		for (const struct gputopo_pci *above = pci->parent; above; above = above->parent)
			if (++pci->depth == PCI_DEPTH_MAX)
				return error_set(-EINVAL,
						 "the bridges above %s loop, or are over %d deep",
						 pci->address_text, PCI_DEPTH_MAX);
	}
	return 0;
}

void builder_prune(struct gputopo_topology *topology, bool (*matches)(const struct gputopo_pci *))
{
	struct vector *functions = &topology->functions;
	struct gputopo_pci *pci;
	size_t kept = 0;

	vector_foreach (pci, functions)
		pci->devices_below = 0;
	vector_foreach (pci, functions)
		if (matches(pci))
			for (struct gputopo_pci *above = pci; above; above = above->parent)
				above->devices_below++;
	vector_foreach (pci, functions) {
		pci->index = kept;
		if (pci->devices_below)
			functions->items[kept++] = pci;
		else
			pci_free(pci);
	}
	functions->count = kept;
}

int builder_refuse_accelerator(void)
{
	return error_set(-EINVAL, "there are over %d accelerators, which is the limit", ACCELS_MAX);
}

struct descriptor *builder_card(struct gputopo_pci *pci)
{
	if (!pci->card)
		pci->card = calloc(1, sizeof(*pci->card));
	if (!pci->card)
		error_describe("out of memory");
	return pci->card;
}

struct descriptor *builder_add_partition(struct gputopo_pci *pci)
{
	if (pci->partitions.count < ACCELS_MAX)
		return vector_push_new(&pci->partitions, sizeof(struct descriptor));
	builder_refuse_accelerator();
	return NULL;
}

int builder_add_link(struct gputopo_pci *from, struct link link)
{
	struct link *known = pci_find_link(from, link.type, link.to);
	bool adds_up = link.type == LINK_NVLINK || link.type == LINK_NVSWITCH ||
		       link.type == LINK_NVLINK_TO_CPU;

	if (known && adds_up) {
		if (__builtin_add_overflow(known->count, link.count, &known->count) ||
		    __builtin_add_overflow(known->bytes_per_second, link.bytes_per_second,
					   &known->bytes_per_second))
			return error_set(-EINVAL, "%s has impossibly many NVLinks",
					 from->address_text);
		if (known->bytes_per_second < 0 || link.bytes_per_second < 0)
			known->bytes_per_second = UNKNOWN;
	} else if (known && link.bytes_per_second > known->bytes_per_second) {
		known->bytes_per_second = link.bytes_per_second;
	}
	if (known)
		return 0;
	if (from->links.count == LINKS_MAX)
		return error_set(-EINVAL, "%s has over %d links, which is the limit",
				 from->address_text, LINKS_MAX);
	known = vector_push_new(&from->links,
				sizeof(*known) + (link.reason ? strlen(link.reason) + 1 : 0));
	if (!known)
		return -ENOMEM;
	*known = link;
	if (link.reason) {
		char *reason = memcpy(known + 1, link.reason, strlen(link.reason) + 1);

		make_printable(reason);
		known->reason = reason;
	}
	return 0;
}

int builder_add_loose_nic(struct gputopo_topology *topology, const char *name, int numa_node)
{
	struct gputopo_nic *nic = vector_push_new(&topology->loose_nics, sizeof(*nic));

	if (!nic)
		return -ENOMEM;
	nic->numa_node = numa_node;
	return name ? text_assign(&nic->name, name) : 0;
}

struct descriptor *builder_add_loose_draft(struct gputopo_topology *topology,
					   enum gputopo_accel_type type)
{
	struct gputopo_accel *draft = NULL;

	if (topology->loose_accels.count < ACCELS_MAX)
		draft = vector_push_new(&topology->loose_accels, sizeof(*draft));
	else
		builder_refuse_accelerator();
	if (draft)
		draft->type = type;
	return draft ? &draft->descriptors[SOURCE_LOADED] : NULL;
}
