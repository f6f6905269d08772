/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/topology/builder.h"
#include "lib/topology/classify.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

#define PCI_FOLDER "sys/bus/pci/devices"

static int read_up_to(int folder, const char *file, int most)
{
	int64_t number = sysfs_number(folder, "%s", file);

	return number > most ? UNKNOWN : (int)number;
}

/* A link that is down has width 0, and an emulated one often 255. */
static int read_width(int folder, const char *file)
{
	int width = read_up_to(folder, file, 32);

	return width ? width : UNKNOWN;
}

/* "2.5 GT/s PCIe" or "8 GT/s". Not strtod(), which follows the application's locale. */
static int read_speed(int folder, const char *file)
{
	char buffer[64];
	char *text = sysfs_text(folder, buffer, sizeof(buffer), "%s", file);
	long whole = text ? strtol(text, &text, 10) : 0;

	if (whole <= 0 || whole > 4096)
		return UNKNOWN;
	if (text[0] == '.' && text[1] >= '0' && text[1] <= '9')
		return (int)whole * 1000 + (text[1] - '0') * 100;
	return (int)whole * 1000;
}

/* The path reads like ../../../devices/pci0000:20/0000:20:00.0/0000:21:00.0. */
static int read_position(int devices, const char *name, struct gputopo_pci *pci)
{
	char buffer[PATH_MAX];
	char *rest = sysfs_link(devices, buffer, sizeof(buffer), "%s", name);
	int r = 0;

	while (rest && r == 0) {
		const char *part = strsep(&rest, "/");
		pci_address address;

		if (!pci->root && text_starts_with(part, "pci") && strchr(part, ':'))
			r = text_assign(&pci->root, part + strlen("pci"));
		else if (pci_address_parse(part, &address) && address != pci->address)
			pci->parent_address = address;
	}
	return r;
}

/* Takes the first name in order, so that the result does not depend on the order of a folder. */
static int read_first_name(int folder, const char *path, char **name)
{
	AUTO_CLOSEDIR DIR *names = *name ? NULL : sysfs_folder(folder, "%s", path);
	const char *entry;
	int r = 0;

	while (r == 0 && (entry = sysfs_next(names, "")))
		if (!*name || strverscmp(entry, *name) < 0)
			r = text_assign(name, entry);
	return r;
}

static int read_interface(int folder, struct gputopo_pci *pci)
{
	static const char *const kinds[] = { "infiniband", "cxi", "net" };
	AUTO_CLOSEDIR DIR *children = NULL;
	char path[NAME_MAX + sizeof("/net")];
	const char *virtio;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds) && r == 0; i++)
		r = read_first_name(folder, kinds[i], &pci->interface);
	if (r < 0 || pci->interface)
		return r;

	children = sysfs_folder(folder, ".");
	virtio = sysfs_next(children, "virtio");
	if (!virtio)
		return 0;
	snprintf(path, sizeof(path), "%s/net", virtio);
	return read_first_name(folder, path, &pci->interface);
}

static bool has_render_node(int folder)
{
	AUTO_CLOSEDIR DIR *nodes = sysfs_folder(folder, "drm");

	return sysfs_next(nodes, "renderD");
}

static int describe(int root, int devices, struct gputopo_pci *pci)
{
	AUTO_CLOSE int folder =
		openat(devices, pci->address_text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char buffer[PATH_MAX];
	const char *driver = sysfs_link(folder, buffer, sizeof(buffer), "driver");
	int r = driver ? text_assign(&pci->driver, basename(driver)) : 0;

	if (r < 0)
		return r;
	pci->vendor_id = read_up_to(folder, "vendor", 0xffff);
	pci->device_id = read_up_to(folder, "device", 0xffff);
	pci->numa_node = read_up_to(folder, "numa_node", INT_MAX);
	pci->link[GPUTOPO_LINK_SPEED] = read_speed(folder, "current_link_speed");
	pci->link[GPUTOPO_LINK_WIDTH] = read_width(folder, "current_link_width");
	pci->link[GPUTOPO_LINK_MAX_SPEED] = read_speed(folder, "max_link_speed");
	pci->link[GPUTOPO_LINK_MAX_WIDTH] = read_width(folder, "max_link_width");

	if (pci_is_nic(pci))
		return read_interface(folder, pci);
	if (!pci_may_matter(pci))
		return 0;
	pci->has_render_node = has_render_node(folder);
	return probe_nvidia(root, pci);
}

static int add_function(struct gputopo_topology *topology, int devices, const char *name)
{
	struct gputopo_pci *pci;
	pci_address address;
	int64_t class_code;
	int r;

	if (!pci_address_parse(name, &address))
		return 0;
	r = builder_add_pci(topology, address, &pci);
	if (r < 0)
		return r;
	class_code = sysfs_number(devices, "%s/class", name);
	if (class_code >= 0 && class_code <= 0xffffff)
		pci->class_code = (int)(class_code >> 8);
	return read_position(devices, name, pci);
}

/* Most functions are of no interest, so only those that survive the linking are read in full. */
int probe_pci(int root, struct gputopo_topology *topology)
{
	AUTO_CLOSEDIR DIR *devices = sysfs_folder(root, PCI_FOLDER);
	struct gputopo_pci *pci;
	const char *name;
	int r = 0;

	if (!devices)
		return 0;
	while (r == 0 && (name = sysfs_next(devices, "")))
		r = add_function(topology, dirfd(devices), name);
	if (r == 0)
		r = builder_link_pci(topology);
	vector_foreach (pci, &topology->functions)
		if (r == 0)
			r = describe(root, dirfd(devices), pci);
	return r;
}
