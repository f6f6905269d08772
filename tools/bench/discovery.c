/* SPDX-License-Identifier: MIT */
/* Finding out what is in the machine: in the library against hwloc, and as a command. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/base/error.h"
#include "lib/base/library.h"
#include "tools/bench/trial.h"

/* From hwloc 2's ABI, so that building needs none of it. */
#define HWLOC_KEEP_IMPORTANT 3
#define HWLOC_INCLUDE_DISALLOWED 1
#define HWLOC_CORE 2

static struct {
	int (*init)(void **topology);
	int (*set_flags)(void *topology, unsigned long flags);
	int (*set_io_filter)(void *topology, int filter);
	int (*load)(void *topology);
	void (*destroy)(void *topology);
	int (*depth_of)(void *topology, int type);
	unsigned int (*count_at)(void *topology, int depth);
} hwloc;

static int prepare_load(struct trial *trial)
{
	static const struct symbol symbols[] = {
		{ "hwloc_topology_init", &hwloc.init },
		{ "hwloc_topology_set_flags", &hwloc.set_flags },
		{ "hwloc_topology_set_io_types_filter", &hwloc.set_io_filter },
		{ "hwloc_topology_load", &hwloc.load },
		{ "hwloc_topology_destroy", &hwloc.destroy },
		{ "hwloc_get_type_depth", &hwloc.depth_of },
		{ "hwloc_get_nbobjs_by_depth", &hwloc.count_at },
	};

	trial->baseline_name = "hwloc with I/O, no plugins";
	/* Its plugins start the vendors' drivers. Without them it reads sysfs, as we do. */
	setenv("HWLOC_PLUGINS_PATH", "/nonexistent", 1);
	if (library_load("libhwloc.so.15", symbols, ARRAY_SIZE(symbols)) < 0)
		return error_set(-ENOENT, "it needs hwloc 2: %s", error_message());
	return 0;
}

static int load_ours(size_t *cores)
{
	struct gputopo_topology *topology;
	int r = gputopo_topology_load(NULL, NULL, 0, &topology);

	if (r < 0)
		return r;
	while (gputopo_topology_get_core(topology, *cores))
		++*cores;
	gputopo_topology_free(topology);
	return 0;
}

static int load_hwloc(size_t *cores)
{
	void *topology;
	int r = hwloc.init(&topology);

	if (r < 0)
		return error_no_memory();
	hwloc.set_flags(topology, HWLOC_INCLUDE_DISALLOWED);
	hwloc.set_io_filter(topology, HWLOC_KEEP_IMPORTANT);
	r = hwloc.load(topology) < 0 ? error_set(-EIO, "it could not load the topology") : 0;
	if (r == 0)
		*cores = hwloc.count_at(topology, hwloc.depth_of(topology, HWLOC_CORE));
	hwloc.destroy(topology);
	return r;
}

static int run_load(struct trial *trial, enum contender contender, double *seconds)
{
	double start = seconds_now();
	size_t cores = 0;
	int r = contender == OURS ? load_ours(&cores) : load_hwloc(&cores);

	*seconds = seconds_now() - start;
	if (r == 0 && trial->found && trial->found != cores)
		return error_set(-EBADMSG, "it found %zu cores, and the other %zu", cores,
				 trial->found);
	trial->found = cores;
	return r;
}

/* Its output must have the text. */
static int run_command(const char *const arguments[], const char *expected)
{
	AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	char text[4096] = "";
	int status = 0, error;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	error = posix_spawnp(&child, arguments[0], &actions, NULL,
			     (char *const *)(uintptr_t)arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		return error_set(-ENOENT, "it needs %s: %s", arguments[0], strerror(error));
	if (waitpid(child, &status, 0) < 0 || status != 0 ||
	    pread(output, text, sizeof(text) - 1, 0) < 0 || !strstr(text, expected))
		return error_set(-ENOENT, "%s shows no GPU", arguments[0]);
	return 0;
}

static int run_matrix(struct trial *trial, enum contender contender, double *seconds)
{
	double start = seconds_now();
	int r = contender == OURS ?
			run_command((const char *[]){ "/proc/self/exe", "matrix", NULL }, "gpu0") :
			run_command((const char *[]){ "nvidia-smi", "topo", "-m", NULL }, "GPU0");

	*seconds = seconds_now() - start;
	return r;
}

static int prepare_matrix(struct trial *trial)
{
	double seconds;

	trial->baseline_name = "nvidia-smi topo -m";
	return run_matrix(trial, BASELINE, &seconds);
}

static int run_start(struct trial *trial, enum contender contender, double *seconds)
{
	double start = seconds_now();
	int r = contender == OURS ?
			run_command((const char *[]){ "/proc/self/exe", "run", "env", NULL }, "=") :
			run_command((const char *[]){ "env", NULL }, "=");

	*seconds = seconds_now() - start;
	return r;
}

static int prepare_start(struct trial *trial)
{
	double seconds;

	trial->baseline_name = "the command alone";
	return run_start(trial, OURS, &seconds);
}

const struct bench_case run_start_case = {
	.name = "run-start", .rounds = 21, .prepare = prepare_start, .run = run_start
};
const struct bench_case load_topology_case = {
	.name = "load-topology", .rounds = 21, .prepare = prepare_load, .run = run_load
};
const struct bench_case matrix_case = {
	.name = "matrix", .rounds = 11, .prepare = prepare_matrix, .run = run_matrix
};
