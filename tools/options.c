/* SPDX-License-Identifier: MIT */
#include "tools/options.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/map/cluster/launcher.h"

#define SHORT_OPTIONS "-:Ji:o:d:n:vhV"

enum option_type {
	OPTION_FLAG,
	OPTION_TEXT,
	OPTION_COUNT,
	OPTION_SIZE,
	OPTION_SETTING,
	OPTION_COMMAND
};

#define FIELD(name) .offset = offsetof(struct options, name)

static const struct known_option {
	const char *name;
	int letter; /* by which a command takes it; it can be typed only if it is in SHORT_OPTIONS
		     */
	const char *value; /* its name in the help, or NULL if there is none */
	const char
		*help; /* "plan, run: " before it names the commands; each line may have its own */
	enum option_type type;
	size_t offset, most;
	const char *key, *setting; /* the value is the option's own if setting is NULL */
} table[] = {
	{ "json", 'J', NULL, "print JSON\nshow: print a snapshot, as JSON", OPTION_FLAG,
	  FIELD(json) },
	{ "input", 'i', "PATH", "read a snapshot, hwloc XML, NCCL XML or a sysfs folder",
	  OPTION_TEXT, FIELD(input) },
	{ "hint", 'H', "FILE", "lay NCCL XML over a virtual machine's flat tree", OPTION_TEXT,
	  FIELD(hint) },
	{ "output", 'o', "FILE", "write a whole file or none; %h is the node's name", OPTION_TEXT,
	  FIELD(output) },
	{ "runtimes", 'R', NULL, "show: start CUDA and OpenCL too, for a snapshot", OPTION_FLAG,
	  FIELD(runtimes) },
	{ "count", 'c', "N", "watch: stop after that many changes", OPTION_COUNT, FIELD(count),
	  INT_MAX },
	{ "ranks", 'n', "N", "plan, doctor: the ranks on a node (one for each GPU)", OPTION_COUNT,
	  FIELD(ranks), RANKS_MAX },
	{ "cpus", 'C', "LIST", "plan, doctor: the CPUs that the job has", OPTION_TEXT,
	  FIELD(cpus) },
	{ "gpus-per-rank", 'G', "N", "plan, run: in place of an even share", OPTION_SETTING,
	  .key = "gpus-per-rank" },
	{ "keep-mask", 'K', NULL, "plan, run: leave the other ranks' GPUs visible", OPTION_SETTING,
	  .key = "keep-mask", "on" },
	{ "narrow-mask", 'W', NULL, "plan, run: hide them, even if LOCAL_RANK is set",
	  OPTION_SETTING, .key = "keep-mask", "off" },
	{ "near-cores-only", 'L', NULL, "plan, run: leave idle the cores that are near no GPU",
	  OPTION_SETTING, .key = "near-cores-only", "on" },
	{ "nic-variables", 'N', NULL, "plan, run: tell UCX, libfabric and NCCL of the NIC",
	  OPTION_SETTING, .key = "nic-variables", "on" },
	{ "bind-memory", 'B', NULL, "run: allow memory on no other NUMA node", OPTION_SETTING,
	  .key = "bind-memory", "on" },
	{ "accelerate", 'A', NULL, "run: speed up the command's CUDA copies and pinning",
	  OPTION_SETTING, .key = "accelerate", "on" },
	{ "no-accelerate", 'X', NULL, "run: do not, even if the site's settings say so",
	  OPTION_SETTING, .key = "accelerate", "off" },
	{ "report", 'P', NULL, "run, accelerate: print where the transfer time went, at exit",
	  OPTION_SETTING, .key = "transfer-report", "on" },
	{ "report-file", 'O', "FILE",
	  "run, accelerate: add that as JSON; %r is the rank, %h the node", OPTION_SETTING,
	  .key = "transfer-report-file" },
	{ "allow-sleep", 'a', NULL, "run: let gpu-topo sleep take the command's GPU memory",
	  OPTION_FLAG, FIELD(allow_sleep) },
	{ "sleep-after", 'e', "TIME", "run: sleep after so long without CUDA, such as 10m",
	  OPTION_TEXT, FIELD(sleep_after) },
	{ "sleep-memory", 'g', "MAX", "run: the host memory that a sleep may take, such as 20G",
	  OPTION_SIZE, FIELD(sleep_memory) },
	{ "sleep-folder", 'f', "DIR", "run: save there what does not fit in host memory",
	  OPTION_TEXT, FIELD(sleep_folder) },
	{ "release-context", 'x', NULL, "sleep: free the CUDA context too, which takes longer",
	  OPTION_FLAG, FIELD(release_context) },
	{ "verbose", 'v', NULL, "run: print what the rank gets", OPTION_FLAG, FIELD(verbose) },
	{ "expect", 'E', "SNAPSHOT", "doctor, export: hold the node against this good one",
	  OPTION_SETTING, .key = "expect" },
	{ "measure", 'm', NULL, "doctor, export: time checked copies on idle GPUs", OPTION_FLAG,
	  FIELD(measure) },
	{ "brief", 'b', NULL, "doctor: one line if the node fails, and else nothing", OPTION_FLAG,
	  FIELD(brief) },
	{ "fail-on", 'F', "LEVEL", "doctor: note, warning (the default), error or never",
	  OPTION_TEXT, FIELD(fail_on) },
	{ "silence", 'S', "CHECKS", "doctor, export: leave those checks out", OPTION_SETTING,
	  .key = "silenced-checks" },
	{ "timeout", 'T', "SECONDS",
	  "doctor, export: how long the checks may take (20; 50 to measure)\nsleep: how long to wait for a moment to stop (60)\nwake: how long to wait for room (for ever)",
	  OPTION_COUNT, FIELD(timeout), 86400 },
	{ "pid", 'p', "PID", "ps: only this process and those that it started", OPTION_COUNT,
	  FIELD(pid), INT_MAX },
	{ "job", 'j', "ID",
	  "ps, report: only this Slurm job\nsleep, wake: this Slurm job's processes on this node",
	  OPTION_COUNT, FIELD(job), UINT32_MAX },
	{ "pod", 'q', "NAME", "ps, report: only this Kubernetes pod", OPTION_TEXT, FIELD(pod) },
	{ "user", 'U', "NAME", "report: only this user's jobs", OPTION_TEXT, FIELD(user) },
	{ "since", 'Y', "WHEN", "report: from a date, an age such as 7d, or last-week", OPTION_TEXT,
	  FIELD(since) },
	{ "until", 'Z', "WHEN", "report: up to such a time", OPTION_TEXT, FIELD(until) },
	{ "top", 'k', "N", "report: how many jobs and users (20; all in JSON)", OPTION_COUNT,
	  FIELD(top), INT_MAX },
	{ "html", 'w', NULL, "report: print one page with charts", OPTION_FLAG, FIELD(html) },
	{ "node", 'M', "NAME", "export: for gres, the NodeName of each line", OPTION_TEXT,
	  FIELD(node) },
	{ "device", 'd', "ID", "bench, limits: the device, such as gpu1 or cpu0", OPTION_TEXT,
	  FIELD(device) },
	{ "size", 's', "SIZE", "bench: the largest copy (1G)\nroute: the copy (64M)", OPTION_SIZE,
	  FIELD(size) },
	{ "rounds", 'r', "N", "bench: timed rounds for each side", OPTION_COUNT, FIELD(rounds),
	  1000 },
	{ "help", 'h', NULL, "print this", OPTION_FLAG, FIELD(help) },
	{ "version", 'V', NULL, "print the version and the back ends", OPTION_COMMAND },
};

#define HELP_COLUMN 25

/* The line for the command, without the names before it; or else the first. */
static const char *help_for(const struct known_option *option, const char *command)
{
	const char *named = strstr(option->help, command);

	return named && strstr(named, ": ") ? strstr(named, ": ") + 2 : option->help;
}

static void print_option(const struct known_option *option, const char *command)
{
	const char *help = command ? help_for(option, command) : option->help;
	int width = strchr(SHORT_OPTIONS, option->letter) ? printf("  -%c, ", option->letter) :
							    printf("      ");

	width += printf("--%s %s", option->name, option->value ? option->value : "");
	do {
		printf("%*s%.*s\n", HELP_COLUMN - width, "", (int)strcspn(help, "\n"), help);
		help += strcspn(help, "\n");
		width = 0;
	} while (!command && *help++);
}

void options_print_help(const char *command, const char *letters)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (!command || strchr(letters, table[i].letter) || table[i].letter == 'h')
			print_option(&table[i], command);
}

static int take(struct options *options, const struct known_option *option)
{
	void *field = (char *)options + option->offset;

	options->given |= 1ULL << (option - table);
	switch (option->type) {
	case OPTION_FLAG:
		*(bool *)field = true;
		return 0;
	case OPTION_TEXT:
		*(const char **)field = optarg;
		return 0;
	case OPTION_COUNT:
		if (!text_parse_count(optarg, field) || !*(size_t *)field ||
		    *(size_t *)field > option->most)
			return error_set(USAGE_ERROR,
					 "--%s takes a number from 1 to %zu, not \"%s\"",
					 option->name, option->most, optarg);
		return 0;
	case OPTION_SIZE:
		if (!text_parse_size(optarg, field) || !*(size_t *)field)
			return error_set(USAGE_ERROR, "--%s takes a size such as 256M, not \"%s\"",
					 option->name, optarg);
		return 0;
	case OPTION_SETTING:
		if (options->setting_count == ARRAY_SIZE(options->settings))
			return error_set(USAGE_ERROR, "there are too many options; give each once");
		options->settings[options->setting_count++] =
			(struct option_setting){ option->key,
						 option->setting ? option->setting : optarg,
						 option->name, option->value ? optarg : NULL };
		return 0;
	default:
		options->command = option->name;
		return 0;
	}
}

/* getopt takes one, but a later option could make it ambiguous, and break a script. */
static bool is_abbreviation(const char *word, const struct known_option *option)
{
	return text_starts_with(word, "--") && !text_starts_with(word + 2, option->name);
}

static int take_letter(struct options *options, int letter, const char *word)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (table[i].letter == letter && !is_abbreviation(word, &table[i]))
			return take(options, &table[i]);
	return error_set(USAGE_ERROR, letter == ':' ? "%s needs a value" : "there is no option %s",
			 word);
}

bool options_command_starts_program(const char *command)
{
	return strcmp(command, "run") == 0 || strcmp(command, "accelerate") == 0;
}

int options_parse(int argc, char **argv, struct options *options)
{
	struct option long_options[ARRAY_SIZE(table) + 1] = { { NULL } };
	size_t words = 0;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		long_options[i] = (struct option){ table[i].name,
						   table[i].value ? required_argument : no_argument,
						   NULL, table[i].letter };
	while (r == 0 && (words < 2 || !options_command_starts_program(argv[0]))) {
		const char *word = argv[optind];
		int letter = getopt_long(argc, argv, SHORT_OPTIONS, long_options, NULL);

		if (letter == -1)
			break;
		if (letter == 1)
			argv[words++] = optarg;
		else
			r = take_letter(options, letter, word);
	}
	while (optind < argc)
		argv[words++] = argv[optind++];
	argv[words] = NULL;
	if (options->help && !words)
		options->command = "help";
	if (!options->command)
		options->command = words ? argv[0] : "show";
	options->arguments = argv + 1;
	options->argument_count = words ? words - 1 : 0;
	return r;
}

int options_check(const struct options *options, const char *letters)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (options->given & 1ULL << i && !strchr(letters, table[i].letter))
			return error_set(USAGE_ERROR, "%s does not take --%s", options->command,
					 table[i].name);
	return 0;
}
