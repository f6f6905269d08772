/* SPDX-License-Identifier: MIT */
/* The GPUs that a process can see, after its device files and each runtime's mask. */
#pragma once

#include "lib/base/error.h"
#include "lib/cluster/launcher.h"
#include "lib/topology/topology.h"

#define CUDA_MASK "CUDA_VISIBLE_DEVICES"
#define CUDA_ORDER "CUDA_DEVICE_ORDER"
#define ROCR_MASK "ROCR_VISIBLE_DEVICES"
#define HIP_MASK "HIP_VISIBLE_DEVICES"
#define ZE_MASK "ZE_AFFINITY_MASK"
#define ZE_HIERARCHY "ZE_FLAT_DEVICE_HIERARCHY"
#define WHY_MAX 200

enum runtime { RUNTIME_NONE, RUNTIME_CUDA, RUNTIME_ROCM, RUNTIME_LEVEL_ZERO, RUNTIMES };

struct gpu {
	const struct gputopo_accel *accel;
	enum runtime runtime;
	const char *uuid; /* or NULL */
	int index; /* in its runtime without a mask; UNKNOWN if it cannot be opened */
	int position; /* there with the masks; UNKNOWN if it is hidden */
	unsigned int tiles, open_tiles; /* how many Level Zero has, and as bits those in the mask */
	char why_not[WHY_MAX]; /* empty if it is visible */
};

struct sight {
	struct gpu *gpus; /* all of them, in PCI order */
	size_t count;
	bool is_masked[RUNTIMES];
	bool cuda_in_pci_order;
	char complaint[ERROR_MAX]; /* of the first mask with a bad entry; or empty */
};

/* Writes why the process may not open the GPU, if it may not. */
typedef void (*forbid_fn)(const struct gputopo_accel *accel, char why[WHY_MAX]);

/* It starts no driver, and no other thread may meanwhile. forbid may be NULL. */
int sight_take(const struct gputopo_topology *topology, variable_fn get, forbid_fn forbid,
	       struct sight *sight);
void sight_clear(struct sight *sight);

/* Whether only NVML can name some GPU, and whether only CUDA knows its own order. */
bool sight_needs_nvml(const struct gputopo_topology *topology, variable_fn get);
bool sight_needs_cuda(const struct gputopo_topology *topology, variable_fn get);

/* Gives the visibility variables of the environment, and no others. */
const char *sight_variable(const char *name);

/* What a source has said so far; NULL if none has. */
const char *accel_text_so_far(const struct gputopo_accel *accel, enum gputopo_field field);

#define gpu_foreach(each, sight) \
	for (struct gpu *each = (sight)->gpus; (each) < (sight)->gpus + (sight)->count; (each)++)
