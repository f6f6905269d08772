/* SPDX-License-Identifier: MIT */
/* What only a running system knows of its PCI functions. Having none of it is ordinary. */
#pragma once

#include "lib/map/topology/topology.h"

/* Model names from the hardware database, and the files of the accel subsystem. */
int live_add_udev(struct gputopo_topology *topology);

/* The files under /dev/dri. */
int live_add_drm(struct gputopo_topology *topology);

/* For both of those. */
int live_add_file(struct gputopo_pci *pci, const char *file);

/* The late source that opens each render node, which wakes its card. */
int drm_describe(struct gputopo_topology *topology);
