/* SPDX-License-Identifier: MIT */
/* What the parts of the hwloc import share. */
#pragma once

#include "lib/map/import/import.h"

/* A GPU or an NVSwitch that a matrix may name. */
struct hwloc_end {
	int64_t gp_index;
	struct gputopo_pci *pci;
	uint64_t hive; /* of XGMI; 0 for none */
};

struct hwloc {
	struct gputopo_topology *topology;
	struct vector node_elements; /* in the file's order */
	struct vector ends;
};

/* The value of an <info> child, or NULL. */
const char *hwloc_info(const struct element *object, const char *name);

/* The same as a number; UNKNOWN if it is none. */
int64_t hwloc_info_number(const struct element *object, const char *name, int64_t unit);

/* Adds a Bridge or PCIDev that hangs from an object on that node, and all below it. */
int hwloc_add_io(struct hwloc *hwloc, const struct element *object, int node);

/* Once every object has been added: sorts the ends, and links those of one hive. */
int hwloc_finish_ends(struct hwloc *hwloc);

/* After that, reads a <distances>, <distances2> or <distances2hetero>. */
int hwloc_add_matrix(struct hwloc *hwloc, const struct element *matrix);
