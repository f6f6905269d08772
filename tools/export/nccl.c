/* SPDX-License-Identifier: MIT */
/* NCCL's XML, for a parser that knows no declaration, tab or entity. */
#include "lib/map/import/nccl.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/classify.h"
#include "lib/map/topology/processor.h"
#include "tools/export/export.h"

#define VALUE_MAX 255
#define MASK_WORD_BITS 32

/* The place of a PCI function in the output. They are indexed as the topology's functions. */
struct entry {
	const struct gputopo_pci *pci, *first_child;
	const struct gputopo_accel *gpu; /* its last partition */
	const struct gputopo_nic *nic;
	bool is_on_card, has_several_devices, has_node;
	int node;
	struct entry *children, *next; /* elements only, in PCI order */
};

struct tree {
	const struct gputopo_topology *topology;
	struct entry *entries;
	struct entry *tops[NUMA_NODE_MAX + 1]; /* for each node, after those of none */
};

static void open_tag(int depth, const char *name)
{
	printf("%*s<%s", 2 * depth, "", name);
}

static void close_tag(int depth, const char *name)
{
	printf("%*s</%s>\n", 2 * depth, "", name);
}

/* Text that would need an escape is left out, and NCCL then finds it for itself. */
static bool put_text(const char *name, const char *text)
{
	bool is_plain = text && strlen(text) < VALUE_MAX && !strpbrk(text, "<>&\"'");

	if (is_plain)
		printf(" %s=\"%s\"", name, text);
	return is_plain;
}

static void put_number(const char *name, int64_t number)
{
	if (number >= 0)
		printf(" %s=\"%" PRId64 "\"", name, number);
}

/* A link has the speed that it returns to under load, in one of the forms that NCCL matches. */
static void put_link(const struct gputopo_pci *link)
{
	const int speed = pci_busy_speed(link);

	if (speed > 0 && link->link[GPUTOPO_LINK_WIDTH] > 0)
		printf(" link_speed=\"%d.%d GT/s PCIe\" link_width=\"%d\"", speed / 1000,
		       speed % 1000 / 100, link->link[GPUTOPO_LINK_WIDTH]);
	else
		put_number(NCCL_OWN_RATE, link->link_bytes);
}

static void print_link(int depth, const struct link *link)
{
	char target[PCI_ADDRESS_MAX] = "ffff:ff:1f.7";

	if (link->type == LINK_C2C && link->count > 0) {
		open_tag(depth, "c2c");
		put_number("bw", link->bytes_per_second < 0 ?
					 UNKNOWN :
					 link->bytes_per_second / link->count / 1000000);
		put_number("count", link->count);
		puts("/>");
	}
	if (link->type > LINK_XGMI || (link->type == LINK_NVLINK && link->to == PCI_ADDRESS_NONE))
		return;
	if (link->to != PCI_ADDRESS_NONE)
		pci_address_format(link->to, target);
	open_tag(depth, link->type == LINK_XGMI ? "xgmi" : "nvlink");
	printf(" target=\"%s\" count=\"%d\" tclass=\"0x%06x\"", target,
	       link->count > 0 ? link->count : 1,
	       link->type == LINK_NVSWITCH	? NCCL_TARGET_SWITCH :
	       link->type == LINK_NVLINK_TO_CPU ? NCCL_TARGET_CPU :
	       link->type == LINK_XGMI		? 0x038000 :
						  0x030200);
	put_number(NCCL_OWN_RATE, link->bytes_per_second);
	puts("/>");
}

/* Without its index, which differs inside a container, and which NCCL fills in. */
static void print_gpu(int depth, const struct gputopo_accel *gpu)
{
	const char *capability = gputopo_accel_get_text(gpu, GPUTOPO_FIELD_COMPUTE_CAPABILITY);
	const struct link *link;

	open_tag(depth, "gpu");
	if (capability && strchr(capability, '.'))
		put_number("sm", (int64_t)(strtoul(capability, NULL, 10) % 1000 * 10 +
					   strtoul(strchr(capability, '.') + 1, NULL, 10) % 10));
	put_number(NCCL_OWN_PARTITIONS, gpu->partition < 0 ? UNKNOWN : gpu->partition + 1);
	puts(">");
	vector_foreach (link, &gpu->pci->links)
		print_link(depth + 1, link);
	close_tag(depth, "gpu");
}

static void print_nic(int depth, const struct gputopo_nic *nic)
{
	const struct port port = nic_port(nic);

	open_tag(depth, "nic");
	puts(">");
	if (nic->name && !strpbrk(nic->name, "<>&\"'")) {
		open_tag(depth + 1, "net");
		put_text("name", nic->name);
		put_number("speed",
			   port.bytes_per_second < 0 ? UNKNOWN : port.bytes_per_second / 125000);
		put_number("port", port.number);
		puts("/>");
	}
	close_tag(depth, "nic");
}

/* NCCL has one element for a whole switch, and none for a port or for a card's own bridges. */
static bool has_element(const struct entry *entry)
{
	const struct gputopo_pci *pci = entry->pci;

	/* A conventional bus, on which peers need no host bridge. */
	if (pci->role == ROLE_ROOT_PORT)
		return entry->has_several_devices;
	return entry->gpu || entry->nic ||
	       ((pci->role == ROLE_UPSTREAM_PORT || pci->role == ROLE_SWITCH) &&
		!entry->is_on_card);
}

static void note_function(struct entry *entries, const struct gputopo_pci *pci)
{
	struct entry *parent = pci->parent ? &entries[pci->parent->index] : NULL;

	entries[pci->index].pci = pci;
	if (parent && !parent->first_child)
		parent->first_child = pci;
	if (parent)
		parent->has_several_devices |=
			parent->first_child->address >> 3 != pci->address >> 3 ||
			parent->first_child->vendor_id != pci->vendor_id;
	/* A switch is on the node of its first device. */
	for (const struct gputopo_pci *above = pci;
	     pci->role == ROLE_DEVICE && above && !entries[above->index].has_node;
	     above = above->parent) {
		entries[above->index].has_node = true;
		entries[above->index].node = pci->numa_node;
	}
}

static struct entry **top_of(struct tree *tree, int node)
{
	return &tree->tops[node < 0 ? 0 : node + 1];
}

static void build_tree(struct tree *tree)
{
	const struct gputopo_topology *topology = tree->topology;
	struct entry *entries = tree->entries;
	const struct gputopo_accel *gpu;
	const struct gputopo_nic *nic;
	const struct gputopo_pci *pci;

	vector_foreach (pci, &topology->functions)
		note_function(entries, pci);
	vector_foreach (gpu, &topology->accels) {
		if (!gpu->pci)
			continue;
		entries[gpu->pci->index].gpu = gpu;
		entries[gpu->pci->slot->index].is_on_card = gpu->pci->slot != gpu->pci;
	}
	vector_foreach (nic, &topology->nics)
		if (nic->pci)
			entries[nic->pci->index].nic = nic;
	/* Backwards, since each goes to the front of its list. */
	for (size_t i = topology->functions.count; i-- > 0;) {
		struct entry **list;

		if (!has_element(&entries[i]))
			continue;
		pci = entries[i].pci->parent;
		while (pci && !has_element(&entries[pci->index]))
			pci = pci->parent;
		list = pci ? &entries[pci->index].children : top_of(tree, entries[i].node);
		entries[i].next = *list;
		*list = &entries[i];
	}
}

static void open_pci(int depth, const struct gputopo_pci *pci, bool is_top)
{
	const struct gputopo_pci *top = pci;

	open_tag(depth, "pci");
	put_text("busid", pci->address_text);
	if (pci->class_code >= 0)
		printf(" class=\"0x%04x00\"", (unsigned int)pci->class_code);
	if (pci->vendor_id >= 0)
		printf(" vendor=\"0x%04x\"", (unsigned int)pci->vendor_id);
	if (pci->device_id >= 0)
		printf(" device=\"0x%04x\"", (unsigned int)pci->device_id);
	put_link(pci->slot);
	while (top->parent)
		top = top->parent;
	if (is_top && !put_text(NCCL_OWN_ROOT, top->root))
		put_text(NCCL_OWN_ROOT, "");
	if (pci->tree_hidden)
		put_text(NCCL_OWN_HIDDEN, "1");
	puts(">");
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of the tree is limited */
static void print_entries(int depth, const struct entry *entry, bool are_top)
{
	for (; entry; entry = entry->next) {
		open_pci(depth, entry->pci, are_top);
		if (entry->gpu)
			print_gpu(depth + 1, entry->gpu);
		if (entry->nic)
			print_nic(depth + 1, entry->nic);
		print_entries(depth + 1, entry->children, false);
		close_tag(depth, "pci");
	}
}

static void put_affinity(const struct gputopo_topology *topology, const struct cpuset *cpus)
{
	int words = 1;

	cpuset_foreach (cpu, &topology->cpus)
		words = cpu / MASK_WORD_BITS + 1;
	if (!cpuset_count(&topology->cpus) || words * (int)sizeof("ffffffff") > VALUE_MAX)
		return;
	for (int word = words - 1; word >= 0; word--) {
		uint32_t bits = 0;

		for (int bit = 0; bit < MASK_WORD_BITS; bit++)
			bits |= (uint32_t)cpuset_has(cpus, word * MASK_WORD_BITS + bit) << bit;
		printf("%s%08" PRIx32, word == words - 1 ? " affinity=\"" : ",", bits);
	}
	putchar('"');
}

/* In NCCL's words; NULL and UNKNOWN where the topology does not say. */
struct processor {
	const char *architecture, *vendor;
	int64_t family, model;
};

static struct processor find_processor(const struct gputopo_topology *topology)
{
	struct processor found = { NULL, NULL, UNKNOWN, UNKNOWN };
	const struct gputopo_accel *accel, *cpu = NULL;
	const char *name, *key, *value;

	vector_foreach (accel, &topology->accels)
		cpu = gputopo_accel_get_type(accel) == GPUTOPO_ACCEL_CPU ? accel : cpu;
	if (!cpu)
		return found;
	/* As loaded, since the public calls would start OpenCL to look for more. */
	for (size_t i = 0; i + 1 < cpu->descriptors[SOURCE_LOADED].capabilities.count; i += 2) {
		key = cpu->descriptors[SOURCE_LOADED].capabilities.items[i];
		value = cpu->descriptors[SOURCE_LOADED].capabilities.items[i + 1];
		if (strcmp(key, CPU_FAMILY_KEY) == 0)
			found.family = family_to_nccl((uint16_t)strtoul(value, NULL, 10));
		if (strcmp(key, CPU_MODEL_KEY) == 0)
			found.model = (uint16_t)strtoul(value, NULL, 10);
	}
	name = gputopo_accel_get_text(cpu, GPUTOPO_FIELD_ARCHITECTURE);
	if (name && (strcmp(name, "aarch64") == 0 || strcmp(name, "arm64") == 0))
		return (struct processor){ "arm64", NULL, UNKNOWN, UNKNOWN };
	if (name && text_starts_with(name, "ppc64"))
		return (struct processor){ "ppc64", NULL, UNKNOWN, UNKNOWN };
	/* Only x86 has a family. */
	found.architecture = found.family >= 0 ? "x86_64" : NULL;
	found.vendor = found.family >= 0 ? gputopo_accel_get_text(cpu, GPUTOPO_FIELD_VENDOR) : NULL;
	return found;
}

/* NCCL fills this in only above a device that it uses, but a virtual NIC's node needs it too. */
static void put_processor(const struct processor *processor)
{
	put_text("arch", processor->architecture);
	put_text("vendor", processor->vendor);
	put_number("familyid", processor->family);
	put_number("modelid", processor->model);
}

static void print_node(struct tree *tree, int id, const struct processor *processor)
{
	const struct gputopo_topology *topology = tree->topology;
	const struct gputopo_node *node = topology_find_node(topology, id);
	const struct gputopo_nic *nic;

	open_tag(1, "cpu");
	printf(" numaid=\"%d\"", id < 0 ? -1 : id);
	if (node)
		put_affinity(topology, &node->cpus);
	put_processor(processor);
	puts(">");
	print_entries(2, *top_of(tree, id), true);
	vector_foreach (nic, &topology->nics)
		if (!nic->pci && nic->numa_node == id)
			print_nic(2, nic);
	close_tag(1, "cpu");
}

int export_nccl(const struct gputopo_topology *topology)
{
	const struct processor processor = find_processor(topology);
	const struct gputopo_node *node;
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;
	struct cpuset ids = { 0 };
	bool has_homeless = !topology->nodes.count;
	AUTO_FREE struct entry *entries = calloc(topology->functions.count + 1, sizeof(*entries));
	struct tree tree = { topology, entries };

	if (!entries)
		return error_no_memory();
	build_tree(&tree);
	vector_foreach (node, &topology->nodes)
		cpuset_add(&ids, node->id);
	vector_foreach (accel, &topology->accels) {
		has_homeless |= accel->pci && accel->numa_node < 0;
		if (accel->numa_node >= 0)
			cpuset_add(&ids, accel->numa_node);
	}
	vector_foreach (nic, &topology->nics) {
		has_homeless |= nic->numa_node < 0;
		if (nic->numa_node >= 0)
			cpuset_add(&ids, nic->numa_node);
	}
	if (!processor.architecture)
		fputs("gpu-topo: warning: the input does not say which CPU this is, and NCCL may refuse a file without that; export on the node, or from its snapshot\n",
		      stderr);
	if (!topology_knows_nvlinks(topology))
		fputs("gpu-topo: warning: the source says nothing of NVLink, so those links are unknown and left out; NCCL finds them for itself\n",
		      stderr);
	puts("<system version=\"1\">");
	cpuset_foreach (id, &ids)
		print_node(&tree, id, &processor);
	if (has_homeless)
		print_node(&tree, UNKNOWN, &processor);
	puts("</system>");
	return 0;
}
