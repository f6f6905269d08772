/* SPDX-License-Identifier: MIT */
/* Passes a transfer's pieces through a plan's stages, which all work at once on different pieces.
 */
#pragma once

#include "lib/mover/transfer/transfer.h"

/* As executor_run(), but it starts at once. The CPUs are for the workers. */
int pipeline_run(const struct transfer *transfer, const struct copy_plan *plan,
		 const struct cpuset *cpus);
