/* SPDX-License-Identifier: MIT */
/* The environment that tells a rank's libraries of its binding. */
#pragma once

#include "lib/map/cluster/model.h"

int variables_choose(const struct situation *situation, struct gputopo_binding *binding);

/* 1 if gpu-topo run has bound this very rank already, with what it chose. */
int variables_recall(const struct situation *situation, struct gputopo_binding *binding);

/* The ranks on this one's GPU, as run has said; or 0. */
size_t variables_sharers(variable_fn get, const struct launch *launch);
