/* SPDX-License-Identifier: MIT */
/* What each of a node's ranks gets. It is a pure function, so they agree without talking. */
#pragma once

#include "lib/map/cluster/visible-gpus.h"

/* Fills one binding for each rank from the first on. Each must be cleared, even after a failure. */
int plan_ranks(const struct plan_inputs *inputs, size_t first, size_t count,
	       struct gputopo_binding *bindings);
void binding_clear(struct gputopo_binding *binding);
