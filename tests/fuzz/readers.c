/* SPDX-License-Identifier: MIT */
/*
 * libFuzzer's entry for each of our readers. FUZZ_READER names one, and tests/fuzz/run sets the
 * rest up. What a reader accepts is then put to use.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/checkpoint/record-text.h"
#include "lib/map/binding/binding.h"
#include "lib/map/binding/plan-inputs.h"
#include "lib/map/discovery/load.h"
#include "lib/map/topology/path.h"
#include "sysfs-probe/cgroup.h"
#include "sysfs-probe/headroom.h"
#include "sysfs-probe/probe.h"
#include "sysfs-probe/xid.h"
#include "tools/doctor/history.h"
#include "tools/export/export.h"
#include "tools/job.h"
#include "tools/live/cgroup.h"
#include "tools/report/period.h"
#include "tools/snapshot/read.h"
#include "tools/workers/hook.h"

#define LINES_MAX 1024
#define INPUT "input"
#define GUEST "guest-hwloc.xml"
#define TREE "tree"
#define FUNCTION "function"
#define VIEWS_EVERY 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void write_file(const char *path, const char *data, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	if (fd < 0 || write(fd, data, size) != (ssize_t)size)
		abort();
}

static char *read_file(const char *path, size_t *size)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY);
	char *text = NULL;

	if (text_read(fd, INPUT_MAX, &text, size) != 0)
		abort();
	return text;
}

/* The lines end in NULL. */
static size_t split_lines(char *text, char *lines[LINES_MAX])
{
	size_t count = 0;

	while (text && *text && count < LINES_MAX - 1)
		lines[count++] = strsep(&text, "\n");
	lines[count] = NULL;
	return count;
}

static void use_machine(const char *input, const char *hint)
{
	struct options options = { .input = input, .hint = hint, .ranks = 3 };
	struct gputopo_topology *topology;

	if (load_topology(&(struct load){ input, hint, .read_snapshot = snapshot_read },
			  &topology) < 0)
		return;
	command_show(&options, topology);
	command_tree(&options, topology);
	command_info(&options, topology);
	command_draw(&options, topology);
	command_show(&(struct options){ .json = true }, topology);
	export_gres(topology, NULL);
	export_nccl(topology);
	gputopo_topology_free(topology);
	command_plan(&options);
	command_doctor(&options);
}

static void read_machine(char *text, size_t size)
{
	write_file(INPUT, text, size);
	use_machine(INPUT, NULL);
}

static void read_hint(char *text, size_t size)
{
	write_file(INPUT, text, size);
	use_machine(GUEST, INPUT);
}

/* Without the views, which cost far more and which the other readers put to use. */
static void use_tree(void)
{
	static struct settings settings;
	CLEANUP(plan_inputs_clear) struct plan_inputs inputs = { NULL };
	CLEANUP(binding_clear) struct gputopo_binding binding = { 0 };
	struct gputopo_topology *topology;
	const struct gputopo_accel *gpu;
	const struct gputopo_nic *nic;

	settings_init(&settings);
	if (load_topology(&(struct load){ TREE }, &topology) < 0)
		return;
	if (plan_inputs_of_job(topology, &settings, 3, false, &inputs) == 0)
		plan_ranks(&inputs, 1, 1, &binding);
	vector_foreach (gpu, &topology->accels)
		vector_foreach (nic, &topology->nics)
			path_between(topology, end_of_accel(gpu), end_of_nic(nic));
	gputopo_topology_free(topology);
}

/* The first line chooses one of the tree's files from the list, and the rest replaces it. */
static void read_tree(char *text, size_t size)
{
	static char *list, *paths[LINES_MAX];
	static size_t count, runs;
	const char *start = strchr(text, '\n'), *path;
	AUTO_FREE char *original = NULL;
	AUTO_CLOSE int root = open(TREE, O_PATH | O_DIRECTORY);
	size_t original_size = 0;

	if (!list)
		count = split_lines(list = read_file("list", &original_size), paths);
	if (!start || !count)
		return;
	start++;
	path = paths[strtoul(text, NULL, 10) % count];
	original = read_file(path, &original_size);
	write_file(path, start, size - (size_t)(start - text));
	if (runs++ % VIEWS_EVERY == 0)
		use_machine(TREE, NULL);
	else
		use_tree();
	headroom_read(root);
	cgroup_cpu_quota(root);
	write_file(path, original, original_size);
}

/* It is both the config space and the VPD of an HCA. */
static void read_config_space(char *text, size_t size)
{
	AUTO_CLOSE int folder = open(FUNCTION, O_PATH | O_DIRECTORY);
	struct gputopo_pci pci = { .vendor_id = PCI_VENDOR_MELLANOX };
	int control;

	write_file(FUNCTION "/config", text, size);
	control = probe_acs(folder);
	if (control > UINT16_MAX || (control < 0 && control != UNKNOWN) ||
	    probe_nic(folder, folder, &pci) < 0)
		abort();
	free(pci.interface);
}

/* It is both the kernel's log and doctor's history of its counters. */
static void read_kernel_log(char *text, size_t size)
{
	AUTO_CLOSE int root = open("logs", O_PATH | O_DIRECTORY);
	struct history history;
	struct xids xids;

	write_file("logs/dev/kmsg", text, size);
	history_load(&history, root, 100000, false);
	if (probe_xids(root, &xids) < 0 || xids.count > XIDS_MAX ||
	    history_rise(&history, "errors", 50, 3600) > 50)
		abort();
	history_clear(&history);
}

static void read_settings(char *text, size_t size)
{
	struct settings settings;

	write_file(INPUT, text, size);
	setenv(SETTINGS_FILE_VARIABLE, INPUT, 1);
	command_config(&(struct options){ .json = size % 2 });
	settings_init(&settings);
	if (settings_set_list(&settings, ORIGIN_ENVIRONMENT, text) == 0)
		settings_check(&settings);
}

/* Its lines are the whole environment of a rank, and a script that the rank runs. */
static void read_variables(char *text, size_t size)
{
	static char *variables[LINES_MAX];
	CLEANUP(job_clear) struct job_view job = { NULL };
	CLEANUP(binding_clear) struct gputopo_binding binding = { 0 };
	const struct options options = { .input = TREE };
	char **before = environ;
	cpu_set_t cpus;

	if (job_load(&options, 0, &job) < 0 || sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		abort();
	job.log.level = GPUTOPO_LOG_NONE;
	write_file(INPUT, text, size);
	hook_classify((char *[]){ (char[]){ "sh" }, (char[]){ INPUT }, NULL });
	split_lines(text, variables);
	environ = variables;
	binding_enter(job.topology, &job.settings, &job.log, &binding);
	command_plan(&options);
	environ = before;
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void read_records(char *text, size_t size)
{
	static char input[] = INPUT, *arguments[] = { input, NULL };

	write_file(INPUT, text, size);
	for (int form = 0; form < 3; form++)
		command_report(&(struct options){
			.arguments = arguments, .json = form == 1, .html = form == 2 });
	moment_parse("since", text, 0, &(double){ 0 });
	cgroup_parse(text);
}

/* Few inputs keep their own checksum, so what was read before that is put to use in any case. */
static void read_checkpoint(char *text, size_t size)
{
	AUTO_RECORD struct record record = { { 0 } };

	record_parse(text, &record);
	if (record_sort(&record) == 0)
		record_check_cover(&record);
	record_find(&record, "u");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		const char *names;
		void (*read)(char *text, size_t size);
	} readers[] = { { "snapshot xml", read_machine }, { "hint", read_hint },
			{ "sysfs", read_tree },		  { "config-space", read_config_space },
			{ "settings", read_settings },	  { "masks launchers", read_variables },
			{ "records", read_records },	  { "kernel-log", read_kernel_log },
			{ "checkpoint", read_checkpoint } };
	AUTO_FREE char *text = calloc(1, size + 1);
	const char *name = getenv("FUZZ_READER");

	for (size_t i = 0; name && text && i < ARRAY_SIZE(readers); i++) {
		if (text_lists(readers[i].names, name)) {
			readers[i].read(memcpy(text, data, size), size);
			return 0;
		}
	}
	abort();
}
