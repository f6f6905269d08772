/* SPDX-License-Identifier: MIT */
/* The commands of gpu-topo. Each returns 0, or a negative errno with the error set. */
#pragma once

#include <gputopo.h>
#include <stdbool.h>
#include <stddef.h>

/* No errno: the command line is at fault, and the exit status says so. */
#define USAGE_ERROR (-4096)

struct options {
	const char *input; /* NULL for this machine */
	const char *hint;
	bool json, runtimes;
	const char *device; /* NULL for the default */
	size_t size, rounds, count; /* 0 for the default */
	char **arguments; /* after the command's name */
	size_t argument_count;
};

/* These are given the topology that the options name. */
int command_show(const struct options *options, const struct gputopo_topology *topology);
int command_matrix(const struct options *options, const struct gputopo_topology *topology);
int command_tree(const struct options *options, const struct gputopo_topology *topology);
int command_info(const struct options *options, const struct gputopo_topology *topology);
int command_path(const struct options *options, const struct gputopo_topology *topology);
int command_route(const struct options *options, const struct gputopo_topology *topology);
int command_draw(const struct options *options, const struct gputopo_topology *topology);

int command_limits(const struct options *options);
int command_config(const struct options *options);
int command_watch(const struct options *options);
int command_bench(const struct options *options);
