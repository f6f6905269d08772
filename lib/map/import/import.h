/* SPDX-License-Identifier: MIT */
/* Other tools' files. Each fills a new topology and links its tree, but does not finish it. */
#pragma once

#include "lib/map/import/xml.h"
#include "lib/map/topology/builder.h"

int import_hwloc(const struct element *root, struct gputopo_topology *topology);
int import_nccl(const struct element *root, struct gputopo_topology *topology);

/* Moves the topology's devices to where the hint, imported from NCCL XML, has them. */
int hint_apply(const struct gputopo_topology *hint, struct gputopo_topology *topology);
