/* SPDX-License-Identifier: MIT */
/* Runs a command, and turns its result into an exit status. */
#include <ctype.h>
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
	const char *name, *arguments, *help, *example;
	const char *options; /* the letters of those that it takes; NULL for any */
	size_t least, most; /* arguments */
	view_fn view;
	int (*run)(const struct options *options);
} commands[] = {
	{ "show", "", "accelerators, NICs, NUMA nodes and the matrix (the default)",
	  "gpu-topo show --json --output %h.json", "JiHoR", 0, 0, command_show },
	{ "matrix", "", "the path between each two GPUs and NICs",
	  "gpu-topo matrix --input node1.json", "JiHo", 0, 0, command_matrix },
	{ "tree", "", "sockets, nodes, switches and devices", "gpu-topo tree --input node1.json",
	  "JiHo", 0, 0, command_tree },
	{ "info", "[DEVICE...]", "all that is known of each device", "gpu-topo info gpu0 mlx5_0",
	  "JiHo", 0, ANY, command_info },
	{ "path", "A B", "one path in full; A and B are like gpu0, nic0 and node0",
	  "gpu-topo path gpu0 nic1", "JiHo", 2, 2, command_path },
	{ "route", "A B", "the way that a copy would take, and why not another",
	  "gpu-topo route gpu0 gpu3 --size 1G", "JiHos", 2, 2, command_route },
	{ "draw", "", "the machine as SVG", "gpu-topo draw --output node.svg", "iHo", 0, 0,
	  command_draw },
	{ "watch", "", "devices as they come and go", "gpu-topo watch --json", "Jc", 0, 0,
	  .run = command_watch },
	{ "plan", "", "each rank's GPUs, cores, NUMA node and NIC",
	  "gpu-topo plan --ranks 4 --cpus 0-31", "JiHonCGKWLN", 0, 0, .run = command_plan },
	{ "accelerate", "PROGRAM...", "become the program, with faster CUDA copies and pinning",
	  "gpu-topo accelerate --report python train.py", "PO", 1, ANY, .run = command_accelerate },
	{ "run", "COMMAND...", "become the command, bound as this rank",
	  "srun --cpu-bind=none gpu-topo run --accelerate python train.py", "HGKWLNBAXPOvaefg", 1,
	  ANY, .run = command_run },
	{ "ps", "", "each GPU process, where it runs, and what slows it", "gpu-topo ps --job 4711",
	  "JHopjq", 0, 0, .run = command_ps },
	{ "sleep", "[PID]", "have a program give its GPU memory back, and wait",
	  "gpu-topo sleep --job 4711 --release-context", "JojTx", 0, 1, .run = command_sleep },
	{ "wake", "[PID]", "have it take its memory again, and go on", "gpu-topo wake 12345",
	  "JojT", 0, 1, .run = command_wake },
	{ "report", "FOLDER...", "the jobs and users that lost GPU hours, why, and the fix",
	  "gpu-topo report /shared/gpu-records --since 7d --html --output week.html", "JojqUYZkw",
	  1, ANY, .run = command_report },
	{ "doctor", "", "what is wrong, what it costs, and the fix",
	  "gpu-topo doctor --expect good-node.json --measure", "JiHonCEmbFST", 0, 0,
	  .run = command_doctor },
	{ "diff", "A B...", "group like snapshots, and say how the odd ones differ",
	  "gpu-topo diff nodes/*.json", "JHo", 2, ANY, .run = command_diff },
	{ "export", "FORMAT", "gres for Slurm, nccl for NCCL, prometheus for node-exporter",
	  "gpu-topo export prometheus --output textfiles/gpu-topo.prom", "iHoMEmST", 1, 1,
	  .run = command_export },
	{ "limits", "", "how much of each kind of memory can be had now",
	  "gpu-topo limits --device gpu0", "Jod", 0, 0, .run = command_limits },
	{ "config", "", "each setting, and where its value came from",
	  "GPUTOPO_CONFIG=pinned-max=8G gpu-topo config", "Jo", 0, 0, .run = command_config },
	{ "bench", "[CASE...]", "measure the library beside the vendor's own calls",
	  "gpu-topo bench upload-pageable pin-cold --size 256M", "Jodsr", 0, ANY,
	  .run = command_bench },
	{ "help", .most = ANY, .run = command_help },
	{ "version", .most = ANY, .run = command_version },
	{ "record", .least = 1, .most = ANY, .run = command_record },
	{ "recorder", .least = 1, .most = 1, .run = command_recorder },
};

/* NULL, with the error set, if there is none. */
static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(name, commands[i].name) == 0)
			return &commands[i];
	error_describe("there is no command \"%s\"", name);
	return NULL;
}

/* For one that has no help of its own, that of them all. */
static int print_help(const struct command *command)
{
	if (command->help) {
		printf("Usage: gpu-topo %s [OPTION...]%s%s\n%c%s.\n\nOptions:\n", command->name,
		       *command->arguments ? " " : "", command->arguments, toupper(*command->help),
		       command->help + 1);
		options_print_help(command->name, command->options);
		printf("\nExample:\n  %s\n\nman gpu-topo has the rest.\n", command->example);
		return 0;
	}
	puts("Usage: gpu-topo [OPTION...] [COMMAND]\n\nCommands:");
	for (command = commands; command->help; command++)
		printf("  %s %-*s%s\n", command->name, 22 - (int)strlen(command->name),
		       command->arguments, command->help);
	puts("\nOptions:");
	options_print_help(NULL, NULL);
	puts("\ngpu-topo COMMAND --help gives one command's options, and an example.");
	return 0;
}

static int command_help(const struct options *options)
{
	const struct command *command =
		find_command(options->argument_count ? options->arguments[0] : "help");

	return command ? print_help(command) : USAGE_ERROR;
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
	if (command->view)
		return job_show(options, options->runtimes || command->view == command_info,
				command->view);
	return command->run(options);
}

static int dispatch(const struct options *options)
{
	const struct command *command = find_command(options->command);

	if (!command)
		return USAGE_ERROR;
	return options->help ? print_help(command) : run(command, options);
}

/* The help that is nearest to the mistake. */
static void print_error(const char *name, bool is_usage)
{
	const struct command *command = commands;

	while (command->help && strcmp(command->name, name) != 0)
		command++;
	if (is_usage)
		fprintf(stderr, "gpu-topo: %s; see gpu-topo %s%s--help\n", error_message(),
			command->help ? name : "", command->help ? " " : "");
	else
		fprintf(stderr, "gpu-topo: %s\n", error_message());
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
	print_error(options.command, r == USAGE_ERROR);
	if (r > 0)
		return r;
	if (options_command_starts_program(options.command))
		return EXIT_BEFORE_RUNNING;
	return r == USAGE_ERROR ? EXIT_USAGE : EXIT_FAILURE;
}
