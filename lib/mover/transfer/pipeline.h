/* SPDX-License-Identifier: MIT */
/* Passes a transfer's pieces through a plan's stages, which all work at once. */
#pragma once

#include "lib/mover/transfer/transfer.h"

/* Runs the plan at once, and ends as executor_run() does. The CPUs are for the workers. */
int pipeline_run(const struct transfer *transfer, const struct copy_plan *plan,
		 const struct cpuset *cpus);
