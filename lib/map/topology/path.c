/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/path.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/classify.h"
#include "lib/map/topology/locality.h"

/* Two ends and their lowest common ancestor. */
struct walk {
	const struct gputopo_topology *topology;
	struct end ends[2];
	const struct gputopo_pci *common; /* NULL if that is above every bridge */
};

/* Each function that the walk passes from one end up to, but not including, the common one. */
#define walk_foreach(pci, walk)                                                    \
	for (size_t pci##_side = 0; pci##_side < 2; pci##_side++)                  \
		for (const struct gputopo_pci *pci = (walk)->ends[pci##_side].pci; \
		     pci != (walk)->common; pci = pci->parent)

struct end end_of_accel(const struct gputopo_accel *accel)
{
	return (struct end){ accel->id, accel, accel->pci, accel->numa_node };
}

struct end end_of_nic(const struct gputopo_nic *nic)
{
	return (struct end){ nic->id, NULL, nic->pci, nic->numa_node };
}

static bool number_after(const char *id, const char *prefix, size_t *number)
{
	return strncasecmp(id, prefix, strlen(prefix)) == 0 &&
	       text_parse_count(id + strlen(prefix), number);
}

int end_find(const struct gputopo_topology *topology, const char *id, struct end *end)
{
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;
	size_t number;

	if (number_after(id, "node", &number) && number < INT_MAX &&
	    topology_find_node(topology, (int)number)) {
		*end = (struct end){ .node = (int)number, .is_node = true };
		return 0;
	}
	vector_foreach (accel, &topology->accels) {
		if (accel->type == GPUTOPO_ACCEL_GPU && strcasecmp(id, accel->id) == 0) {
			*end = end_of_accel(accel);
			return 0;
		}
	}
	vector_foreach (nic, &topology->nics) {
		if (strcasecmp(id, nic->id) == 0 || (nic->name && strcasecmp(id, nic->name) == 0)) {
			*end = end_of_nic(nic);
			return 0;
		}
	}
	return error_set(
		-ENODEV,
		"there is no GPU, NIC or node \"%.64s\"; ids are like gpu0, nic0 and node0", id);
}

const char *pcie_label(enum gputopo_pcie pcie)
{
	static const char *const labels[] = { NULL, "X", "PIX", "PXB", "PHB", "NODE", "SYS" };

	return labels[pcie];
}

static const struct gputopo_pci *common_ancestor(const struct gputopo_pci *a,
						 const struct gputopo_pci *b)
{
	while (a && b && a != b) {
		if (a->depth > b->depth)
			a = a->parent;
		else
			b = b->parent;
	}
	return a == b ? a : NULL;
}

static struct walk walk_of(const struct gputopo_topology *topology, struct end a, struct end b)
{
	const struct gputopo_node *only =
		topology->nodes.count == 1 ? topology->nodes.items[0] : NULL;
	struct walk walk = { topology, { a, b }, common_ancestor(a.pci, b.pci) };

	for (size_t i = 0; i < 2; i++)
		if (only && walk.ends[i].node == UNKNOWN)
			walk.ends[i].node = only->id;
	/* Root ports that share only a VMD endpoint share only a host bridge. */
	if (walk.common && walk.common->role == ROLE_DEVICE && a.pci != b.pci)
		walk.common = NULL;
	return walk;
}

static bool is_on_card(const struct walk *walk, const struct gputopo_pci *pci)
{
	for (size_t i = 0; i < 2; i++)
		if (walk->ends[i].pci && walk->ends[i].pci->slot == pci && pci != walk->ends[i].pci)
			return true;
	return pci->role == ROLE_ON_CARD;
}

static bool is_switch(const struct walk *walk, const struct gputopo_pci *pci)
{
	return (pci->role == ROLE_UPSTREAM_PORT || pci->role == ROLE_SWITCH) &&
	       !is_on_card(walk, pci);
}

static bool are_one_device(const struct gputopo_pci *a, const struct gputopo_pci *b)
{
	return a && b && a->address >> 3 == b->address >> 3 && a->vendor_id == b->vendor_id;
}

static const char *root_of(const struct gputopo_pci *pci)
{
	while (pci && pci->parent)
		pci = pci->parent;
	return pci ? pci->root : NULL;
}

static bool share_root(const struct walk *walk)
{
	const char *a = root_of(walk->ends[0].pci), *b = root_of(walk->ends[1].pci);

	return a && b && strcmp(a, b) == 0;
}

static enum gputopo_pcie class_in_tree(const struct walk *walk)
{
	size_t switches = is_switch(walk, walk->common);

	walk_foreach (pci, walk)
		switches += is_switch(walk, pci);
	return switches > 1 ? GPUTOPO_PCIE_PXB : GPUTOPO_PCIE_PIX;
}

static enum gputopo_pcie class_of(const struct walk *walk)
{
	const struct end *a = &walk->ends[0], *b = &walk->ends[1];
	bool nodes_known = a->node != UNKNOWN && b->node != UNKNOWN;

	if (a->id == b->id && a->node == b->node)
		return GPUTOPO_PCIE_SELF;
	if (walk->common)
		return class_in_tree(walk);
	if (nodes_known && a->node != b->node)
		return GPUTOPO_PCIE_SYS;
	if (a->is_node || b->is_node)
		return nodes_known ? GPUTOPO_PCIE_PHB : GPUTOPO_PCIE_UNKNOWN;
	if (are_one_device(a->pci, b->pci))
		return GPUTOPO_PCIE_PIX;
	if (a->pci && b->pci && share_root(walk))
		return a->pci->tree_hidden || b->pci->tree_hidden ? GPUTOPO_PCIE_UNKNOWN :
								    GPUTOPO_PCIE_PHB;
	return nodes_known && root_of(a->pci) && root_of(b->pci) ? GPUTOPO_PCIE_NODE :
								   GPUTOPO_PCIE_UNKNOWN;
}

/* Without distances, a node in the same socket is still the nearer. */
static int numa_distance(const struct walk *walk)
{
	const struct gputopo_node *a = topology_find_node(walk->topology, walk->ends[0].node);
	const struct gputopo_node *b = topology_find_node(walk->topology, walk->ends[1].node);
	int distance = node_distance(a, b);

	if (distance > 0)
		return distance < 1000 ? distance : 1000;
	return a && b && a->package == b->package ? 1001 : 1002;
}

int path_distance(const struct gputopo_topology *topology, struct end a, struct end b)
{
	struct walk walk = walk_of(topology, a, b);
	enum gputopo_pcie pcie = class_of(&walk);

	if (pcie != GPUTOPO_PCIE_UNKNOWN)
		return 2 * (int)pcie + (pcie == GPUTOPO_PCIE_SYS ? numa_distance(&walk) : 0);
	return share_root(&walk) ? 2 * GPUTOPO_PCIE_PHB : 2 * GPUTOPO_PCIE_NODE + 1;
}

struct nic_walk nearest_nics(const struct gputopo_accel *accel)
{
	struct nic_walk walk = { accel, INT_MAX };
	const struct gputopo_nic *nic;

	vector_foreach (nic, &accel->topology->nics) {
		const int distance =
			path_distance(accel->topology, end_of_accel(accel), end_of_nic(nic));

		walk.distance = distance < walk.distance ? distance : walk.distance;
	}
	return walk;
}

const struct gputopo_nic *nic_walk_next(struct nic_walk *walk)
{
	const struct gputopo_topology *topology = walk->accel->topology;
	const struct gputopo_nic *nic;

	while (walk->accel->pci && (nic = vector_at(&topology->nics, walk->next++)))
		if (path_distance(topology, end_of_accel(walk->accel), end_of_nic(nic)) ==
		    walk->distance)
			return nic;
	return NULL;
}

static bool is_all_seen(const struct walk *walk)
{
	for (size_t i = 0; i < 2; i++)
		if (!walk->ends[i].is_node &&
		    (!walk->ends[i].pci || walk->ends[i].pci->tree_hidden))
			return false;
	return true;
}

/* As the kernel counts them: two devices on a switch are 4 apart, two functions of a device 2. */
static int count_hops(const struct walk *walk)
{
	int hops = 0;

	walk_foreach (pci, walk)
		if (!is_on_card(walk, pci))
			hops += pci->role == ROLE_SWITCH ? 2 : 1;
	/* The port above, where a source that has whole switches leaves it out. */
	for (size_t i = 0; i < 2; i++) {
		const struct gputopo_pci *top = walk->ends[i].pci;

		while (top && top != walk->common && top->parent != walk->common)
			top = top->parent;
		if (top && top != walk->common && pci_has_uplink(top) &&
		    (!walk->common || walk->common->role == ROLE_SWITCH))
			hops++;
	}
	return hops;
}

/* Whatever leaves such a GPU through the CPU takes C2C, and not its PCIe link. */
static bool takes_c2c(const struct walk *walk, size_t side)
{
	return !walk->common && walk->ends[side].accel && pci_has_c2c(walk->ends[side].pci);
}

static int64_t own_link_rate(const struct walk *walk, size_t side)
{
	const struct gputopo_pci *pci = walk->ends[side].pci;
	const struct link *c2c;

	if (!takes_c2c(walk, side))
		return pci ? pci_bytes_per_second(pci->slot) : UNKNOWN;
	c2c = pci_find_link(pci, LINK_C2C, PCI_ADDRESS_NONE);
	return c2c ? c2c->bytes_per_second : UNKNOWN;
}

/* An end whose own link is unknown could be the narrowest. */
static int64_t narrowest_link(const struct walk *walk)
{
	int64_t least = UNKNOWN;

	for (size_t i = 0; i < 2; i++) {
		const int64_t bytes = walk->ends[i].is_node ? 0 : own_link_rate(walk, i);

		if (bytes < 0)
			return UNKNOWN;
		if (takes_c2c(walk, i) && (least < 0 || bytes < least))
			least = bytes;
	}
	walk_foreach (pci, walk) {
		const struct gputopo_pci *slot = walk->ends[pci_side].pci->slot;
		int64_t bytes = pci_has_uplink(pci) && pci->depth <= slot->depth &&
						!takes_c2c(walk, pci_side) ?
					pci_bytes_per_second(pci) :
					UNKNOWN;

		if (bytes > 0 && (least < 0 || bytes < least))
			least = bytes;
	}
	return least;
}

/* Only a port that faces down, or a function beside another, can turn traffic around. */
static bool decides_acs(const struct walk *walk, const struct gputopo_pci *pci)
{
	if (pci->role == ROLE_DEVICE)
		return are_one_device(walk->ends[0].pci, walk->ends[1].pci);
	return pci->role != ROLE_UPSTREAM_PORT && !is_on_card(walk, pci);
}

static void check_acs(const struct walk *walk, struct gputopo_path *path)
{
	const struct gputopo_pci *unread = NULL;
	bool any = false;

	if (walk->common && walk->common->role == ROLE_SWITCH)
		unread = walk->common;
	walk_foreach (pci, walk) {
		if (pci_redirects(pci) && (pci->role != ROLE_DEVICE || decides_acs(walk, pci))) {
			path->acs = GPUTOPO_ACS_REDIRECT;
			path->port = pci;
			return;
		}
		any |= decides_acs(walk, pci);
		if (!unread && decides_acs(walk, pci) && pci->acs_control == UNKNOWN)
			unread = pci;
	}
	path->acs = any && !unread && is_all_seen(walk) ? GPUTOPO_ACS_CLEAR : GPUTOPO_ACS_UNKNOWN;
	path->port = unread;
}

void path_visit_ports(const struct gputopo_topology *topology, struct end a, struct end b,
		      void (*visit)(const struct gputopo_pci *port, void *data), void *data)
{
	const struct walk walk = walk_of(topology, a, b);

	if (walk.common && walk.common->role == ROLE_SWITCH)
		visit(walk.common, data);
	walk_foreach (pci, &walk)
		if (decides_acs(&walk, pci) || (pci->role != ROLE_DEVICE && pci_redirects(pci)))
			visit(pci, data);
}

static const struct link *either_way(const struct walk *walk, enum link_type type)
{
	const struct gputopo_pci *a = walk->ends[0].pci, *b = walk->ends[1].pci;
	const struct link *there, *back;

	if (!walk->ends[0].accel || !walk->ends[1].accel || !a || !b)
		return NULL;
	there = pci_find_link(a, type, b->address);
	back = pci_find_link(b, type, a->address);
	return !there || (back && back->count > there->count) ? back : there;
}

static bool is_translated(const struct end *end)
{
	/* A GPU with C2C is meant to be translated. */
	return end->pci->iommu && text_starts_with(end->pci->iommu, "DMA") &&
	       !pci_has_c2c(end->pci);
}

static bool are_nvidia_gpus(const struct walk *walk)
{
	return accel_is_from(walk->ends[0].accel, PCI_VENDOR_NVIDIA) &&
	       accel_is_from(walk->ends[1].accel, PCI_VENDOR_NVIDIA);
}

static const char *find_block(const struct walk *walk, bool has_fabric)
{
	const struct link *refusal = either_way(walk, LINK_PEER_REFUSED);

	if (walk->topology->peers_are_off && walk->ends[0].accel && walk->ends[1].accel)
		return "the setting peer-to-peer is off";
	if (refusal)
		return refusal->reason ? refusal->reason : "the driver refuses it";
	if (!are_nvidia_gpus(walk))
		return NULL;
	if (walk->ends[0].accel->partition >= 0 || walk->ends[1].accel->partition >= 0)
		return "MIG instances have no peer access";
	if (!has_fabric && !walk->topology->is_virtual &&
	    (is_translated(&walk->ends[0]) || is_translated(&walk->ends[1])))
		return "CUDA does not support it while the IOMMU translates; boot with iommu=pt";
	return NULL;
}

/* NVIDIA's driver keeps its own list of host bridges, so the kernel's says nothing of it. */
static bool may_cross_host_bridge(const struct walk *walk)
{
	if (either_way(walk, LINK_PEER_ALLOWED))
		return true;
	if (accel_is_from(walk->ends[0].accel, PCI_VENDOR_NVIDIA) ||
	    accel_is_from(walk->ends[1].accel, PCI_VENDOR_NVIDIA))
		return false;
	return walk->topology->host_peers == HOST_PEERS_ANYWHERE ||
	       (walk->topology->host_peers == HOST_PEERS_WITHIN_ROOT && share_root(walk));
}

static enum gputopo_peer peer_by_pcie(const struct walk *walk, const struct gputopo_path *path,
				      const char **reason)
{
	bool below_host = path->pcie == GPUTOPO_PCIE_PIX || path->pcie == GPUTOPO_PCIE_PXB;

	if (!is_all_seen(walk) || path->pcie == GPUTOPO_PCIE_UNKNOWN)
		*reason =
			"the PCI tree is hidden; in a virtual machine, give the vendor's NCCL XML as a hint";
	else if (!below_host && !may_cross_host_bridge(walk))
		*reason = "it crosses a host bridge, which only the driver can vouch for";
	else if (below_host && path->acs == GPUTOPO_ACS_UNKNOWN)
		*reason = "the port's ACS is unknown; only root on the machine itself can read it";
	if (*reason)
		return GPUTOPO_PEER_UNKNOWN;
	if (!below_host || path->acs == GPUTOPO_ACS_CLEAR)
		return GPUTOPO_PEER_DIRECT;
	*reason = "ACS sends it through the host bridge; name the port in pci=disable_acs_redir=";
	return GPUTOPO_PEER_REDIRECTED;
}

static void judge_peers(const struct walk *walk, struct gputopo_path *path)
{
	path->reason = find_block(walk, path->fabric);
	if (path->reason)
		path->peer = GPUTOPO_PEER_BLOCKED;
	else if (!path->fabric)
		path->peer = peer_by_pcie(walk, path, &path->reason);
}

static const struct link *find_link_to_cpu(const struct walk *walk, const struct end *gpu, int node)
{
	static const struct link unknown_c2c = { LINK_C2C, PCI_ADDRESS_NONE, UNKNOWN, UNKNOWN };
	const struct link *link;

	if (!gpu->accel || !gpu->pci)
		return NULL;
	if (!pci_has_c2c(gpu->pci))
		return gpu->node == node ?
			       pci_find_link(gpu->pci, LINK_NVLINK_TO_CPU, PCI_ADDRESS_NONE) :
			       NULL;
	/* Some firmware puts the GPU on the node of its own memory. */
	if (gpu->node != node && locality_nearest_memory(walk->topology, gpu->node, NULL) != node)
		return NULL;
	link = pci_find_link(gpu->pci, LINK_C2C, PCI_ADDRESS_NONE);
	return link ? link : &unknown_c2c;
}

static const struct link *find_fabric(const struct walk *walk)
{
	const struct end *a = &walk->ends[0], *b = &walk->ends[1];
	const struct link *link = either_way(walk, LINK_NVLINK), *other;

	if (a->is_node || b->is_node)
		return a->is_node ? find_link_to_cpu(walk, b, a->node) :
				    find_link_to_cpu(walk, a, b->node);
	if (!link)
		link = either_way(walk, LINK_XGMI);
	if (link || !a->accel || !b->accel || !a->pci || !b->pci || a->pci == b->pci)
		return link;
	link = pci_find_link(a->pci, LINK_NVSWITCH, PCI_ADDRESS_NONE);
	other = pci_find_link(b->pci, LINK_NVSWITCH, PCI_ADDRESS_NONE);
	if (!link || !other)
		return NULL;
	return other->count < link->count ? other : link;
}

static void take_fabric(const struct link *link, struct gputopo_path *path)
{
	bool is_xgmi = link->type == LINK_XGMI;

	path->fabric = is_xgmi ? GPUTOPO_FABRIC_XGMI : GPUTOPO_FABRIC_NVLINK;
	if (is_xgmi || link->type == LINK_C2C)
		snprintf(path->label, sizeof(path->label), is_xgmi ? "XGMI" : "C2C");
	else
		snprintf(path->label, sizeof(path->label), "NV%d", link->count);
	path->links = link->count;
	path->hops = link->type == LINK_NVSWITCH ? 2 : 1;
	path->bytes_per_second = link->bytes_per_second;
}

bool path_may_use_links(struct end a, struct end b)
{
	return a.id != b.id && (a.accel || a.is_node) && (b.accel || b.is_node);
}

struct gputopo_path path_between(const struct gputopo_topology *topology, struct end a,
				 struct end b)
{
	const struct walk walk = walk_of(topology, a, b);
	struct gputopo_path path = { .pcie = class_of(&walk),
				     .links = UNKNOWN,
				     .hops = UNKNOWN,
				     .bytes_per_second = UNKNOWN,
				     .peer = GPUTOPO_PEER_DIRECT };
	const struct link *fabric;

	if (path.pcie != GPUTOPO_PCIE_UNKNOWN)
		snprintf(path.label, sizeof(path.label), "%s", pcie_label(path.pcie));
	if (path.pcie == GPUTOPO_PCIE_SELF)
		path.hops = 0;
	if (path.pcie == GPUTOPO_PCIE_SELF || (a.is_node && b.is_node))
		return path;

	if (path.pcie != GPUTOPO_PCIE_UNKNOWN && is_all_seen(&walk))
		path.hops = count_hops(&walk);
	if (path.pcie != GPUTOPO_PCIE_UNKNOWN)
		path.bytes_per_second = narrowest_link(&walk);
	fabric = path_may_use_links(a, b) ? find_fabric(&walk) : NULL;
	if (fabric)
		take_fabric(fabric, &path);
	if (!a.is_node && !b.is_node) {
		check_acs(&walk, &path);
		judge_peers(&walk, &path);
	}
	return path;
}
