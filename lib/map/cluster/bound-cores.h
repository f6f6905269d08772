/* SPDX-License-Identifier: MIT */
/* The cores of a rank whose launcher has bound its GPUs. */
#pragma once

#include "lib/map/cluster/bound-gpus.h"
#include "lib/map/cluster/division.h"

/* Fills the result's cpus and is_oversubscribed. */
int bound_cores_choose(const struct plan_inputs *inputs, const struct bound_gpus *bound,
		       const struct cpuset *pool, struct core_request *result);
