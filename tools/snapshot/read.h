/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/map/topology/topology.h"

/* Fills a new topology from a snapshot's facts. What follows from them is worked out again. */
int snapshot_read(const char *data, size_t size, struct gputopo_topology *topology);

/* Fails for a text that is too large to be read. */
int snapshot_check_size(const char *data, size_t size);
