/* SPDX-License-Identifier: MIT */
/* Reads the command line, runs a command, and turns its result into an exit status. */
#include <getopt.h>
#include <locale.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/load.h"
#include "lib/sources.h"
#include "tools/commands.h"
#include "tools/snapshot/read.h"

#define EXIT_USAGE 2
#define ROUNDS_MAX 1000

static const char help[] =
	"Usage: gpu-topo [OPTION...] [COMMAND]\n"
	"\n"
	"Commands:\n"
	"  show              accelerators, NICs, NUMA nodes and the matrix (the default)\n"
	"  matrix            the path between each two GPUs and NICs\n"
	"  tree              sockets, nodes, switches and devices\n"
	"  info [DEVICE...]  all that is known of each device\n"
	"  path A B          one path in full; A and B are like gpu0, nic0 and node0\n"
	"  route A B         the way that a copy would take, and why not another\n"
	"  draw              the machine as SVG\n"
	"  watch             devices as they come and go\n"
	"  limits            how much of each kind of memory can be had now\n"
	"  config            each setting, and where its value came from\n"
	"  bench [CASE...]   measure the library beside the vendor's own calls\n"
	"\n"
	"Options:\n"
	"  -J, --json        print JSON; for show, a snapshot\n"
	"  -i, --input PATH  read a snapshot, hwloc XML, NCCL XML or a sysfs folder; - is stdin\n"
	"      --hint FILE   lay NCCL XML over a virtual machine's flat tree\n"
	"      --runtimes    show: start CUDA and OpenCL too, for their part of a snapshot\n"
	"      --count N     watch: stop after that many changes\n"
	"  -d, --device ID   bench, limits: the device, such as gpu1 or cpu0\n"
	"      --size SIZE   bench: the most to move in one copy (1G); route: the copy (64M)\n"
	"      --rounds N    bench: timed rounds for each side\n"
	"  -h, --help        print this\n"
	"  -V, --version     print the version and the back ends\n";

static const struct option long_options[] = {
	{ "json", no_argument, NULL, 'J' },
	{ "input", required_argument, NULL, 'i' },
	{ "device", required_argument, NULL, 'd' },
	{ "size", required_argument, NULL, 's' },
	{ "rounds", required_argument, NULL, 'r' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ "hint", required_argument, NULL, 'H' },
	{ "runtimes", no_argument, NULL, 'R' },
	{ "count", required_argument, NULL, 'c' },
	{ NULL },
};

static int command_help(const struct options *options)
{
	fputs(help, stdout);
	return 0;
}

static int command_version(const struct options *options)
{
	printf("gpu-topo %s\nback ends: host", gputopo_version());
	for (enum source source = 0; source < SOURCES; source++)
		if (source == SOURCE_NVML || source == SOURCE_CUDA || source == SOURCE_OPENCL)
			printf(", %s%s", source_is_built(source) ? "" : "no ", source_name(source));
	putchar('\n');
	return 0;
}

#define ANY SIZE_MAX

static const struct command {
	const char *name;
	const char *options; /* the letters of those that it takes; NULL for any */
	size_t least, most; /* arguments */
	int (*view)(const struct options *options, const struct gputopo_topology *topology);
	int (*run)(const struct options *options);
} commands[] = {
	{ "show", "JiHR", 0, 0, command_show },
	{ "matrix", "JiH", 0, 0, command_matrix },
	{ "tree", "JiH", 0, 0, command_tree },
	{ "info", "JiH", 0, ANY, command_info },
	{ "path", "JiH", 2, 2, command_path },
	{ "route", "JiHs", 2, 2, command_route },
	{ "draw", "iH", 0, 0, command_draw },
	{ "watch", "Jc", 0, 0, .run = command_watch },
	{ "limits", "Jd", 0, 0, .run = command_limits },
	{ "config", "J", 0, 0, .run = command_config },
	{ "bench", "Jdsr", 0, ANY, .run = command_bench },
	{ "help", NULL, 0, ANY, .run = command_help },
	{ "version", NULL, 0, ANY, .run = command_version },
};

struct request {
	struct options options;
	const char *command;
	bool given[ARRAY_SIZE(long_options)];
};

static int take_count(const char *option, size_t most, size_t *count)
{
	if (!text_parse_count(optarg, count) || *count == 0 || *count > most)
		return error_set(USAGE_ERROR, "%s takes a number from 1 to %zu, not \"%s\"", option,
				 most, optarg);
	return 0;
}

static int take_option(struct request *request, int letter, const char *word)
{
	struct options *options = &request->options;

	for (size_t i = 0; long_options[i].name; i++)
		request->given[i] |= long_options[i].val == letter;
	switch (letter) {
	case 'J':
		options->json = true;
		return 0;
	case 'i':
		options->input = optarg;
		return 0;
	case 'H':
		options->hint = optarg;
		return 0;
	case 'R':
		options->runtimes = true;
		return 0;
	case 'c':
		return take_count("--count", INT_MAX, &options->count);
	case 'd':
		options->device = optarg;
		return 0;
	case 's':
		if (!text_parse_size(optarg, &options->size) || !options->size)
			return error_set(USAGE_ERROR,
					 "--size takes a size such as 256M, not \"%s\"", optarg);
		return 0;
	case 'r':
		return take_count("--rounds", ROUNDS_MAX, &options->rounds);
	case 'h':
	case 'V':
		request->command = letter == 'h' ? "help" : "version";
		return 0;
	case ':':
		return error_set(USAGE_ERROR, "%s needs a value", word);
	default:
		return error_set(USAGE_ERROR, "there is no option %s", word);
	}
}

/* The words that are not options are gathered at the front of argv, which has been read by then. */
static int parse(int argc, char **argv, struct request *request)
{
	size_t words = 0;

	for (;;) {
		const char *word = argv[optind];
		int letter = getopt_long(argc, argv, "-:Ji:d:hV", long_options, NULL), r = 0;

		if (letter == -1)
			break;
		if (letter == 1)
			argv[words++] = optarg;
		else
			r = take_option(request, letter, word);
		if (r < 0)
			return r;
	}
	while (optind < argc)
		argv[words++] = argv[optind++];
	if (!request->command)
		request->command = words ? argv[0] : "show";
	request->options.arguments = argv + 1;
	request->options.argument_count = words ? words - 1 : 0;
	return 0;
}

static int run_view(const struct command *command, const struct options *options)
{
	bool runtimes = options->runtimes || command->view == command_info;
	const struct load load = { options->input, options->hint,
				   runtimes ? GPUTOPO_OPENCL_DEVICES : GPUTOPO_NO_RUNTIMES,
				   .dash_is_stdin = true, .read_snapshot = snapshot_read };
	struct gputopo_topology *topology;
	const char *problem;
	int r = load_topology(&load, &topology);

	if (r < 0)
		return r;
	r = command->view(options, topology);
	fflush(stdout);
	for (size_t i = 0; r == 0 && (problem = gputopo_topology_get_problem(topology, i)); i++)
		fprintf(stderr, "gpu-topo: note: some answers are unknown without %s\n", problem);
	gputopo_topology_free(topology);
	return r;
}

static int run(const struct command *command, const struct request *request)
{
	size_t count = request->options.argument_count;

	for (size_t i = 0; command->options && long_options[i].name; i++)
		if (request->given[i] && !strchr(command->options, long_options[i].val))
			return error_set(USAGE_ERROR, "%s does not take --%s", command->name,
					 long_options[i].name);
	if (count < command->least || count > command->most)
		return error_set(USAGE_ERROR, "%s takes %zu arguments, but was given %zu",
				 command->name, command->most, count);
	return command->view ? run_view(command, &request->options) :
			       command->run(&request->options);
}

static int dispatch(const struct request *request)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(request->command, commands[i].name) == 0)
			return run(&commands[i], request);
	return error_set(USAGE_ERROR, "there is no command \"%s\"", request->command);
}

int main(int argc, char **argv)
{
	struct request request = { 0 };
	int r;

	/* For the lines of a tree. Numbers keep their point. */
	setlocale(LC_CTYPE, "");
	r = parse(argc, argv, &request);
	if (r == 0)
		r = dispatch(&request);
	if ((fflush(stdout) != 0 || ferror(stdout)) && r == 0)
		r = error_set(-EIO, "cannot write the output: %s", strerror(errno));
	if (r == 0)
		return EXIT_SUCCESS;
	fprintf(stderr, "gpu-topo: %s%s\n", error_message(),
		r == USAGE_ERROR ? "; see gpu-topo --help" : "");
	return r == USAGE_ERROR ? EXIT_USAGE : EXIT_FAILURE;
}
