/* SPDX-License-Identifier: MIT */
/* The commands of gpu-topo. Each returns 0, one of the statuses, or a negative errno with the error
 * set. */
#pragma once

#include <gputopo.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No errno: the command line is at fault, and the exit status says so. */
#define USAGE_ERROR (-4096)

/* Exit statuses. The output is whole, and but for the first the error is set. */
#define STATUS_FOUND 3
#define STATUS_INCOMPLETE 1
#define STATUS_NOT_RUNNABLE 126
#define STATUS_NOT_FOUND 127

/* NULL or 0 is the default of each. */
struct options {
	const char *command;
	char **arguments; /* after the command's name, ending in NULL */
	size_t argument_count;
	uint64_t given; /* as bits */
	const char *input, *hint, *output, *device, *cpus, *fail_on, *node;
	bool json, runtimes, verbose, measure, brief, help;
	size_t size, rounds, count, ranks, timeout, pid, job;
	const char *pod, *user, *since, *until;
	size_t top, sleep_memory;
	bool html, allow_sleep, release_context;
	const char *sleep_after, *sleep_folder;
	struct option_setting {
		const char *key, *value;
		const char *name, *argument; /* of the option, as it was typed */
	} settings[16]; /* which override all others */
	size_t setting_count;
};

/* These are given the topology that the options name. */
typedef int (*view_fn)(const struct options *options, const struct gputopo_topology *topology);
int command_show(const struct options *options, const struct gputopo_topology *topology);
int command_matrix(const struct options *options, const struct gputopo_topology *topology);
int command_tree(const struct options *options, const struct gputopo_topology *topology);
int command_info(const struct options *options, const struct gputopo_topology *topology);
int command_path(const struct options *options, const struct gputopo_topology *topology);
int command_route(const struct options *options, const struct gputopo_topology *topology);
int command_draw(const struct options *options, const struct gputopo_topology *topology);

int command_plan(const struct options *options);
int command_run(const struct options *options);
int command_accelerate(const struct options *options);
int command_doctor(const struct options *options);
int command_ps(const struct options *options);
int command_sleep(const struct options *options);
int command_wake(const struct options *options);
int command_report(const struct options *options);
int command_record(const struct options *options);
int command_recorder(const struct options *options);
int command_export(const struct options *options);
int command_diff(const struct options *options);
int command_limits(const struct options *options);
int command_config(const struct options *options);
int command_watch(const struct options *options);
int command_bench(const struct options *options);
