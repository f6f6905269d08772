/* SPDX-License-Identifier: MIT */
/* What the reporter sends to the plugin: this, and then its variables, each ending in a 0. */
#pragma once

#include "lib/base/cpuset.h"
#include "lib/base/pages.h"

#define REPORT_FD 3

struct report {
	size_t size; /* with the variables */
	struct cpuset cpus;
	int memory_mode; /* negative if get_mempolicy() is forbidden */
	unsigned long memory_nodes[NUMA_NODE_MAX / CPUSET_WORD_BITS];
};
