/* SPDX-License-Identifier: MIT */
/* Puts a plan into effect. */
#pragma once

#include "lib/map/cluster/plan.h"

/* Plans this process's rank, and moves it there. Clear the binding, even after a failure. */
int binding_enter(const struct gputopo_topology *topology, const struct settings *settings,
		  const struct log *log, struct gputopo_binding *binding);

/*
 * Passes on the result of opening the rank's first GPU, with the remedy if that is a MIG instance.
 */
int binding_explain_open_failure(const struct gputopo_binding *binding, int failure);
