/* SPDX-License-Identifier: MIT */
/* Runs a command, and turns its result into an exit status. */
#include <locale.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/map/discovery/sources.h"
#include "tools/job.h"
#include "tools/options.h"
#include "tools/output.h"

#define EXIT_USAGE 2
#define EXIT_BEFORE_RUNNING 125 /* as env(1) has it */
#define ANY SIZE_MAX

static int command_help(const struct options *options);

static int command_version(const struct options *options)
{
	printf("gpu-topo %s\nback ends: host", gputopo_version());
	for (enum source source = 0; source < SOURCES; source++)
		if ((source == SOURCE_NVML || source == SOURCE_CUDA || source == SOURCE_OPENCL) &&
		    source_is_built(source))
			printf(", %s", source_name(source));
	putchar('\n');
	return 0;
}

static const struct command {
	const char *name, *arguments, *help;
	const char *options; /* the letters of those that it takes; NULL for any */
	size_t least, most; /* arguments */
	int (*view)(const struct options *options, const struct gputopo_topology *topology);
	int (*run)(const struct options *options);
} commands[] = {
	{ "show", "", "accelerators, NICs, NUMA nodes and the matrix (the default)", "JiHoR", 0, 0,
	  command_show },
	{ "matrix", "", "the path between each two GPUs and NICs", "JiHo", 0, 0, command_matrix },
	{ "tree", "", "sockets, nodes, switches and devices", "JiHo", 0, 0, command_tree },
	{ "info", "[DEVICE...]", "all that is known of each device", "JiHo", 0, ANY, command_info },
	{ "path", "A B", "one path in full; A and B are like gpu0, nic0 and node0", "JiHo", 2, 2,
	  command_path },
	{ "route", "A B", "the way that a copy would take, and why not another", "JiHos", 2, 2,
	  command_route },
	{ "draw", "", "the machine as SVG", "iHo", 0, 0, command_draw },
	{ "watch", "", "devices as they come and go", "Jc", 0, 0, .run = command_watch },
	{ "plan", "", "each rank's GPUs, cores, NUMA node and NIC", "JiHonCGKWN", 0, 0,
	  .run = command_plan },
	{ "run", "COMMAND...", "become the command, bound as this rank", "HGKWNBAXPOv", 1, ANY,
	  .run = command_run },
	{ "doctor", "", "what is wrong, what it costs, and the fix", "JiHoCFST", 0, 0,
	  .run = command_doctor },
	{ "diff", "A B...", "group like snapshots, and say how the odd ones differ", "JHo", 2, ANY,
	  .run = command_diff },
	{ "export", "gres|nccl", "Slurm's gres.conf, or NCCL's XML", "iHoM", 1, 1, command_export },
	{ "limits", "", "how much of each kind of memory can be had now", "Jod", 0, 0,
	  .run = command_limits },
	{ "config", "", "each setting, and where its value came from", "Jo", 0, 0,
	  .run = command_config },
	{ "bench", "[CASE...]", "measure the library beside the vendor's own calls", "Jodsr", 0,
	  ANY, .run = command_bench },
	{ "help", .most = ANY, .run = command_help },
	{ "version", .most = ANY, .run = command_version },
};

static int command_help(const struct options *options)
{
	puts("Usage: gpu-topo [OPTION...] [COMMAND]\n\nCommands:");
	for (const struct command *command = commands; command->help; command++)
		printf("  %s %-*s%s\n", command->name, 17 - (int)strlen(command->name),
		       command->arguments, command->help);
	puts("\nOptions:");
	options_print_help();
	return 0;
}

static int run_view(const struct command *command, const struct options *options)
{
	bool runtimes = options->runtimes || command->view == command_info;
	const unsigned int flags = runtimes ? GPUTOPO_OPENCL_DEVICES : GPUTOPO_NO_RUNTIMES;
	struct gputopo_topology *topology;
	struct settings settings;
	const char *problem;
	/* A recording owes nothing to this machine's settings. */
	int r = options->input ? 0 : job_settings(options, &settings);

	if (r == 0)
		r = job_load_topology(options, &settings, flags, &topology);
	if (r != 0)
		return r;
	r = command->view(options, topology);
	fflush(stdout);
	for (size_t i = 0; r == 0 && (problem = gputopo_topology_get_problem(topology, i)); i++)
		fprintf(stderr, "gpu-topo: note: some answers are unknown without %s\n", problem);
	gputopo_topology_free(topology);
	return r;
}

static int run(const struct command *command, const struct options *options)
{
	size_t count = options->argument_count;
	int r = command->options ? options_check(options, command->options) : 0;

	if (r == 0 && (count < command->least || count > command->most))
		r = error_set(USAGE_ERROR, "%s takes %s%zu argument%s, but was given %zu",
			      command->name, command->most == ANY ? "at least " : "",
			      command->least, command->least == 1 ? "" : "s", count);
	if (r == 0 && options->output)
		r = output_begin(options->output);
	if (r < 0)
		return r;
	return command->view ? run_view(command, options) : command->run(options);
}

static int dispatch(const struct options *options)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(options->command, commands[i].name) == 0)
			return run(&commands[i], options);
	return error_set(USAGE_ERROR, "there is no command \"%s\"", options->command);
}

int main(int argc, char **argv)
{
	struct options options = { NULL };
	int r;

	/* For the lines of a tree. Numbers keep their point. */
	setlocale(LC_CTYPE, "");
	r = options_parse(argc, argv, &options);
	if (r == 0)
		r = dispatch(&options);
	if (output_end(r >= 0) < 0)
		r = -EIO;
	if (r == 0 || r == STATUS_FOUND)
		return r;
	fprintf(stderr, "gpu-topo: %s%s\n", error_message(),
		r == USAGE_ERROR ? "; see gpu-topo --help" : "");
	if (r > 0)
		return r;
	if (strcmp(options.command, "run") == 0)
		return EXIT_BEFORE_RUNNING;
	return r == USAGE_ERROR ? EXIT_USAGE : EXIT_FAILURE;
}
