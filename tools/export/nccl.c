/* SPDX-License-Identifier: MIT */
/* NCCL's XML, for a parser that knows no declaration, tab or entity. */
#include "lib/map/import/nccl.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/classify.h"
#include "lib/map/topology/processor.h"
#include "tools/export/export.h"

#define VALUE_MAX 255
#define MASK_WORD_BITS 32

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
	const struct gputopo_accel *other;
	const struct link *link;
	int partitions = UNKNOWN;

	vector_foreach (other, &gpu->topology->accels)
		partitions = other->pci == gpu->pci && other->partition >= 0 ?
				     other->partition + 1 :
				     partitions;
	open_tag(depth, "gpu");
	if (capability && strchr(capability, '.'))
		put_number("sm", (int64_t)(strtoul(capability, NULL, 10) % 1000 * 10 +
					   strtoul(strchr(capability, '.') + 1, NULL, 10) % 10));
	put_number(NCCL_OWN_PARTITIONS, partitions);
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

static bool is_on_a_card(const struct gputopo_topology *topology, const struct gputopo_pci *pci)
{
	const struct gputopo_accel *accel;

	vector_foreach (accel, &topology->accels)
		if (accel->pci && accel->pci != pci && accel->pci->slot == pci)
			return true;
	return false;
}

/* A conventional bus, on which peers need no host bridge. */
static bool has_several_devices(const struct gputopo_topology *topology,
				const struct gputopo_pci *port)
{
	const struct gputopo_pci *pci, *first = NULL;

	vector_foreach (pci, &topology->functions) {
		if (pci->parent != port)
			continue;
		if (first && (first->address >> 3 != pci->address >> 3 ||
			      first->vendor_id != pci->vendor_id))
			return true;
		first = pci;
	}
	return false;
}

/* NCCL has one element for a whole switch, and none for a port or for a card's own bridges. */
static bool has_element(const struct gputopo_topology *topology, const struct gputopo_pci *pci)
{
	if (pci->role == ROLE_ROOT_PORT)
		return has_several_devices(topology, pci);
	return pci_is_accelerator(pci) || pci_is_nic(pci) ||
	       ((pci->role == ROLE_UPSTREAM_PORT || pci->role == ROLE_SWITCH) &&
		!is_on_a_card(topology, pci));
}

static const struct gputopo_pci *element_above(const struct gputopo_topology *topology,
					       const struct gputopo_pci *pci)
{
	while ((pci = pci->parent) && !has_element(topology, pci))
		continue;
	return pci;
}

static bool is_below(const struct gputopo_pci *pci, const struct gputopo_pci *above)
{
	while (pci && pci != above)
		pci = pci->parent;
	return pci;
}

/* A switch is where its first device is. */
static int node_of(const struct gputopo_topology *topology, const struct gputopo_pci *top)
{
	const struct gputopo_pci *pci;

	vector_foreach (pci, &topology->functions)
		if (pci->role == ROLE_DEVICE && is_below(pci, top))
			return pci->numa_node;
	return UNKNOWN;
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
static void print_below(const struct gputopo_topology *topology, int depth,
			const struct gputopo_pci *above, int node)
{
	const struct gputopo_pci *pci;
	const struct gputopo_nic *nic;

	vector_foreach (pci, &topology->functions) {
		if ((above && !is_below(pci, above)) || !has_element(topology, pci) ||
		    element_above(topology, pci) != above ||
		    (!above && node_of(topology, pci) != node))
			continue;
		open_pci(depth, pci, !above);
		if (pci_is_accelerator(pci))
			print_gpu(depth + 1, topology_find_accel(topology, pci->address));
		vector_foreach (nic, &topology->nics)
			if (nic->pci == pci)
				print_nic(depth + 1, nic);
		print_below(topology, depth + 1, pci, node);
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

static void print_node(const struct gputopo_topology *topology, int id,
		       const struct processor *processor)
{
	const struct gputopo_node *node = topology_find_node(topology, id);
	const struct gputopo_nic *nic;

	open_tag(1, "cpu");
	printf(" numaid=\"%d\"", id < 0 ? -1 : id);
	if (node)
		put_affinity(topology, &node->cpus);
	put_processor(processor);
	puts(">");
	print_below(topology, 2, NULL, id);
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
	puts("<system version=\"1\">");
	cpuset_foreach (id, &ids)
		print_node(topology, id, &processor);
	if (has_homeless)
		print_node(topology, UNKNOWN, &processor);
	puts("</system>");
	return 0;
}
