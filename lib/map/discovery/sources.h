/* SPDX-License-Identifier: MIT */
/* Starts a topology's late sources when they are first needed. */
#pragma once

#include "lib/map/topology/topology.h"

const char *source_name(enum source source);
bool source_is_built(enum source source);

/* The source's descriptor of the accelerator, which is constant from now on, and may be empty. */
const struct descriptor *source_ask(const struct gputopo_accel *accel, enum source source);

/* Starts the drivers needed to know the visible GPUs, and with order_matters their order. */
void sources_start_for_visible_gpus(struct gputopo_topology *topology, bool order_matters);

/* Starts OpenCL on a topology that nobody else has yet, and lets it add accelerators. */
void source_add_opencl_devices(struct gputopo_topology *topology);

/* What is free now, where the topology is live; else UNKNOWN. */
int64_t source_available_memory(const struct gputopo_accel *accel);
