/* SPDX-License-Identifier: MIT */
/* NCCL's and RCCL's XML. It has one element for a switch, and no root or root port. */
#include <stdio.h>

#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/map/import/import.h"
#include "lib/map/import/nccl.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/classify.h"
#include "lib/map/topology/processor.h"

#define NCCL_PARTITIONS_MAX 64
#define LINK_COUNT_MAX 1024

struct import {
	struct gputopo_topology *topology;
	struct vector nics; /* the PCI functions so far that are NICs */
};

/* Of one link in one direction: MI200 and MI300. */
static int64_t xgmi_bytes_per_second(const struct descriptor *card)
{
	const char *architecture = card->values[GPUTOPO_FIELD_ARCHITECTURE].text;

	if (architecture && text_starts_with(architecture, "gfx94"))
		return 64000000000;
	return architecture && strcmp(architecture, "gfx90a") == 0 ? 50000000000 : UNKNOWN;
}

static int add_link(const struct element *element, struct gputopo_pci *pci, int64_t sm)
{
	bool is_xgmi = xml_is(element, "xgmi");
	int64_t count, target, bytes,
		each = is_xgmi ? xgmi_bytes_per_second(pci->card) :
				 nvlink_bytes_per_second((int)sm);
	struct link link = { is_xgmi ? LINK_XGMI : LINK_NVLINK, PCI_ADDRESS_NONE };
	int r = xml_number(element, "count", 10, LINK_COUNT_MAX, &count);

	if (r == 0)
		r = xml_number(element, "tclass", 16, 0xffffff, &target);
	if (r == 0)
		r = xml_number(element, NCCL_OWN_RATE, 10, INT64_MAX, &bytes);
	if (r == 0 && count < 0)
		r = xml_bad_attribute(element, "count", "the number of links");
	if (r != 0)
		return r;
	if (!is_xgmi && (target == NCCL_TARGET_SWITCH || target == NCCL_TARGET_CPU))
		link.type = target == NCCL_TARGET_SWITCH ? LINK_NVSWITCH : LINK_NVLINK_TO_CPU;
	else
		r = xml_address(element, "target", &link.to);
	/* Some vendors' files link each GPU to itself, which says nothing. */
	if (r < 0 || count == 0 || (link.to == pci->address && !pci->partitions.count))
		return r;
	link.count = (int)count;
	link.bytes_per_second = bytes > 0 || each < 0 ? bytes : each * count;
	return xml_at(element, builder_add_link(pci, link));
}

/* bw is that of one link, in MB/s. */
static int add_c2c(const struct element *element, struct gputopo_pci *pci)
{
	int64_t count, megabytes;
	int r = xml_number(element, "count", 10, LINK_COUNT_MAX, &count);

	if (r == 0)
		r = xml_number(element, "bw", 10, INT_MAX, &megabytes);
	if (r == 0 && count < 0)
		r = xml_bad_attribute(element, "count", "the number of links");
	if (r != 0 || count == 0)
		return r;
	return xml_at(
		element,
		builder_add_link(pci, (struct link){ LINK_C2C, PCI_ADDRESS_NONE, (int)count,
						     megabytes > 0 ? count * megabytes * 1000000 :
								     UNKNOWN }));
}

/* RCCL keeps the number of compute units in sm, and has written gfx90a as 910. */
static void describe_gpu(const struct element *element, struct gputopo_pci *pci, int64_t index,
			 int64_t sm)
{
	const char *gcn = xml_attribute(element, "gcn");

	if (gcn && pci->vendor_id == UNKNOWN)
		pci->vendor_id = PCI_VENDOR_AMD;
	if (pci->vendor_id == UNKNOWN && sm > 0)
		pci->vendor_id = PCI_VENDOR_NVIDIA;
	descriptor_set_number(pci->card, gcn ? GPUTOPO_FIELD_ROCM_INDEX : GPUTOPO_FIELD_NVML_INDEX,
			      index);
	if (gcn) {
		descriptor_set_number(pci->card, GPUTOPO_FIELD_COMPUTE_UNITS, sm);
		descriptor_format(pci->card, GPUTOPO_FIELD_ARCHITECTURE, "%s%s",
				  text_starts_with(gcn, "gfx") ? "" : "gfx",
				  strcmp(gcn, "910") == 0 ? "90a" : gcn);
	} else if (sm > 0) {
		descriptor_set_compute_capability(pci->card, (int)(sm / 10), (int)(sm % 10));
	}
}

static int add_partitions(const struct element *element, struct gputopo_pci *pci)
{
	int64_t count;
	int r = xml_number(element, NCCL_OWN_PARTITIONS, 10, NCCL_PARTITIONS_MAX, &count);

	while (r == 0 && count-- > 0)
		r = builder_add_partition(pci) ? 0 : -ENOMEM;
	return r;
}

static int add_gpu(const struct element *element, struct gputopo_pci *pci)
{
	const struct element *child;
	int64_t index, sm;
	int r = xml_number(element, "dev", 10, INT_MAX, &index);

	if (r == 0)
		r = xml_number(element, "sm", 10, INT_MAX, &sm);
	if (r == 0 && pci_is_nic(pci))
		r = xml_error(element, "%s is both a GPU and a NIC", pci->address_text);
	if (r == 0 && pci->is_card && !xml_attribute(element, "mlopart"))
		r = xml_error(element, "%s has a second <gpu>", pci->address_text);
	/* NCCL repeats a GPU for each part of its memory, with the same links. */
	if (r != 0 || pci->is_card)
		return r;
	if (!builder_card(pci))
		return -ENOMEM;
	pci->is_card = true;
	describe_gpu(element, pci, index, sm);
	r = add_partitions(element, pci);
	vector_foreach (child, &element->children) {
		if (r == 0 && (xml_is(child, "nvlink") || xml_is(child, "xgmi")))
			r = add_link(child, pci, sm);
		else if (r == 0 && xml_is(child, "c2c"))
			r = add_c2c(child, pci);
		if (pci->vendor_id == UNKNOWN && (xml_is(child, "nvlink") || xml_is(child, "c2c")))
			pci->vendor_id = PCI_VENDOR_NVIDIA;
	}
	return r;
}

static const struct element *net_of(const struct element *nic)
{
	const struct element *child;

	vector_foreach (child, &nic->children)
		if (xml_is(child, "net") && xml_attribute(child, "name"))
			return child;
	return NULL;
}

static const char *nic_name(const struct element *nic)
{
	return net_of(nic) ? xml_attribute(net_of(nic), "name") : NULL;
}

/* NCCL gives a socket the port 0. */
static int read_port(const struct element *net, struct port *port)
{
	int64_t number, megabits;
	int r = xml_number(net, "port", 10, INT_MAX, &number);

	if (r == 0)
		r = xml_number(net, "speed", 10, INT_MAX, &megabits);
	if (r == 0)
		*port = (struct port){ UNKNOWN, number < 0 ? UNKNOWN : number > 0,
				       number > 0 ? (int)number : UNKNOWN,
				       megabits > 0 ? megabits * 125000 : UNKNOWN };
	return r;
}

static int add_nic(const struct element *element, struct gputopo_pci *pci)
{
	if (pci_is_accelerator(pci))
		return xml_error(element, "%s is both a GPU and a NIC", pci->address_text);
	pci->is_nic = true;
	if (!net_of(element) || pci->interface)
		return 0;
	return read_port(net_of(element), &pci->port) < 0 ?
		       -EINVAL :
		       text_assign(&pci->interface, nic_name(element));
}

static int describe_pci(const struct element *element, struct gputopo_pci *pci)
{
	const char *speed = xml_attribute(element, "link_speed");
	int64_t class_code, vendor, device, width;
	int r = xml_number(element, "class", 16, 0xffffff, &class_code);

	if (r == 0)
		r = xml_number(element, "vendor", 16, 0xffff, &vendor);
	if (r == 0)
		r = xml_number(element, "device", 16, 0xffff, &device);
	if (r == 0)
		r = xml_number(element, "link_width", 10, 255, &width);
	if (r == 0)
		r = xml_number(element, NCCL_OWN_RATE, 10, INT64_MAX, &pci->link_bytes);
	if (r != 0)
		return r;
	pci->class_code = class_code < 0 ? UNKNOWN : (int)(class_code >> 8);
	pci->tree_hidden = xml_has(element, NCCL_OWN_HIDDEN, "1");
	pci->vendor_id = (int)vendor;
	pci->device_id = (int)device;
	pci->link[GPUTOPO_LINK_SPEED] = speed ? pci_speed_parse(speed) : UNKNOWN;
	pci->link[GPUTOPO_LINK_WIDTH] = width > 0 && width <= PCI_WIDTH_MAX ? (int)width : UNKNOWN;
	return 0;
}

/* The NIC that an earlier NUMA node has at the element's address, or NULL. */
static struct gputopo_pci *find_earlier_nic(const struct import *import,
					    const struct element *element, int node)
{
	const char *busid = xml_attribute(element, "busid");
	struct gputopo_pci *nic;
	pci_address address;

	if (!busid || !pci_address_parse(busid, &address))
		return NULL;
	vector_foreach (nic, &import->nics)
		if (nic->address == address)
			return nic->numa_node != node || node < 0 ? nic : NULL;
	return NULL;
}

/*
 * NCCL lists a NIC whose node it does not know under each node. Whether the element is such a
 * repeat, or a switch with only those below it. The NIC's node becomes unknown.
 */
/* NOLINTNEXTLINE(misc-no-recursion): the depth of the XML is limited */
static bool merge_repeat(const struct import *import, const struct element *element, int node)
{
	const struct element *child;
	struct gputopo_pci *nic;
	size_t below = 0;

	vector_foreach (child, &element->children) {
		if (xml_is(child, "gpu") ||
		    (xml_is(child, "pci") && !merge_repeat(import, child, node)))
			return false;
		below += xml_is(child, "pci");
	}
	nic = below ? NULL : find_earlier_nic(import, element, node);
	if (nic) {
		nic->numa_node = UNKNOWN;
		free(steal(&nic->root));
	}
	return below || nic;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of the XML is limited */
static int add_pci(const struct element *element, struct import *import, int node,
		   struct gputopo_pci *parent)
{
	const struct element *child;
	struct gputopo_pci *pci;
	pci_address address;
	const char *own_root = xml_attribute(element, NCCL_OWN_ROOT);
	char root[32] = "node";
	int r = xml_address(element, "busid", &address);

	if (r != 0 || merge_repeat(import, element, node))
		return r;
	r = xml_at(element, builder_add_pci(import->topology, address, &pci));
	if (r != 0)
		return r;
	if (parent) {
		if (pci_may_matter(parent))
			return xml_error(element, "%s is a device, so nothing can be below it",
					 parent->address_text);
		parent->role = ROLE_SWITCH;
		pci->parent_address = parent->address;
	}
	pci->line = element->line;
	pci->numa_node = node;
	/* NCCL merges a node's roots into one. */
	if (node >= 0)
		snprintf(root, sizeof(root), "node%d", node);
	if (!own_root || *own_root)
		r = text_assign(&pci->root, own_root		   ? own_root :
					    parent && parent->root ? parent->root :
								     root);
	if (r == 0)
		r = describe_pci(element, pci);
	vector_foreach (child, &element->children) {
		if (r == 0 && xml_is(child, "pci"))
			r = add_pci(child, import, node, pci);
		else if (r == 0 && xml_is(child, "gpu"))
			r = add_gpu(child, pci);
		else if (r == 0 && xml_is(child, "nic"))
			r = add_nic(child, pci);
		/* A dump numbers its GPUs, and lists all their NVLinks. A hint need not. */
		import->topology->nvlinks_known |=
			xml_is(child, "gpu") && xml_attribute(child, "dev");
	}
	return r == 0 && pci_is_nic(pci) && import->nics.count < NICS_MAX ?
		       vector_push(&import->nics, pci) :
		       r;
}

/* One without an address is known by its name, and may be repeated in the same way. */
static int add_loose_nic(struct gputopo_topology *topology, const char *name, int node)
{
	struct gputopo_nic *nic;

	vector_foreach (nic, &topology->loose_nics) {
		if (nic_index == NICS_MAX)
			break;
		if (name && nic->name && strcmp(nic->name, name) == 0) {
			nic->numa_node = nic->numa_node == node ? node : UNKNOWN;
			return 0;
		}
	}
	return builder_add_loose_nic(topology, name, node);
}

static int add_cpu(const struct element *element, struct import *import)
{
	struct gputopo_topology *topology = import->topology;
	const struct element *child;
	struct gputopo_node *node;
	struct cpuset cpus;
	int64_t id, family, model;
	int r = xml_number(element, "numaid", 10, NUMA_NODE_MAX - 1, &id);

	if (r == 0)
		r = xml_number(element, "familyid", 10, INT_MAX, &family);
	if (r == 0)
		r = xml_number(element, "modelid", 10, INT_MAX, &model);
	if (r == 0)
		r = xml_mask(element, "affinity", &cpus);
	if (r == 0 && !xml_attribute(element, "numaid"))
		r = xml_bad_attribute(element, "numaid", "its NUMA node");
	if (r == 0 && id >= 0)
		r = xml_at(element, builder_add_node(topology, (int)id, &cpus, &node));
	if (r != 0)
		return r;
	cpuset_unite(&topology->cpus, &cpus);
	descriptor_set_text(&topology->cpu, GPUTOPO_FIELD_ARCHITECTURE,
			    xml_attribute(element, "arch"));
	processor_note(topology, xml_attribute(element, "vendor"), family_from_nccl(family), model);
	vector_foreach (child, &element->children) {
		if (r == 0 && xml_is(child, "pci"))
			r = add_pci(child, import, (int)id, NULL);
		else if (r == 0 && xml_is(child, "nic"))
			r = add_loose_nic(topology, nic_name(child), (int)id);
	}
	return r;
}

static int check_nvlinks(const struct gputopo_topology *topology)
{
	const struct gputopo_pci *pci;
	const struct link *link;

	vector_foreach (pci, &topology->functions) {
		vector_foreach (link, &pci->links) {
			const struct gputopo_pci *far =
				link->type == LINK_NVLINK ? topology_find_pci(topology, link->to) :
							    NULL;
			const struct link *back =
				far ? pci_find_link(far, LINK_NVLINK, pci->address) : NULL;

			if (back && back->count != link->count)
				return error_set(
					-EINVAL,
					"line %lu: %s has %d NVLinks to %s, which on line %lu has %d back",
					pci->line, pci->address_text, link->count,
					far->address_text, far->line, back->count);
		}
	}
	return 0;
}

/* A dump of a job that spans an NVLink domain has each of its hosts. */
static bool is_other_host(const struct element *cpu, const char **first_hash)
{
	const char *hash = xml_attribute(cpu, "host_hash");

	if (!hash || !*hash)
		return false;
	if (!*first_hash)
		*first_hash = hash;
	return strtoull(hash, NULL, 16) != strtoull(*first_hash, NULL, 16);
}

static int warn_of_other_hosts(struct gputopo_topology *topology, const char *first_hash)
{
	char text[200];

	snprintf(
		text, sizeof(text),
		"the NCCL XML has several hosts, and only the first (host_hash %.20s) was read; for another, remove the <cpu> elements before its own",
		first_hash);
	return text_assign(&topology->input_warning, text);
}

int import_nccl(const struct element *root, struct gputopo_topology *topology)
{
	struct import import = { topology };
	const char *first_hash = NULL;
	const struct element *child;
	size_t cpus = 0;
	int r = 0;

	vector_foreach (child, &root->children) {
		cpus += xml_is(child, "cpu");
		if (r == 0 && xml_is(child, "cpu"))
			r = is_other_host(child, &first_hash) ?
				    warn_of_other_hosts(topology, first_hash) :
				    add_cpu(child, &import);
		else if (r == 0 && xml_is(child, "pci"))
			r = xml_error(child, "<pci> must be inside a <cpu>");
	}
	free(import.nics.items);
	if (r == 0 && !cpus)
		r = xml_error(root, "<system> has no <cpu>, so it describes no machine");
	if (r == 0)
		r = builder_link_pci(topology);
	return r < 0 ? r : check_nvlinks(topology);
}
