/* SPDX-License-Identifier: MIT */
/* The snapshot, and its parts, as JSON. gputopo-snapshot(5) lists the keys. */
#pragma once

#include "lib/map/topology/path.h"
#include "tools/json.h"

#define SNAPSHOT_FORMAT 1
#define SNAPSHOT_PATHS_MAX 20000

json_t *snapshot_json(const struct gputopo_topology *topology);
json_t *accel_json(const struct gputopo_accel *accel);
json_t *nic_json(const struct gputopo_nic *nic);
json_t *functions_json(const struct gputopo_topology *topology);
json_t *path_json(const char *a, const char *b, struct gputopo_path path);

/* Each pair of GPUs, and each GPU with each NIC, once. visit takes the path, which may be NULL. */
void paths_visit(const struct gputopo_topology *topology, void (*visit)(json_t *path, void *data),
		 void *data);
