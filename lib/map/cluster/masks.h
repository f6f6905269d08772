/* SPDX-License-Identifier: MIT */
/* Each runtime's own reading of its visibility variables. */
#pragma once

#include "lib/map/cluster/model.h"
#include "lib/map/topology/builder.h"

struct gpu_list {
	struct gpu *gpus[ACCELS_MAX + 1];
	size_t count;
};

/* Leaves in the list those that are visible, in the runtime's order, and tells the rest why not. */
void masks_apply(struct visible_gpus *visible, enum runtime runtime, variable_fn get,
		 struct gpu_list *list);

/* Whether Level Zero counts tiles, and not cards. */
bool masks_count_tiles(variable_fn get);
