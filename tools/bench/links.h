/* SPDX-License-Identifier: MIT */
/* Each GPU's measured rate to each NUMA node and each peer, beside what the topology promises. */
#pragma once

#include "tools/commands.h"
#include "tools/json.h"

/* Adds a row for each, unless fewer GPUs than that can be opened. */
int links_measure(const struct options *options, size_t least_gpus, json_t **rows);
int links_print(json_t *rows);
