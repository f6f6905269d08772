/* SPDX-License-Identifier: MIT */
/* gpu-topo sleep and wake. The processes do the work, and these commands ask and wait. */
#include <math.h>
#include <signal.h>
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "preload/sleep/turn.h"
#include "sysfs-probe/sysfs.h"
#include "tools/job.h"
#include "tools/live/gpus.h"
#include "tools/live/process.h"
#include "tools/live/room.h"

/* All in seconds. */
#define SLEEP_TIMEOUT 60
#define FIRST_PATIENCE 0.5
#define POLL 0.05
#define SILENCE 2 /* before a command says what it waits for */

#define NEEDS_FLAG "was started with gpu-topo run --allow-sleep and has started CUDA"

static bool is_in_job(pid_t pid, size_t job)
{
	CLEANUP(process_clear) struct process process;

	return process_read(pid, &process) && process.job == (int64_t)job;
}

static int explain_none(pid_t pid)
{
	if (kill(pid, 0) < 0)
		return errno == EPERM ?
			       error_set(
				       -EPERM,
				       "process %d is another user's; run this as that user or as root",
				       (int)pid) :
			       error_set(-ESRCH, "there is no process %d", (int)pid);
	return error_set(-ESRCH, "neither process %d nor any that it started " NEEDS_FLAG,
			 (int)pid);
}

/* They come in the order of their pids, in which every command takes their locks. */
static int choose(const struct options *options, struct vector *sleepers)
{
	AUTO_CLOSEDIR DIR *processes = sysfs_folder(AT_FDCWD, "/proc");
	size_t root = 0;
	int r = 0;

	if (!options->job == !options->argument_count)
		return error_set(USAGE_ERROR, "%s takes either a PID or --job", options->command);
	if (!options->job &&
	    (!text_parse_count(options->arguments[0], &root) || !root || root > INT_MAX))
		return error_set(USAGE_ERROR, "a PID is a number from 1, not \"%.64s\"",
				 options->arguments[0]);
	for (pid_t pid; r == 0 && (pid = process_next(processes));)
		if (root ? process_descends_from(pid, (pid_t)root) : is_in_job(pid, options->job))
			r = sleepers_add(sleepers, pid);
	if (r < 0 || sleepers->count)
		return r;
	return root ? explain_none((pid_t)root) :
		      error_set(
			      -ESRCH,
			      "no process of job %zu that this user may reach on this node " NEEDS_FLAG,
			      options->job);
}

static void post(struct sleeper *sleeper, enum goal goal)
{
	unsigned int last = sleeper->channel->request;

	do
		sleeper->request = last - last % GOALS + GOALS + goal;
	while (!atomic_compare_exchange_weak(&sleeper->channel->request, &last, sleeper->request));
	channel_ring(sleeper->channel);
}

static void post_all(const struct vector *sleepers, enum goal goal)
{
	struct sleeper *sleeper;

	vector_foreach (sleeper, sleepers)
		post(sleeper, goal);
}

/* Returns -ETIMEDOUT with no answer by the deadline. A wake that has to wait has not answered. */
static int await(struct sleeper *sleeper, double deadline)
{
	struct channel *channel = sleeper->channel;
	const bool wakes = request_wakes(sleeper->request);
	const char *verb = wakes ? "wake" : "sleep";

	for (;;) {
		const unsigned int answered = channel->answered, request = channel->request;
		const double left = deadline - seconds_now();

		if (wakes && request_wakes(request))
			sleeper->request = request;
		if (answered == sleeper->request && !channel->has_failed)
			return 0;
		if (request != sleeper->request)
			return error_set(
				-ECANCELED,
				"process %d did not %s: another command has asked for the opposite",
				(int)sleeper->pid, verb);
		if (answered == request && !wakes)
			return error_set(-EBUSY, "process %d cannot sleep: %s", (int)sleeper->pid,
					 sleeper_reason(sleeper).text);
		if (!sleeper_is_there(sleeper))
			return error_set(-ESRCH, "process %d has ended", (int)sleeper->pid);
		if (left <= 0)
			return error_set(
				-ETIMEDOUT, "process %d cannot %s yet: %s", (int)sleeper->pid, verb,
				*channel->reason ? sleeper_reason(sleeper).text :
						   "it has not answered, and may be stopped");
		channel_wait(&channel->answered, answered, fmin(left, POLL));
	}
}

static int await_all(const struct vector *sleepers, double deadline)
{
	struct sleeper *sleeper;
	int r = 0;

	vector_foreach (sleeper, sleepers)
		r = r < 0 ? r : await(sleeper, deadline);
	return r;
}

/* Waits until the process has served its latest request, whatever came of it. */
static void await_answer(const struct sleeper *sleeper, double deadline)
{
	struct channel *channel = sleeper->channel;

	for (unsigned int answered; (answered = channel->answered) != channel->request &&
				    seconds_now() < deadline && sleeper_is_there(sleeper);)
		channel_wait(&channel->answered, answered, POLL);
}

/* Whether it has been asked to wake, and cannot by itself. */
static bool needs_restore(const struct sleeper *sleeper)
{
	const struct channel *channel = sleeper->channel;

	return channel->answered == channel->request && request_wakes(channel->request) &&
	       channel->has_released_context && channel->state == SLEEP_ASLEEP;
}

/* Returns false, and says why, if that is not safe now. */
static bool restore(struct sleeper *sleeper, struct sleeper_reason *why)
{
	TURN(turn);

	*why = (struct sleeper_reason){ TURN_IS_TAKEN };
	if (!turn_take(sleeper->channel, &turn) || !room_is_there(sleeper, why))
		return false;
	post(sleeper, GOAL_RESTORE);
	await_answer(sleeper, INFINITY);
	return true;
}

/* Lets those go on that no earlier command had put to sleep. It keeps the error. */
static void let_go(const struct vector *sleepers)
{
	const double deadline = seconds_now() + SILENCE;
	struct sleeper_reason why;
	struct sleeper *sleeper;

	vector_foreach (sleeper, sleepers)
		if (!sleeper->was_asleep || sleeper->channel->state < SLEEP_ASLEEP)
			post(sleeper, GOAL_WAKE);
	vector_foreach (sleeper, sleepers) {
		await_answer(sleeper, deadline);
		while (needs_restore(sleeper) && !restore(sleeper, &why) &&
		       seconds_now() < deadline)
			usleep((useconds_t)(POLL * 1e6));
		if (needs_restore(sleeper))
			fprintf(stderr,
				"gpu-topo: process %d stays asleep, since %s; wake it later\n",
				(int)sleeper->pid, why.text);
	}
}

static void tell_wait(bool *has_told)
{
	if (!*has_told)
		fprintf(stderr, "gpu-topo: %s; waiting\n", error_message());
	*has_told = true;
}

/*
 * A GPU may be waiting for a call that the hold keeps back, in this process or another rank. So all
 * go on for a moment, and are held again for longer.
 */
static int hold_all(const struct vector *sleepers, double start, double timeout)
{
	double patience = FIRST_PATIENCE;
	bool has_told = false;

	for (;;) {
		int r;

		post_all(sleepers, GOAL_HOLD);
		r = await_all(sleepers,
			      seconds_now() +
				      fmax(FIRST_PATIENCE,
					   fmin(patience, start + timeout - seconds_now())));
		if (r != -ETIMEDOUT || seconds_now() >= start + timeout)
			return r;
		if (seconds_now() > start + SILENCE)
			tell_wait(&has_told);
		let_go(sleepers);
		usleep((useconds_t)(POLL * 1e6));
		patience *= 1.25;
	}
}

static int take_locks(const struct vector *sleepers, double deadline)
{
	struct sleeper *sleeper;

	vector_foreach (sleeper, sleepers) {
		while (fcntl(sleeper->file, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) <
		       0) {
			if (seconds_now() > deadline)
				return error_set(
					-EBUSY,
					"another command is still putting process %d to sleep",
					(int)sleeper->pid);
			usleep((useconds_t)(POLL * 1e6));
		}
		sleeper->was_asleep =
			sleeper->channel->state == SLEEP_ASLEEP && !sleeper->channel->is_by_itself;
	}
	return 0;
}

/* What the drivers say that the process has on all GPUs, or UNKNOWN. */
static int64_t memory_of(const struct gputopo_topology *topology, pid_t pid)
{
	const struct gputopo_accel *accel;
	const struct client *client;
	struct vector clients = { 0 };
	int64_t bytes = UNKNOWN;

	if (!topology)
		return UNKNOWN;
	vector_foreach (accel, &topology->accels)
		if (accel->pci)
			gpu_add_clients(accel, &clients);
	vector_foreach (client, &clients)
		if (client->pid == pid && client->memory >= 0 && client_is_visible(client))
			bytes = (bytes < 0 ? 0 : bytes) + client->memory;
	vector_clear(&clients, free);
	return bytes;
}

static size_t bytes_at(const json_t *object, const char *key)
{
	return (size_t)json_integer_value(json_object_get(object, key));
}

static void print_sleep(const json_t *process, bool has_context)
{
	const json_t *sleep = json_object_get(process, "sleep"), *stay;
	size_t left = bytes_at(process, "gpu_bytes");

	printf("Process %zu is asleep. It has freed %s", bytes_at(process, "pid"),
	       SIZE_TEXT(bytes_at(sleep, "bytes")));
	printf(", which it keeps in %s of host memory", SIZE_TEXT(bytes_at(sleep, "host_bytes")));
	if (bytes_at(sleep, "file_bytes"))
		printf(" and a file of %s", SIZE_TEXT(bytes_at(sleep, "file_bytes")));
	puts(".");
	for (size_t i = 0; (stay = json_array_get(json_object_get(sleep, "stays"), i)); i++) {
		printf("  %s stays, since %s.\n", SIZE_TEXT(bytes_at(stay, "bytes")),
		       json_text_at(stay, "reason"));
		left -= strcmp(json_text_at(stay, "kind"), "managed") ?
				min_size(left, bytes_at(stay, "bytes")) :
				0;
	}
	if (json_is_true(json_object_get(sleep, "context_released")))
		puts("  It has released its context too, and has nothing on the GPU.");
	else if (has_context)
		printf("  %s stays for its context, code and arrays, which --release-context frees.\n",
		       left ? SIZE_TEXT(left) : "More");
}

static int print_result(const struct options *options, const struct vector *sleepers,
			const struct gputopo_topology *topology, bool is_asleep)
{
	json_auto_t *processes = json_array();
	const struct sleeper *sleeper;

	vector_foreach (sleeper, sleepers)
		json_push(&processes,
			  json_pack("{si so so}", "pid", (int)sleeper->pid, "gpu_bytes",
				    json_count_or_null(memory_of(topology, sleeper->pid)), "sleep",
				    sleeper_json(sleeper)));
	if (options->json || !processes)
		return json_print(json_pack("{sO}", "processes", processes));
	vector_foreach (sleeper, sleepers)
		if (is_asleep)
			print_sleep(json_array_get(processes, sleeper_index),
				    sleeper->channel->gpu_count);
		else
			printf("Process %d is awake.\n", (int)sleeper->pid);
	return 0;
}

static int release_all(const struct vector *sleepers)
{
	struct sleeper *sleeper;
	int r = 0;

	vector_foreach (sleeper, sleepers)
		r = r < 0 ? r : room_note_before_release(sleeper);
	if (r < 0)
		return r;
	post_all(sleepers, GOAL_RELEASE_CONTEXT);
	vector_foreach (sleeper, sleepers) {
		await_answer(sleeper, INFINITY);
		room_note_after_release(sleeper);
	}
	return await_all(sleepers, INFINITY);
}

int command_sleep(const struct options *options)
{
	CLEANUP(sleepers_clear) struct vector sleepers = { 0 };
	CLEANUP(job_clear) struct job_view job = { NULL };
	const double start = seconds_now();
	const double timeout = options->timeout ? (double)options->timeout : SLEEP_TIMEOUT;
	int r = choose(options, &sleepers);

	if (r == 0)
		r = take_locks(&sleepers, start + timeout);
	if (r < 0)
		return r;
	r = hold_all(&sleepers, start, timeout);
	if (r == 0) {
		post_all(&sleepers, GOAL_SLEEP);
		/* The drivers that will say what is left start while the processes save. */
		if (job_load(options, GPUTOPO_NO_RUNTIMES, &job) == 0)
			memory_of(job.topology, 0);
		r = await_all(&sleepers, INFINITY);
	}
	if (r == 0 && options->release_context)
		r = release_all(&sleepers);
	if (r == 0)
		return print_result(options, &sleepers, job.topology, true);
	let_go(&sleepers);
	return r;
}

static int await_wake(struct sleeper *sleeper, double deadline)
{
	const struct channel *channel = sleeper->channel;
	const double start = seconds_now();
	struct sleeper_reason why;
	bool has_told = false;

	for (;;) {
		int r = await(sleeper, fmin(seconds_now() + POLL, deadline));
		bool has_failed;

		if (r != -ETIMEDOUT)
			return r;
		if (needs_restore(sleeper)) {
			if (restore(sleeper, &why))
				continue;
			r = error_set(r, "process %d cannot wake yet: %s", (int)sleeper->pid,
				      why.text);
		}
		if (seconds_now() >= deadline)
			return r;
		has_failed = channel->answered == sleeper->request && channel->has_failed;
		/* A turn and an answer come soon, unless a process has been stopped. */
		if (seconds_now() > start + SILENCE ?
			    has_failed || channel->state == SLEEP_ASLEEP :
			    has_failed && !strstr(error_message(), TURN_IS_TAKEN))
			tell_wait(&has_told);
	}
}

int command_wake(const struct options *options)
{
	CLEANUP(sleepers_clear) struct vector sleepers = { 0 };
	const double deadline =
		options->timeout ? seconds_now() + (double)options->timeout : INFINITY;
	struct sleeper *sleeper;
	int r = choose(options, &sleepers);

	if (r == 0)
		post_all(&sleepers, GOAL_WAKE);
	vector_foreach (sleeper, &sleepers)
		r = r < 0 ? r : await_wake(sleeper, deadline);
	return r < 0 ? r : print_result(options, &sleepers, NULL, false);
}
