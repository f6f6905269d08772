/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/map/topology/path.h"

/* As gputopo_topology_get_path(), for ends that have been found. */
struct gputopo_path query_path(const struct gputopo_topology *topology, struct end a, struct end b);
