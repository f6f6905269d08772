/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <stdio.h>

#include "lib/base/printable.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/map/topology/classify.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

#define VPD_READ_MAX 4096

/* Takes the first name in order, so that the result does not depend on the order of a folder. */
static int read_first_name(int folder, const char *path, char **name)
{
	AUTO_CLOSEDIR DIR *names = sysfs_folder(folder, "%s", path);
	const char *entry;
	int r = 0;

	while (r == 0 && (entry = sysfs_next(names, "")))
		if (!*name || strverscmp(entry, *name) < 0)
			r = text_assign(name, entry);
	return r;
}

/* The first port that is active. Its files read "4: ACTIVE" and "200 Gb/sec (4X HDR)". */
static void read_rdma_port(int folder, const char *name, struct port *port)
{
	struct cpuset numbers;
	char buffer[64];

	sysfs_numbered(folder, "", &numbers, "infiniband/%s/ports", name);
	cpuset_foreach (number, &numbers) {
		const char *text = sysfs_text(folder, buffer, sizeof(buffer),
					      "infiniband/%s/ports/%d/state", name, number);
		int64_t megabits;

		port->is_up = text ? strstr(text, "ACTIVE") != NULL : UNKNOWN;
		port->awaits_manager = text && (strstr(text, "INIT") || strstr(text, "ARMED"));
		text = sysfs_text(folder, buffer, sizeof(buffer),
				  "infiniband/%s/ports/%d/link_layer", name, number);
		if (text && strcmp(text, "InfiniBand") == 0)
			port->link_layer = LINK_LAYER_INFINIBAND;
		else if (text && strcmp(text, "Ethernet") == 0)
			port->link_layer = LINK_LAYER_ETHERNET;
		if (!port->is_up)
			continue;
		text = sysfs_text(folder, buffer, sizeof(buffer), "infiniband/%s/ports/%d/rate",
				  name, number);
		megabits = text ? text_parse_thousandths(text) : 0;
		port->number = number;
		port->bytes_per_second =
			megabits > 0 && megabits <= INT_MAX ? megabits * 125000 : UNKNOWN;
		return;
	}
}

/* A VRF is a master too, but its interfaces keep their own addresses. */
static void read_master(int folder, const char *path, const char *name, struct port *port)
{
	AUTO_CLOSEDIR DIR *bond = sysfs_folder(folder, "%s/%s/master/bonding", path, name);
	AUTO_CLOSEDIR DIR *bridge = sysfs_folder(folder, "%s/%s/master/bridge", path, name);
	char link[PATH_MAX], buffer[32];
	const char *master = sysfs_link(folder, link, sizeof(link), "%s/%s/master", path, name);
	const char *state =
		sysfs_text(folder, buffer, sizeof(buffer), "%s/%s/bonding_slave/state", path, name);

	if (!master)
		return;
	master = basename(master);
	if (bond || bridge || state || text_starts_with(master, "bond") ||
	    text_starts_with(master, "team"))
		snprintf(port->master, sizeof(port->master), "%s", master);
	make_printable(port->master);
	port->is_standby = state && strcmp(state, "backup") == 0;
}

static int read_interface(int folder, const char *path, struct gputopo_pci *pci)
{
	AUTO_FREE char *name = NULL;
	char buffer[32];
	const char *state;
	int64_t megabits;
	int r = read_first_name(folder, path, &name);

	if (!name)
		return r;
	state = sysfs_text(folder, buffer, sizeof(buffer), "%s/%s/operstate", path, name);
	megabits = sysfs_number(folder, "%s/%s/speed", path, name);
	pci->port.is_up =
		!state || strcmp(state, "unknown") == 0 ? UNKNOWN : strcmp(state, "up") == 0;
	pci->port.bytes_per_second =
		megabits > 0 && megabits <= INT_MAX ? megabits * 125000 : UNKNOWN;
	pci->port.is_rdma = pci->interface != NULL;
	read_master(folder, path, name, &pci->port);
	if (!pci->interface)
		pci->interface = steal(&name);
	return r;
}

/* HGX B200 and later manage their NVSwitches through an HCA. Only root can read the VPD. */
static bool manages_nvswitch(int folder)
{
	static const char mark[] = "SMDL=SW_MNG";
	AUTO_CLOSE int fd = openat(folder, "vpd", O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	char vpd[VPD_READ_MAX];
	const ssize_t size = fd < 0 ? -1 : read(fd, vpd, sizeof(vpd));

	return size > 0 && memmem(vpd, (size_t)size, mark, strlen(mark));
}

/* A container's sysfs shows every NIC of the host. A recording without dev/ says nothing. */
static bool lacks_device_file(int root, const char *folder, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%.255s", folder, name ? name : "");
	return faccessat(root, "dev", F_OK, 0) == 0 &&
	       (!name || faccessat(root, path, R_OK | W_OK, 0) < 0);
}

static int read_hca_text(int folder, const char *name, const char *file, char **field)
{
	char buffer[64];
	const char *text =
		sysfs_text(folder, buffer, sizeof(buffer), "infiniband/%s/%s", name, file);

	return text && *text ? text_assign(field, text) : 0;
}

static int read_hca(int root, int folder, struct gputopo_pci *pci)
{
	AUTO_FREE char *verbs = NULL;
	AUTO_FREE char *interface = NULL;
	int r = read_first_name(folder, "infiniband_verbs", &verbs);

	if (r == 0)
		r = read_hca_text(folder, pci->interface, "fw_ver", &pci->firmware);
	if (r == 0)
		r = read_hca_text(folder, pci->interface, "board_id", &pci->board_id);
	pci->port.is_rdma = true;
	read_rdma_port(folder, pci->interface, &pci->port);
	/* RoCE takes its addresses from the interface. A bonded HCA serves both of its legs. */
	if (r == 0 && pci->port.link_layer == LINK_LAYER_ETHERNET &&
	    !strstr(pci->interface, "bond"))
		r = read_first_name(folder, "net", &interface);
	if (interface)
		read_master(folder, "net", interface, &pci->port);
	pci->port.lacks_device_file = lacks_device_file(root, "dev/infiniband", verbs);
	/* Reading VPD is slow, so it is left alone where the answer is known. */
	pci->port.manages_nvswitch = pci->vendor_id == PCI_VENDOR_MELLANOX &&
				     pci->port.link_layer != LINK_LAYER_ETHERNET &&
				     manages_nvswitch(folder);
	return r;
}

static void read_physical_function(int folder, struct port *port)
{
	char buffer[PATH_MAX];
	const char *target = sysfs_link(folder, buffer, sizeof(buffer), "physfn");

	port->is_virtual_function =
		target && pci_address_parse(basename(target), &port->physical_function);
}

int probe_nic(int root, int folder, struct gputopo_pci *pci)
{
	AUTO_CLOSEDIR DIR *children = sysfs_folder(folder, ".");
	const char *virtio = sysfs_next(children, "virtio");
	char path[NAME_MAX + sizeof("/net")];
	int r = read_first_name(folder, "infiniband", &pci->interface);

	read_physical_function(folder, &pci->port);
	if (pci->interface)
		return r < 0 ? r : read_hca(root, folder, pci);
	/* Slingshot's state is that of its Ethernet side. */
	if (r == 0)
		r = read_first_name(folder, "cxi", &pci->interface);
	if (pci->interface)
		pci->port.is_rdma = true;
	/* An HCA that is in another network namespace has no infiniband folder here. */
	if (pci->interface || pci->class_code == CLASS_INFINIBAND)
		pci->port.lacks_device_file = lacks_device_file(root, "dev", pci->interface);
	snprintf(path, sizeof(path), "%s/net", virtio ? virtio : ".");
	return r < 0 ? r : read_interface(folder, path, pci);
}
