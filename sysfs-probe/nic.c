/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "lib/base/text.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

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
	if (!pci->interface)
		pci->interface = steal(&name);
	return r;
}

int probe_nic(int folder, struct gputopo_pci *pci)
{
	AUTO_CLOSEDIR DIR *children = sysfs_folder(folder, ".");
	const char *virtio = sysfs_next(children, "virtio");
	char path[NAME_MAX + sizeof("/net")];
	int r = read_first_name(folder, "infiniband", &pci->interface);

	if (pci->interface) {
		pci->port.is_rdma = true;
		read_rdma_port(folder, pci->interface, &pci->port);
		return r;
	}
	/* Slingshot's state is that of its Ethernet side. */
	if (r == 0)
		r = read_first_name(folder, "cxi", &pci->interface);
	if (pci->interface)
		pci->port.is_rdma = true;
	snprintf(path, sizeof(path), "%s/net", virtio ? virtio : ".");
	return r < 0 ? r : read_interface(folder, path, pci);
}
