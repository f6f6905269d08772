/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/bridges.h"

#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/map/topology/classify.h"

#define PCI_VENDOR_AMD_CPU 0x1022

/* Request redirect, completion redirect and egress control. */
#define ACS_REDIRECT_BITS 0x2c

/* Intel's VMD is an endpoint with root ports below it, so a parent's class counts too. */
static enum pci_role role_of(const struct gputopo_pci *pci)
{
	enum pci_role above = pci->parent ? pci->parent->role : ROLE_DEVICE;

	if (pci->role == ROLE_SWITCH)
		return ROLE_SWITCH;
	if (pci_is_accelerator(pci) || pci_is_nic(pci) ||
	    (pci->class_code != CLASS_BRIDGE && pci->class_code != UNKNOWN))
		return ROLE_DEVICE;
	if (above == ROLE_DEVICE)
		return ROLE_ROOT_PORT;
	return above == ROLE_UPSTREAM_PORT ? ROLE_DOWNSTREAM_PORT : ROLE_UPSTREAM_PORT;
}

/* Instinct MI200 and MI300 cards have bridges with the ids of AMD's CPU side. */
static bool could_be_on_card(const struct gputopo_pci *bridge, const struct gputopo_pci *gpu)
{
	if (gpu->vendor_id == PCI_VENDOR_AMD && bridge->vendor_id == PCI_VENDOR_AMD_CPU)
		return bridge->device_id == 0x14c7 || bridge->device_id == 0x1500;
	if (gpu->vendor_id == PCI_VENDOR_AMD && bridge->vendor_id == UNKNOWN)
		return true;
	return bridge->vendor_id == gpu->vendor_id && pci_vendor_name(gpu);
}

/* A switch of the GPU's own maker that leads to nothing else is part of the card. */
static void fold_card(struct gputopo_pci *gpu)
{
	struct gputopo_pci *top = gpu->parent;

	if (top && top->role == ROLE_DOWNSTREAM_PORT)
		top = top->parent;
	else if (!top || top->role != ROLE_SWITCH)
		return;
	if (top->devices_below > 1 || !could_be_on_card(top, gpu))
		return;
	/* ROLE_SWITCH is kept for snapshots; the GPU's slot shows that it is on the card. */
	if (top->role != ROLE_SWITCH)
		top->role = gpu->parent->role = ROLE_ON_CARD;
	gpu->slot = top;
}

void bridges_assign_roles(struct gputopo_topology *topology)
{
	struct gputopo_pci *pci;
	bool deeper = true;

	for (size_t depth = 0; deeper; depth++) {
		deeper = false;
		vector_foreach (pci, &topology->functions) {
			if (pci->depth == depth)
				pci->role = role_of(pci);
			deeper |= pci->depth > depth;
		}
	}
	vector_foreach (pci, &topology->functions)
		if (pci_is_accelerator(pci))
			fold_card(pci);
}

void bridges_mark_hidden(struct gputopo_topology *topology)
{
	struct gputopo_pci *pci;
	bool has_bridges = false, has_switches = false;

	vector_foreach (pci, &topology->functions) {
		has_bridges |= pci->class_code == CLASS_BRIDGE;
		has_switches |= pci->depth > 2;
	}
	/* A virtual root port per device tells nothing about the real tree. */
	vector_foreach (pci, &topology->functions)
		pci->tree_hidden =
			pci->class_code != CLASS_BRIDGE &&
			(pci->parent ? topology->is_virtual && !has_switches :
				       topology->is_virtual || !has_bridges || !pci->root);
}

/* The lists are those of the kernel's drivers/pci/p2pdma.c. */
void bridges_note_host_bridge(struct gputopo_topology *topology, int vendor, int device)
{
	if (vendor != PCI_VENDOR_INTEL)
		return;
	if (device == 0x2020 || (device >= 0x2030 && device <= 0x2033) || device == 0x09a2)
		topology->host_peers = HOST_PEERS_ANYWHERE;
	else if (!topology->host_peers && (device / 2 == 0x3c00 / 2 || device / 2 == 0x2f00 / 2))
		topology->host_peers = HOST_PEERS_WITHIN_ROOT;
}

int pci_speed_parse(const char *text)
{
	int64_t speed = text_parse_thousandths(text);

	return speed > 0 && speed <= PCI_SPEED_MAX ? (int)speed : UNKNOWN;
}

bool pci_has_uplink(const struct gputopo_pci *pci)
{
	return pci->role != ROLE_ROOT_PORT && pci->role != ROLE_DOWNSTREAM_PORT;
}

int pci_link_in_slot(const struct gputopo_pci *pci, enum gputopo_link_property property)
{
	const struct gputopo_pci *port = pci->parent;
	bool is_maximum = property == GPUTOPO_LINK_MAX_SPEED || property == GPUTOPO_LINK_MAX_WIDTH;

	if (is_maximum && port && !pci_has_uplink(port) && port->link[property] > 0 &&
	    port->link[property] < pci->link[property])
		return port->link[property];
	return pci->link[property];
}

bool pci_link_may_be_asleep(const struct gputopo_pci *pci)
{
	return pci->vendor_id == PCI_VENDOR_AMD && pci->link[GPUTOPO_LINK_WIDTH] == 1 &&
	       pci->link[GPUTOPO_LINK_SPEED] < pci_link_in_slot(pci, GPUTOPO_LINK_MAX_SPEED);
}

int pci_busy_speed(const struct gputopo_pci *pci)
{
	const struct gputopo_pci *port = pci->parent;
	int speed = pci->link[GPUTOPO_LINK_SPEED],
	    most = pci_link_in_slot(pci, GPUTOPO_LINK_MAX_SPEED);

	if (!port || pci_has_uplink(port) || port->link[GPUTOPO_LINK_MAX_SPEED] < 0)
		return speed > 0 ? speed : most;
	return most > speed ? most : speed;
}

int64_t pci_bytes_per_second(const struct gputopo_pci *pci)
{
	int64_t speed = pci_busy_speed(pci), raw = speed * pci->link[GPUTOPO_LINK_WIDTH] * 125000;

	if (speed <= 0 || raw <= 0)
		return pci->link_bytes;
	if (speed < 8000)
		return raw * 8 / 10;
	return speed < 64000 ? raw * 128 / 130 : raw * 242 / 256;
}

bool pci_redirects(const struct gputopo_pci *pci)
{
	return pci->acs_control > 0 && pci->acs_control & ACS_REDIRECT_BITS;
}

int64_t nvlink_bytes_per_second(int sm)
{
	if (sm <= 0)
		return UNKNOWN;
	if (sm == 86)
		return 14062500000;
	if (sm >= 100)
		return 50000000000;
	return sm >= 70 ? 25000000000 : 20000000000;
}
