/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/topology/builder.h"
#include "lib/topology/classify.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/sysfs.h"

int probe_nvidia(int root, struct gputopo_pci *pci)
{
	char buffer[2048], path[32];
	AUTO_CLOSEDIR DIR *folder =
		sysfs_folder(root, "proc/driver/nvidia/gpus/%s", pci->address_text);
	const char *text =
		folder ? sysfs_text(dirfd(folder), buffer, sizeof(buffer), "information") : NULL;
	const char *minor;
	int r;

	if (folder && pci->vendor_id == UNKNOWN)
		pci->vendor_id = PCI_VENDOR_NVIDIA;
	if (!text)
		return 0;
	r = sysfs_assign_value(&pci->model, text, "Model");
	minor = text_find_value(text, "Device Minor");
	if (r < 0 || !minor)
		return r;
	snprintf(path, sizeof(path), "/dev/nvidia%lu", strtoul(minor, NULL, 10));
	return builder_add_device_file(pci, path);
}
