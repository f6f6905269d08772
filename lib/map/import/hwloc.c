/* SPDX-License-Identifier: MIT */
/* hwloc's XML, formats 1 to 3: NUMA nodes and cores. */
#include "lib/map/import/hwloc.h"

#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/locality.h"
#include "lib/map/topology/processor.h"

#define FORMAT_MAX 3

static bool is_type(const struct element *element, const char *type)
{
	return xml_is(element, "object") && xml_has(element, "type", type);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of the XML is limited */
static int gather_nodes(struct element *element, struct vector *nodes)
{
	struct element *child;
	int r = is_type(element, "NUMANode") ? vector_push(nodes, element) : 0;

	if (nodes->count > NUMA_NODE_MAX)
		return xml_error(element, "there are over %d NUMA nodes, which is the limit",
				 NUMA_NODE_MAX);
	vector_foreach (child, &element->children)
		if (r == 0)
			r = gather_nodes(child, nodes);
	return r;
}

static int package_of(const struct element *element)
{
	int64_t index = UNKNOWN;

	while (element && !is_type(element, "Package") && !is_type(element, "Socket"))
		element = element->parent;
	return element && xml_number(element, "os_index", 10, INT_MAX, &index) == 0 ? (int)index :
										      UNKNOWN;
}

static int add_node(struct gputopo_topology *topology, const struct element *element)
{
	struct gputopo_node *node;
	struct cpuset cpus;
	int64_t id;
	int r = xml_number(element, "os_index", 10, NUMA_NODE_MAX - 1, &id);

	if (r == 0)
		r = xml_mask(element, "cpuset", &cpus);
	if (r < 0)
		return r;
	cpuset_subtract(&cpus, &topology->cpus);
	r = xml_at(element, builder_add_node(topology, (int)id, &cpus, &node));
	if (r < 0)
		return r;
	node->package = package_of(element);
	node->is_gpu_memory = xml_has(element, "subtype", "GPUMemory") && !cpuset_count(&cpus);
	return xml_number(element, "local_memory", 10, INT64_MAX, &node->memory);
}

static size_t breadth(const struct element *node)
{
	struct cpuset cpus;

	/* GPU, high-bandwidth and CXL memory have a subtype. */
	if (xml_attribute(node, "subtype") && !xml_has(node, "subtype", "DRAM"))
		return SIZE_MAX;
	return xml_mask(node, "cpuset", &cpus) < 0 ? 0 : cpuset_count(&cpus);
}

static int by_claim_to_cpus(const void *a, const void *b)
{
	const struct element *first = *(void *const *)a, *second = *(void *const *)b;

	if (breadth(first) != breadth(second))
		return breadth(first) < breadth(second) ? -1 : 1;
	return (first->line > second->line) - (first->line < second->line);
}

/* A node's cpuset is what is near it. The CPUs themselves go to the plain node that is nearest. */
static int add_nodes(struct hwloc *hwloc, const struct element *machine)
{
	struct vector sorted = { 0 };
	struct element *element;
	int r = 0;

	/* Format 1 leaves the node out of a machine that has only one. */
	if (!hwloc->node_elements.count)
		return add_node(hwloc->topology, machine);
	vector_foreach (element, &hwloc->node_elements)
		if (r == 0)
			r = vector_push(&sorted, element);
	vector_sort(&sorted, by_claim_to_cpus);
	vector_foreach (element, &sorted)
		if (r == 0)
			r = add_node(hwloc->topology, element);
	free(sorted.items);
	return r;
}

static int node_of(const struct gputopo_topology *topology, const struct element *object)
{
	struct cpuset set;

	if (xml_mask(object, "nodeset", &set) == 0 && cpuset_count(&set) == 1 &&
	    topology_find_node(topology, cpuset_next(&set, 0)))
		return cpuset_next(&set, 0);
	return xml_mask(object, "cpuset", &set) == 0 ? locality_node_of_cpus(topology, &set) :
						       UNKNOWN;
}

static int l3_of(const struct element *element)
{
	struct cpuset cpus;

	while (element && !is_type(element, "L3Cache") &&
	       !(is_type(element, "Cache") && xml_has(element, "depth", "3")))
		element = element->parent;
	return element && xml_mask(element, "cpuset", &cpus) == 0 && cpuset_count(&cpus) ?
		       cpuset_next(&cpus, 0) :
		       UNKNOWN;
}

static int add_core(struct gputopo_topology *topology, const struct element *object)
{
	struct cpuset cpus;
	int r = xml_mask(object, "cpuset", &cpus);

	if (r < 0 || !cpuset_count(&cpus))
		return r;
	return xml_at(object, builder_add_core(topology, &cpus, package_of(object), l3_of(object)));
}

static void describe_cpu(struct gputopo_topology *topology, const struct element *object)
{
	struct descriptor *cpu = &topology->cpu;
	int64_t size;

	descriptor_set_text(cpu, GPUTOPO_FIELD_NAME, hwloc_info(object, "CPUModel"));
	descriptor_set_text(cpu, GPUTOPO_FIELD_ARCHITECTURE, hwloc_info(object, "Architecture"));
	processor_note(topology, hwloc_info(object, "CPUVendor"),
		       hwloc_info_number(object, "CPUFamilyNumber", 1),
		       hwloc_info_number(object, "CPUModelNumber", 1));
	if (xml_attribute(object, "cache_size") && xml_has(object, "depth", "2") &&
	    xml_number(object, "cache_size", 10, INT64_MAX, &size) == 0 && size > 0)
		descriptor_set_number(cpu, GPUTOPO_FIELD_L2_CACHE, size);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of the XML is limited */
static int add_objects(struct hwloc *hwloc, const struct element *object)
{
	const struct element *child;
	int r = is_type(object, "Core") ? add_core(hwloc->topology, object) : 0;

	describe_cpu(hwloc->topology, object);
	vector_foreach (child, &object->children) {
		if (r == 0 && (is_type(child, "Bridge") || is_type(child, "PCIDev")))
			r = hwloc_add_io(hwloc, child, node_of(hwloc->topology, object));
		else if (r == 0 && xml_is(child, "object"))
			r = add_objects(hwloc, child);
	}
	return r;
}

static int add_matrices(struct hwloc *hwloc, const struct element *parent)
{
	const struct element *child;
	int r = 0;

	vector_foreach (child, &parent->children)
		if (r == 0 && text_starts_with(child->strings, "distances"))
			r = hwloc_add_matrix(hwloc, child);
	return r;
}

static int import_machine(struct hwloc *hwloc, const struct element *root, struct element *machine)
{
	int r = gather_nodes(machine, &hwloc->node_elements);

	if (r == 0)
		r = add_nodes(hwloc, machine);
	if (r == 0)
		r = add_objects(hwloc, machine);
	describe_cpu(hwloc->topology, root);
	if (r == 0)
		r = hwloc_finish_ends(hwloc);
	if (r == 0)
		r = add_matrices(hwloc, machine);
	if (r == 0)
		r = add_matrices(hwloc, root);
	if (r == 0)
		r = builder_link_pci(hwloc->topology);
	if (r == 0)
		bridges_mark_hidden(hwloc->topology);
	return r;
}

int import_hwloc(const struct element *root, struct gputopo_topology *topology)
{
	const char *version = xml_attribute(root, "version");
	struct hwloc hwloc = { topology };
	struct element *child, *machine = NULL;
	int r;

	if (version && text_parse_thousandths(version) / 1000 > FORMAT_MAX)
		return xml_error(
			root,
			"format %.16s is newer than %d; export it with lstopo --export-xml-flags v2",
			version, FORMAT_MAX);
	vector_foreach (child, &root->children) {
		if (machine && xml_is(child, "object"))
			return xml_error(child, "this is a second machine; give one to a file");
		if (xml_is(child, "object"))
			machine = child;
	}
	if (!machine || !is_type(machine, "Machine"))
		return xml_error(
			root,
			"<topology> does not hold one Machine; export it with lstopo FILE.xml");
	r = import_machine(&hwloc, root, machine);
	free(hwloc.node_elements.items);
	vector_clear(&hwloc.ends, free);
	return r;
}
