/* SPDX-License-Identifier: MIT */
/* Runs the checks where a driver that hangs or crashes cannot take the command with it. */
#pragma once

#include "tools/commands.h"
#include "tools/json.h"

/* *trouble becomes "hung" or "crashed", and the findings are then those that need no driver. */
int watchdog_run(const struct options *options, size_t seconds, json_t **findings,
		 const char **trouble);
