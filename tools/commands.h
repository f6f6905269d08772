/* SPDX-License-Identifier: MIT */
/* The commands of gpu-topo. Each returns 0, or a negative errno with the error set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* No errno: the command line is at fault, and the exit status says so. */
#define USAGE_ERROR (-4096)

struct options {
	const char *input; /* NULL for this machine */
	bool json;
	const char *device; /* NULL for the default */
	size_t size, rounds; /* 0 for the default */
	char **arguments; /* after the command's name */
	size_t argument_count;
};

int command_show(const struct options *options);
int command_bench(const struct options *options);
