/* SPDX-License-Identifier: MIT */
#include "lib/base/text.h"
#include "lib/map/import/import.h"
#include "lib/map/topology/classify.h"

#define ADVICE "use the hint for this type of machine"

static struct gputopo_pci *find_device(const struct gputopo_topology *topology,
				       const struct gputopo_pci *hinted)
{
	struct gputopo_pci *own = topology_find_pci(topology, hinted->address);

	return own && (pci_is_accelerator(own) || pci_is_nic(own)) ? own : NULL;
}

static bool differ(int own, int hinted)
{
	return own > 0 && hinted > 0 && own != hinted;
}

static bool is_other_kind(const struct gputopo_pci *own, const struct gputopo_pci *hinted)
{
	if (!pci_is_accelerator(own) && !pci_is_nic(own))
		return false;
	return hinted->role == ROLE_SWITCH || differ(own->vendor_id, hinted->vendor_id) ||
	       (pci_is_nic(own) ? pci_is_accelerator(hinted) : pci_is_nic(hinted));
}

static int check(const struct gputopo_topology *topology, const struct gputopo_pci *hinted)
{
	const struct gputopo_pci *own = topology_find_pci(topology, hinted->address);

	if (own && is_other_kind(own, hinted))
		return error_set(-EINVAL, "line %lu: %s is another kind of device here; " ADVICE,
				 hinted->line, hinted->address_text);
	if (own && hinted->numa_node != UNKNOWN && !topology_find_node(topology, hinted->numa_node))
		return error_set(
			-EINVAL,
			"line %lu: %s is on NUMA node %d, which the machine lacks; " ADVICE,
			hinted->line, hinted->address_text, hinted->numa_node);
	return 0;
}

/* The machine's own link values override the hint's. */
static int place(struct gputopo_pci *own, const struct gputopo_pci *hinted)
{
	const struct link *link;
	int r = own->root ? 0 : text_assign(&own->root, hinted->root);

	own->parent_address = hinted->parent_address;
	own->tree_hidden = false;
	if (hinted->numa_node != UNKNOWN)
		own->numa_node = hinted->numa_node;
	if (own->link[GPUTOPO_LINK_SPEED] == UNKNOWN && own->link_bytes == UNKNOWN)
		memcpy(own->link, hinted->link, sizeof(own->link));
	vector_foreach (link, &hinted->links)
		if (r == 0 && !pci_find_link(own, link->type, link->to))
			r = builder_add_link(own, *link);
	return r;
}

/* A switch hangs from the root where the machine has a device below it. */
static int add_switch(struct gputopo_topology *topology, const struct gputopo_pci *hinted,
		      const char *root, struct gputopo_pci **own)
{
	int r = *own ? 0 : builder_add_pci(topology, hinted->address, own);

	if (r < 0)
		return r;
	(*own)->role = ROLE_SWITCH;
	(*own)->class_code = CLASS_BRIDGE;
	(*own)->vendor_id = hinted->vendor_id;
	(*own)->device_id = hinted->device_id;
	r = text_assign(&(*own)->root, root);
	return r < 0 ? r : place(*own, hinted);
}

int hint_apply(const struct gputopo_topology *hint, struct gputopo_topology *topology)
{
	/* By the hint's order. All are looked up first, since adding a function unsorts them. */
	AUTO_FREE struct gputopo_pci **own = calloc(hint->functions.count + 1, sizeof(void *));
	struct gputopo_pci *hinted;
	size_t matches = 0, gpus = 0, gpus_absent = 0;
	int r = own ? 0 : error_no_memory();

	vector_foreach (hinted, &hint->functions) {
		if (r == 0)
			r = check(topology, hinted);
		if (r < 0)
			return r;
		hinted->index = hinted_index;
		own[hinted_index] = hinted->role == ROLE_SWITCH ?
					    topology_find_pci(topology, hinted->address) :
					    find_device(topology, hinted);
	}
	vector_foreach (hinted, &hint->functions) {
		struct gputopo_pci *device =
			r < 0 || hinted->role == ROLE_SWITCH ? NULL : own[hinted_index];

		matches += device != NULL;
		gpus += pci_is_accelerator(hinted);
		gpus_absent += pci_is_accelerator(hinted) && !device;
		/* A device that the machine already shows below a switch is not moved. */
		if (!device || device->depth > 2)
			continue;
		r = place(device, hinted);
		for (const struct gputopo_pci *above = hinted->parent; above && r == 0;
		     above = above->parent)
			r = add_switch(topology, above, device->root, &own[above->index]);
	}
	if (r == 0 && !matches)
		return error_set(-EINVAL,
				 "none of its PCI addresses is a GPU or NIC here; " ADVICE);
	if (r == 0 && gpus_absent > gpus / 2)
		return error_set(-EINVAL, "%zu of its %zu GPUs are not here; " ADVICE, gpus_absent,
				 gpus);
	return r;
}
