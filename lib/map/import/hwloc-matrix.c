/* SPDX-License-Identifier: MIT */
/* hwloc's matrices: NUMA distances, NVLink and XGMI. */
#include <ctype.h>

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/map/import/hwloc.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/classify.h"

#define SIDE_MAX 2048
#define MEGABYTES_MAX 100000000

/* The words of every child of one name, one after another. */
struct words {
	const struct element *parent;
	const char *name;
	size_t next_child;
	const char *rest;
};

/* A row or column. */
struct heading {
	struct gputopo_node *node;
	struct gputopo_pci *pci;
	bool is_package;
};

static const char *next_word(struct words *words)
{
	const char *word;

	while (!words->rest || !*words->rest) {
		const struct element *child =
			vector_at(&words->parent->children, words->next_child++);

		if (!child)
			return NULL;
		words->rest = xml_is(child, words->name) ? child->text : NULL;
	}
	word = words->rest;
	words->rest += strcspn(words->rest, " \t\r\n");
	words->rest += strspn(words->rest, " \t\r\n");
	return word;
}

static int by_gp_index(const void *a, const void *b)
{
	const struct hwloc_end *first = *(void *const *)a, *second = *(void *const *)b;

	return (first->gp_index > second->gp_index) - (first->gp_index < second->gp_index);
}

int hwloc_finish_ends(struct hwloc *hwloc)
{
	const struct hwloc_end *from, *to;
	int r = 0;

	if (hwloc->ends.count > 8 * (size_t)ACCELS_MAX)
		return builder_refuse_accelerator();
	vector_sort(&hwloc->ends, by_gp_index);
	vector_foreach (from, &hwloc->ends) {
		if (!from->hive)
			continue;
		vector_foreach (to, &hwloc->ends)
			if (r == 0 && to != from && to->hive == from->hive)
				r = builder_add_link(from->pci,
						     (struct link){ LINK_XGMI, to->pci->address,
								    UNKNOWN, UNKNOWN });
	}
	return r;
}

/* A word is an index, or a type and an index: "OSDev:802". */
static struct heading find_heading(const struct hwloc *hwloc, const struct element *matrix,
				   const char *word)
{
	struct hwloc_end key = { strtoll(word + strcspn(word, "0123456789"), NULL, 10) };
	const struct hwloc_end *pointer = &key;
	struct hwloc_end **found = NULL;

	if (xml_has(matrix, "type", "NUMANode"))
		return (struct heading){ .node = key.gp_index < INT_MAX ?
							 topology_find_node(hwloc->topology,
									    (int)key.gp_index) :
							 NULL };
	if (hwloc->ends.count)
		found = bsearch(&pointer, hwloc->ends.items, hwloc->ends.count, sizeof(void *),
				by_gp_index);
	return (struct heading){ NULL, found ? (*found)->pci : NULL,
				 text_starts_with(word, "Package:") };
}

/* hwloc gives only the sum, so the size of one link follows from the chip: Pascal, GA102,
 * Blackwell. */
static int64_t nvlink_size(const struct gputopo_pci *gpu)
{
	if (gpu->device_id >> 4 == 0x15f)
		return nvlink_bytes_per_second(60);
	if (gpu->device_id >> 8 == 0x22)
		return nvlink_bytes_per_second(86);
	return nvlink_bytes_per_second(gpu->device_id >= 0x2900 ? 100 : 70);
}

static int add_cell(struct hwloc *hwloc, const struct element *matrix, struct heading from,
		    struct heading to, int64_t value)
{
	struct link link = { LINK_XGMI, to.pci ? to.pci->address : PCI_ADDRESS_NONE, UNKNOWN,
			     value * 1000000 };

	if (from.node && to.node)
		return builder_set_distance(hwloc->topology, from.node, to.node, (int)value);
	if (!value || !from.pci || !pci_is_accelerator(from.pci) || (!to.pci && !to.is_package))
		return 0;
	if (xml_has(matrix, "name", "XGMIBandwidth"))
		return to.pci ? builder_add_link(from.pci, link) : 0;
	link.count =
		(int)((link.bytes_per_second + nvlink_size(from.pci) / 2) / nvlink_size(from.pci));
	link.type = to.is_package ? LINK_NVLINK_TO_CPU : LINK_NVLINK;
	if (to.pci && !pci_is_accelerator(to.pci)) {
		link.type = LINK_NVSWITCH;
		link.to = PCI_ADDRESS_NONE;
	}
	return link.count ? builder_add_link(from.pci, link) : 0;
}

static int wrong_size(const struct element *matrix, const char *what)
{
	return xml_error(matrix, "the matrix has the wrong number of %s for nbobjs=\"%s\"", what,
			 xml_attribute(matrix, "nbobjs"));
}

static int add_words(struct hwloc *hwloc, const struct element *matrix, struct heading *headings,
		     size_t side)
{
	struct words indexes = { matrix, "indexes" }, values = { matrix, "u64values" };
	const char *word;
	int r = 0;

	for (size_t i = 0; i < side; i++) {
		word = next_word(&indexes);
		if (!word)
			return wrong_size(matrix, "indexes");
		headings[i] = find_heading(hwloc, matrix, word);
		if (xml_has(matrix, "type", "NUMANode") && !headings[i].node)
			return xml_error(matrix,
					 "the matrix has NUMA node %lu, which the machine lacks",
					 strtoul(word, NULL, 10));
	}
	if (next_word(&indexes))
		return wrong_size(matrix, "indexes");
	for (size_t cell = 0; cell < side * side && r == 0; cell++) {
		word = next_word(&values);
		if (!word)
			return wrong_size(matrix, "values");
		if (!isdigit((unsigned char)*word) || strtoull(word, NULL, 10) > MEGABYTES_MAX)
			return xml_error(matrix,
					 "value %zu of the matrix is not a number from 0 to %d",
					 cell + 1, MEGABYTES_MAX);
		if (headings[cell / side].node || cell / side != cell % side)
			r = xml_at(matrix,
				   add_cell(hwloc, matrix, headings[cell / side],
					    headings[cell % side], strtoll(word, NULL, 10)));
	}
	return r == 0 && next_word(&values) ? wrong_size(matrix, "values") : r;
}

static struct gputopo_node *node_at(const struct hwloc *hwloc, size_t position)
{
	int64_t id = UNKNOWN;

	xml_number(hwloc->node_elements.items[position], "os_index", 10, INT_MAX, &id);
	return topology_find_node(hwloc->topology, (int)id);
}

/* Format 1 has each distance as a multiple of the least, with the nodes in the file's order. */
static int add_latencies(struct hwloc *hwloc, const struct element *matrix, size_t side)
{
	const char *base = xml_attribute(matrix, "latency_base");
	const struct element *latency;
	int r = 0;

	if (side != hwloc->node_elements.count || !base)
		return 0;
	if (matrix->children.count != side * side)
		return wrong_size(matrix, "values");
	vector_foreach (latency, &matrix->children) {
		const char *value = xml_attribute(latency, "value");
		double distance = value ? (double)text_parse_thousandths(value) *
						  (double)text_parse_thousandths(base) / 1e6 :
					  0;

		if (distance <= 0 || distance >= INT_MAX)
			return xml_bad_attribute(latency, "value", "a distance");
		if (r == 0)
			r = builder_set_distance(
				hwloc->topology, node_at(hwloc, latency_index / side),
				node_at(hwloc, latency_index % side), (int)(distance + 0.5));
	}
	return r;
}

int hwloc_add_matrix(struct hwloc *hwloc, const struct element *matrix)
{
	bool is_numa = xml_has(matrix, "type", "NUMANode") && xml_has(matrix, "indexing", "os") &&
		       (!xml_attribute(matrix, "name") || xml_has(matrix, "name", "NUMALatency"));
	AUTO_FREE struct heading *headings = NULL;
	int64_t side;
	int r;

	if (!is_numa && !xml_is(matrix, "distances") &&
	    !xml_has(matrix, "name", "NVLinkBandwidth") &&
	    !xml_has(matrix, "name", "XGMIBandwidth"))
		return 0;
	r = xml_number(matrix, "nbobjs", 10, SIDE_MAX, &side);
	if (r < 0 || side <= 0)
		return r < 0 ? r : xml_bad_attribute(matrix, "nbobjs", "its number of rows");
	if (xml_is(matrix, "distances"))
		return add_latencies(hwloc, matrix, (size_t)side);
	headings = calloc((size_t)side, sizeof(*headings));
	return headings ? add_words(hwloc, matrix, headings, (size_t)side) : error_no_memory();
}
