/* SPDX-License-Identifier: MIT */
/* What Slurm's variables say of the GPUs that it has bound to each task of a step. */
#pragma once

#include "lib/base/cpuset.h"
#include "lib/map/cluster/launcher.h"

struct slurm_gpus {
	size_t count; /* the step's on this node */
	struct cpuset step, task; /* their ids, and this task's; each is empty if unknown */
	size_t slots, slot; /* the most tasks on one GPU, or 0 if unknown; and this one's place */
	size_t sharers; /* the tasks on this one's GPUs */
};

/* 1 if this task, which sees that many GPUs, has been given them apart from the other tasks. */
int slurm_read_gpus(variable_fn get, const struct launch *launch, size_t visible,
		    struct slurm_gpus *gpus);
