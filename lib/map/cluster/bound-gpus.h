/* SPDX-License-Identifier: MIT */
/*
 * GPUs that Slurm or Flux has given to one task. Such a rank cannot see the other ranks' GPUs, so
 * all that decides its cores must be the same for every rank of the step.
 */
#pragma once

#include "lib/map/cluster/model.h"

struct bound_gpus {
	struct vector own; /* empty if the launcher has bound none */
	struct vector step; /* the step's GPUs on this node, or all that could be */
	struct vector cores_of; /* those of them whose share of cores this rank takes */
	bool step_is_known;
	size_t slots, slot; /* the most ranks on one GPU, or 0 if unknown; and this one's place */
	size_t sharers;
};

/* visible is what the rank's mask leaves. Clear the result, even after a failure. */
int bound_gpus_find(const struct plan_inputs *inputs, const struct vector *visible,
		    struct bound_gpus *bound);
void bound_gpus_clear(struct bound_gpus *bound);
