/* SPDX-License-Identifier: MIT */
/* Gathers what a plan depends on. */
#pragma once

#include "lib/map/cluster/plan.h"

/* This process's launcher, CPUs, device files and variables. A driver starts only if needed. */
int situation_of_process(const struct gputopo_topology *topology, const struct settings *settings,
			 struct situation *situation);

/* As if that many ranks were started from here. Unless it is live, only the masks are this
 * process's. */
int situation_of_job(const struct gputopo_topology *topology, const struct settings *settings,
		     size_t ranks, bool is_live, struct situation *situation);

void situation_clear(struct situation *situation);

/* getenv(), as a variable_fn. */
const char *process_variable(const char *name);
