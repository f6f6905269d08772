/* SPDX-License-Identifier: MIT */
/* Reads the command line, runs a command, and turns its result into an exit status. */
#include <getopt.h>
#include <locale.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "tools/commands.h"

#define EXIT_USAGE 2
#define ROUNDS_MAX 1000

static const char help[] =
	"Usage: gpu-topo [OPTION...] [COMMAND]\n"
	"\n"
	"Commands:\n"
	"  show              accelerators, NICs, NUMA nodes and the PCI tree (the default)\n"
	"  bench [CASE...]   measure the library beside the vendor's own calls\n"
	"\n"
	"Options:\n"
	"  -J, --json        print JSON\n"
	"  -i, --input DIR   show: read a folder that holds sys/, not this machine\n"
	"  -d, --device ID   bench: the device, such as gpu1 or cpu0\n"
	"      --size SIZE   bench: the most to move in one copy (1G)\n"
	"      --rounds N    bench: timed rounds for each side\n"
	"  -h, --help        print this\n"
	"  -V, --version     print the version and the back ends\n";

static const struct option long_options[] = {
	{ "json", no_argument, NULL, 'J' },	    { "input", required_argument, NULL, 'i' },
	{ "device", required_argument, NULL, 'd' }, { "size", required_argument, NULL, 's' },
	{ "rounds", required_argument, NULL, 'r' }, { "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },	    { NULL },
};

static int command_help(const struct options *options)
{
	fputs(help, stdout);
	return 0;
}

static int command_version(const struct options *options)
{
	bool cuda = false;
	const char *name;

	printf("gpu-topo %s\nback ends:", gputopo_version());
	for (size_t i = 0; (name = gputopo_backend_name(i)); i++) {
		printf(" %s", name);
		cuda |= strcmp(name, "cuda") == 0;
	}
	puts(cuda ? "" : " (built without cuda)");
	return 0;
}

static const struct command {
	const char *name;
	int (*run)(const struct options *options);
	const char *options; /* the letters of those that it takes; NULL for any */
	bool takes_arguments;
} commands[] = {
	{ "show", command_show, "Ji" },
	{ "bench", command_bench, "Jdsr", true },
	{ "help", command_help, NULL, true },
	{ "version", command_version, NULL, true },
};

struct request {
	struct options options;
	const char *command;
	bool given[ARRAY_SIZE(long_options)];
};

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
	case 'd':
		options->device = optarg;
		return 0;
	case 's':
		if (!text_parse_size(optarg, &options->size) || !options->size)
			return error_set(USAGE_ERROR,
					 "--size takes a size such as 256M, not \"%s\"", optarg);
		return 0;
	case 'r':
		if (!text_parse_count(optarg, &options->rounds) || !options->rounds ||
		    options->rounds > ROUNDS_MAX)
			return error_set(USAGE_ERROR,
					 "--rounds takes a number from 1 to %d, not \"%s\"",
					 ROUNDS_MAX, optarg);
		return 0;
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

static int run(const struct command *command, const struct request *request)
{
	for (size_t i = 0; command->options && long_options[i].name; i++)
		if (request->given[i] && !strchr(command->options, long_options[i].val))
			return error_set(USAGE_ERROR, "%s does not take --%s", command->name,
					 long_options[i].name);
	if (request->options.argument_count && !command->takes_arguments)
		return error_set(USAGE_ERROR, "%s takes no argument, but was given \"%s\"",
				 command->name, request->options.arguments[0]);
	return command->run(&request->options);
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
