/* SPDX-License-Identifier: MIT */
/* What gpu-topo accelerate does, and run for --accelerate, --report and --allow-sleep. */
#pragma once

#include "lib/base/settings.h"
#include "lib/map/cluster/model.h"
#include "tools/commands.h"

/*
 * Sets the environment so that the programs that this process starts get the preloaded library. The
 * binding is for the record, and is NULL for a task that is not bound.
 */
int accelerate_prepare(const struct settings *settings, const struct log *log,
		       const struct gputopo_binding *binding);

/* The same for the options that let those programs sleep. Call it after the other. */
int accelerate_allow_sleep(const struct options *options);
