/* SPDX-License-Identifier: MIT */
/* Runs the checks. */
#pragma once

#include "tools/job.h"
#include "tools/json.h"

#define CHECK_DRIVER_HANG "driver-hang"

/* Fails for a list that names no check. */
int exam_check_names(const char *names);

/* Those checks that are not silenced. Without drivers it reads only files. */
int exam_run(const struct options *options, bool with_drivers, json_t **findings);
