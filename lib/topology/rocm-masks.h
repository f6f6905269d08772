/* SPDX-License-Identifier: MIT */
/* Which of AMD's GPUs the visibility variables leave, and in what order. */
#pragma once

#include "lib/topology/topology.h"

/* The variables' values, NULL where one is not set. */
struct rocm_masks {
	const char *rocr, *hip, *cuda;
};

/* The accelerator's index in HIP, or UNKNOWN with the name of the variable that hides it. */
int rocm_hip_index(const struct gputopo_accel *accel, struct rocm_masks masks,
		   const char **variable);
