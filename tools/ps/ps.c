/* SPDX-License-Identifier: MIT */
/* gpu-topo ps: the node as its jobs use it. The text is made from the JSON. */
#include "lib/base/text.h"
#include "sysfs-probe/sysfs.h"
#include "tools/job.h"
#include "tools/live/sleeper.h"
#include "tools/ps/fixes.h"
#include "tools/ps/marks.h"
#include "tools/table.h"

static const char *const costs[MARKS] = {
	[MARK_FAR] = "none of its CPUs is near its GPU, so every copy crosses NUMA nodes",
	[MARK_UNBOUND] = "some of its CPUs are far from its GPU, so its speed varies",
	[MARK_FAR_MEMORY] = "most of its memory is far from its GPU, so copies are slower",
	[MARK_SHARED_CORES] = "another rank may run on its cores, and then both wait",
	[MARK_PILED] = "its GPU has more than an even share of the job's ranks, which take turns",
};

static json_t *pod_json(const struct pod *pod)
{
	if (!*pod_word(pod))
		return json_null();
	return json_pack("{so so so}", "name", json_text_or_null(pod->name), "namespace",
			 json_text_or_null(pod->namespace), "uid", json_text_or_null(pod->uid));
}

static json_t *sleep_json(const struct vector *sleepers, const struct task *task)
{
	const struct sleeper *sleeper;

	vector_foreach (sleeper, sleepers)
		if (sleeper->pid == task->process.pid && !task->is_hidden)
			return sleeper_json(sleeper);
	return json_null();
}

static json_t *task_json(const struct tasks *tasks, const struct vector *sleepers,
			 const struct task *task)
{
	json_t *json = json_object(), *gpus = json_array(), *names = json_array(),
	       *memory = task->memory ? json_array() : json_null();
	const struct gputopo_node *node;
	const struct client *client;
	AUTO_FREE char *cpus = NULL;
	char user[USER_NAME_SIZE];

	vector_foreach (client, &task->clients)
		json_push(&gpus, json_pack("{ss so}", "id", client->accel->id, "memory_bytes",
					   json_count_or_null(client->memory)));
	vector_foreach (node, &tasks->topology->nodes)
		if (task->memory && task->memory[node_index])
			json_push(&memory, json_pack("{si sI}", "numa_node", node->id, "bytes",
						     (json_int_t)task->memory[node_index]));
	for (enum mark mark = 0; mark < MARKS; mark++)
		if (task->marks[mark])
			json_push(&names, json_string(mark_names[mark]));
	json_put(&json, "pid", json_integer(task->process.pid));
	json_put(&json, "name", json_text_or_null(task->process.name));
	json_put(&json, "user",
		 task->is_hidden ? json_null() : json_string(user_name(task->process.user, user)));
	json_put(&json, "job", json_count_or_null(task->process.job));
	json_put(&json, "pod", pod_json(&task->process.pod));
	json_put(&json, "rank",
		 json_count_or_null(task->launch.launcher ? (int64_t)task->launch.rank : UNKNOWN));
	json_put(&json, "gpus", gpus);
	json_put(&json, "cpus",
		 cpuset_format(&task->cpus, &cpus) < 0 ? NULL : json_text_or_null(cpus));
	json_put(&json, "memory", memory);
	json_put(&json, "sleep", sleep_json(sleepers, task));
	json_put(&json, "marks", names);
	json_put(&json, "fix", fixes_json(tasks, task));
	return json;
}

static long long number_at(const json_t *object, const char *key)
{
	const json_t *number = json_object_get(object, key);

	return json_is_integer(number) ? json_integer_value(number) : UNKNOWN;
}

static void write_gpu(FILE *stream, const json_t *gpu)
{
	fputs(json_text_at(gpu, "id"), stream);
	if (number_at(gpu, "memory_bytes") >= 0)
		fprintf(stream, ":%lldM", number_at(gpu, "memory_bytes") >> 20);
}

static void write_memory(FILE *stream, const json_t *share)
{
	fprintf(stream, "node%lld:%lldM", number_at(share, "numa_node"),
		number_at(share, "bytes") >> 20);
}

static void write_text(FILE *stream, const json_t *text)
{
	fputs(json_string_value(text), stream);
}

static void add_list(struct table *table, const json_t *items,
		     void (*write_item)(FILE *, const json_t *))
{
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	for (size_t i = 0; stream && i < json_array_size(items); i++) {
		fputs(i ? "," : "", stream);
		write_item(stream, json_array_get(items, i));
	}
	table->failed |= !stream || fclose(stream) != 0;
	table_list(table, text, 16);
}

/* A process that is in no Slurm job has its pod there. */
static void add_job(struct table *table, const json_t *process)
{
	const json_t *pod = json_object_get(process, "pod");
	const char *name = json_text_at(pod, "name"), *namespace = json_text_at(pod, "namespace");

	if (number_at(process, "job") >= 0 || json_is_null(pod))
		table_number(table, number_at(process, "job"));
	else
		table_cell(table, "%s/%s", namespace ? namespace : "pod",
			   name ? name : json_text_at(pod, "uid"));
}

static void add_sleep(struct table *table, const json_t *sleep)
{
	const char *state = json_text_at(sleep, "state");

	if (state)
		table_cell(table, "%s:%lldM", strcmp(state, "awake") == 0 ? "could" : state,
			   number_at(sleep, "bytes") >> 20);
	else
		table_text(table, NULL);
}

static bool any_may_sleep(const json_t *processes)
{
	for (size_t i = 0; i < json_array_size(processes); i++)
		if (json_is_object(json_object_get(json_array_get(processes, i), "sleep")))
			return true;
	return false;
}

static int print_table(const json_t *processes, const char *if_empty)
{
	const bool shows_sleep = any_may_sleep(processes);
	struct table table = table_new((const char *[]){
		"PID", "USER", "JOB", "RANK", "/GPUS", "/CPUS", "/MEMORY", "/MARKS",
		shows_sleep ? "SLEEP" : "NAME", shows_sleep ? "NAME" : NULL, NULL });
	const json_t *process;

	for (size_t i = 0; (process = json_array_get(processes, i)); i++) {
		table_row(&table, NULL);
		table_number(&table, number_at(process, "pid"));
		table_text(&table, json_text_at(process, "user"));
		add_job(&table, process);
		table_number(&table, number_at(process, "rank"));
		add_list(&table, json_object_get(process, "gpus"), write_gpu);
		table_list(&table, json_text_at(process, "cpus"), 16);
		add_list(&table, json_object_get(process, "memory"), write_memory);
		add_list(&table, json_object_get(process, "marks"), write_text);
		if (shows_sleep)
			add_sleep(&table, json_object_get(process, "sleep"));
		table_text(&table, json_text_at(process, "name"));
	}
	return table_print(&table, if_empty);
}

static void print_marks(const struct vector *shown)
{
	const char *gap = "\n";
	const struct task *task;

	for (enum mark mark = 0; mark < MARKS; mark++) {
		bool is_used = false;

		vector_foreach (task, shown)
			is_used |= task->marks[mark];
		if (is_used)
			printf("%s%s: %s\n", gap, mark_names[mark], costs[mark]);
		gap = is_used ? "" : gap;
	}
}

static const json_t *fix_of(const json_t *processes, size_t index, const char *when)
{
	return json_object_get(json_object_get(json_array_get(processes, index), "fix"), when);
}

/* Each command once, under the heading. */
static void print_fixes(const json_t *processes, const char *when, const char *heading)
{
	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *fix = fix_of(processes, i, when), *line;
		bool is_new = true;

		for (size_t before = 0; before < i; before++)
			is_new &= !json_equal(fix, fix_of(processes, before, when));
		for (size_t at = 0;
		     is_new && (line = json_is_string(fix) && !at ? fix : json_array_get(fix, at));
		     at++) {
			printf("%s    %s\n", heading, json_string_value(line));
			heading = "";
		}
	}
}

static void print_unseen(const struct tasks *tasks, const struct vector *shown)
{
	const struct task *task;
	const json_t *entry;
	size_t hidden = 0;

	fflush(stdout);
	for (size_t i = 0; (entry = json_array_get(tasks->unseen, i)); i++) {
		const bool goes_on = json_equal(
				   json_object_get(entry, "reason"),
				   json_object_get(json_array_get(tasks->unseen, i + 1), "reason")),
			   is_first = !json_equal(
				   json_object_get(entry, "reason"),
				   json_object_get(json_array_get(tasks->unseen, i - 1), "reason"));

		fprintf(stderr, "%s%s", is_first ? "gpu-topo: note: there may be more on " : ",",
			json_text_at(entry, "gpu"));
		if (!goes_on)
			fprintf(stderr, ": %s\n", json_text_at(entry, "reason"));
	}
	vector_foreach (task, shown)
		hidden += task->is_hidden;
	if (hidden)
		fprintf(stderr,
			"gpu-topo: note: %zu of them cannot be seen from here; run this on the host, as their user or root\n",
			hidden);
}

static int print_tasks(const struct options *options, const struct tasks *tasks,
		       const struct vector *sleepers, const struct vector *shown)
{
	json_auto_t *processes = json_array();
	const struct task *task;
	int r;

	vector_foreach (task, shown)
		json_push(&processes, task_json(tasks, sleepers, task));
	if (options->json || !processes)
		return json_print(
			json_pack("{sO sO}", "processes", processes, "unseen", tasks->unseen));
	r = print_table(processes, options->job || options->pod ?
					   "No process of that job was found on a GPU." :
					   "No process was found on a GPU.");
	print_marks(shown);
	print_fixes(processes, "now", "\nTo fix that now:\n");
	print_fixes(processes, "next", "\nNext time, start it with:\n");
	print_unseen(tasks, shown);
	return r;
}

static bool is_in_pod(const struct task *task, const char *word)
{
	const struct pod *pod = &task->process.pod;
	char both[sizeof(*pod)];

	snprintf(both, sizeof(both), "%s/%s", pod->namespace, pod->name);
	return *word &&
	       (!strcmp(word, pod->name) || !strcmp(word, both) || !strcmp(word, pod->uid));
}

static int choose(const struct options *options, const struct tasks *tasks, struct vector *shown)
{
	struct task *task;
	int r = 0;

	vector_foreach (task, &tasks->all)
		if (r == 0 && (!options->job || task->process.job == (int64_t)options->job) &&
		    (!options->pod || is_in_pod(task, options->pod)) &&
		    (!options->pid || task->process.pid == (pid_t)options->pid ||
		     (!task->is_hidden &&
		      process_descends_from(task->process.pid, (pid_t)options->pid))))
			r = vector_push(shown, task);
	return r;
}

/* One that has released its context is on no GPU. */
static int add_sleepers(struct tasks *tasks, struct vector *sleepers)
{
	AUTO_CLOSEDIR DIR *processes = sysfs_folder(AT_FDCWD, "/proc");
	const struct sleeper *sleeper;
	int r = 0;

	for (pid_t pid; r == 0 && (pid = process_next(processes));)
		r = sleepers_add(sleepers, pid);
	vector_foreach (sleeper, sleepers)
		if (r == 0 && !tasks_find(tasks, sleeper->pid) &&
		    (sleeper->channel->bytes[STAY_NONE] ||
		     sleeper->channel->state >= SLEEP_ASLEEP) &&
		    tasks_add(tasks, sleeper->pid) == -ENOMEM)
			r = -ENOMEM;
	return r;
}

/* The marks come from all the node's processes, whichever are shown. */
int command_ps(const struct options *options)
{
	CLEANUP(job_clear) struct job_view job = { NULL };
	CLEANUP(tasks_clear) struct tasks tasks = { NULL };
	CLEANUP(sleepers_clear) struct vector sleepers = { 0 };
	struct vector shown = { 0 };
	struct cpuset reserved;
	int r = job_load(options, GPUTOPO_NO_RUNTIMES, &job);

	if (r < 0)
		return r;
	cpuset_parse_list(job.settings.reserved_cpus, &reserved);
	r = tasks_gather(job.topology, true, &tasks);
	if (r == 0)
		r = marks_assign(&tasks, &reserved);
	if (r == 0)
		r = add_sleepers(&tasks, &sleepers);
	if (r == 0)
		r = choose(options, &tasks, &shown);
	if (r == 0 && options->pid && !shown.count && !tasks_find(&tasks, (pid_t)options->pid) &&
	    (r = tasks_add(&tasks, (pid_t)options->pid)) == 0)
		r = choose(options, &tasks, &shown);
	if (r == 0)
		r = print_tasks(options, &tasks, &sleepers, &shown);
	free(shown.items);
	return r;
}
