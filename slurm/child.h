/* SPDX-License-Identifier: MIT */
/* Runs gpu-topo in a child, so that no crash or hang of it can take the task down. */
#pragma once

#include "slurm/report.h"

struct child {
	char *const *arguments, *const *environment;
	int timeout; /* in seconds */
	char failure[256];
};

/* The whole report, which the caller frees. Else NULL, and the failure says why. */
struct report *child_run(struct child *child);
