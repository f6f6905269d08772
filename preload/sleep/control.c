/* SPDX-License-Identifier: MIT */
#include "preload/sleep/control.h"

#include <dirent.h>
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/fork.h"
#include "preload/capture.h"
#include "preload/sleep/checkpoint.h"
#include "preload/sleep/contexts.h"
#include "preload/sleep/functions.h"
#include "preload/sleep/gate.h"
#include "preload/sleep/links.h"
#include "preload/sleep/saving.h"
#include "preload/sleep/status.h"
#include "preload/sleep/turn.h"

/* All in seconds. */
#define POLL 0.001 /* for the end of the calls and the work */
#define RETRY 0.1 /* of a wake that lacks room */
#define GRACE 0.1 /* for calls that were under way */
#define LINGER 3 /* until libgputopo has freed the saved copy in small steps */
#define EXIT_PATIENCE 0.5 /* before a call that waits while the process ends wakes it */
#define LOAD_PATIENCE 10
#define FOR_EVER 1e6

enum thread_state { NOT_STARTED, RUNNING, BROKEN };

static _Atomic(enum thread_state) thread_state;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

/* The thread holds it while it moves memory, so that an exit can wait for that. */
static pthread_mutex_t moving_lock = PTHREAD_MUTEX_INITIALIZER;

/* The rest is the thread's own. */
static struct control {
	unsigned int request; /* the one that is being served */
	double woke_at, ending_since, idle_since;
	uint64_t activity;
	bool has_told; /* why it cannot sleep or wake by itself */

	/*
	 * It does what may last until the gate opens. The GPU may be waiting for a call that is
	 * held back, and a thread that waits in a constructor has the dynamic linker's lock.
	 */
	pthread_t helper;
	bool has_helper;
} control;

/* A child cannot use the CUDA that its parent has started, so it has nothing that could sleep. */
IN_EACH_CHILD(forget_thread)
{
	if (!driver->library)
		return;
	pthread_mutex_init(&start_lock, NULL);
	pthread_mutex_init(&moving_lock, NULL);
	if (thread_state == RUNNING)
		thread_state = BROKEN;
}

static void at_exit(void)
{
	gate_note_exit();
	pthread_mutex_lock(&moving_lock);
	pthread_mutex_unlock(&moving_lock);
}

static void tell(const char *what)
{
	if (!control.has_told)
		dprintf(STDERR_FILENO, "gpu-topo: process %d %s: %s\n", (int)getpid(), what,
			channel->reason);
	control.has_told = true;
}

static bool is_still_wanted(void)
{
	if (gate_process_is_ending())
		return refuse("it is ending");
	if (channel->request != control.request)
		return false;
	if (channel->is_by_itself)
		return !gate_has_waiters();
	return status_has_requester() || refuse("the command that asked for it has ended");
}

/* Such a device takes pages without any call of CUDA's, and would go on using them. */
static bool may_have_rdma(void)
{
	const bool has_peer_memory = access("/sys/module/nvidia_peermem", F_OK) == 0 ||
				     access("/sys/module/nv_peer_mem", F_OK) == 0;
	DIR *files = has_peer_memory ? opendir("/proc/self/fd") : NULL;
	bool found = false;

	for (const struct dirent *file; files && !found && (file = readdir(files));) {
		char path[64] = "";

		found = readlinkat(dirfd(files), file->d_name, path, sizeof(path) - 1) > 0 &&
			strstr(path, "/dev/infiniband/uverbs") == path;
	}
	if (files)
		closedir(files);
	return found;
}

static bool can_sleep(void)
{
	if (links_obstacle())
		return refuse("%s", links_obstacle());
	if (gate_unknown_call())
		return refuse("it has called a version of %s that this release does not know",
			      gate_unknown_call());
	return !may_have_rdma() ||
	       refuse("it has an InfiniBand device open, which nvidia-peermem may have given its memory");
}

static void start_saving(void)
{
	LOCKED(&moving_lock);
	CAPTURE_RELAXED();

	if (!gate_process_is_ending())
		saving_start(contexts_devices());
}

static void *drain(void *unused)
{
	CUresult result;

	is_inside = true;
	result = contexts_drain();
	if (result == CUDA_SUCCESS && gate_is_quiet())
		start_saving();
	return (void *)(uintptr_t)result;
}

static void *load_checkpoint(void *unused)
{
	is_inside = true;
	checkpoint_load();
	return NULL;
}

static bool await_helper(double deadline, CUresult *result)
{
	for (void *value = NULL; control.has_helper;) {
		const struct timespec moment = deadline_in(10 * POLL);

		control.has_helper = pthread_timedjoin_np(control.helper, &value, &moment) != 0;
		*result = (CUresult)(uintptr_t)value;
		if (control.has_helper && (!is_still_wanted() || seconds_now() > deadline))
			return false;
	}
	return true;
}

/* A helper that was left behind has not seen what came after it, so a new one follows it. */
static bool run_helper(void *(*work)(void *), double patience)
{
	const double deadline = seconds_now() + patience;
	CUresult result = CUDA_SUCCESS;

	if (!await_helper(deadline, &result))
		return false;
	control.has_helper = process_start_thread(&control.helper, "gputopo-drain", work);
	if (!control.has_helper)
		return refuse("it cannot start a thread");
	return await_helper(deadline, &result) &&
	       (result == CUDA_SUCCESS || refuse("its GPU has failed: %s", describe(result)));
}

static bool wait_until_quiet(void)
{
	while (!gate_is_quiet()) {
		refuse(capture_is_active() ? "it is capturing a graph" :
					     "one of its threads is waiting in the driver");
		if (!is_still_wanted())
			return false;
		channel_wait(&channel->bell, channel->bell, POLL);
	}
	refuse("its work on the GPU has not finished");
	return run_helper(drain, FOR_EVER);
}

/* The process stays asleep either way. */
static bool release_context(void)
{
	if (channel->state < SLEEP_ASLEEP)
		return refuse("it has woken meanwhile");
	if (!channel->gpu_count || channel->has_released_context)
		return true;
	refuse("one of its threads is waiting for CUDA while it loads a library");
	if (!run_helper(load_checkpoint, LOAD_PATIENCE))
		return false;
	LOCKED(&moving_lock);

	return is_still_wanted() && checkpoint_release();
}

static void go_on(void)
{
	channel->state = SLEEP_AWAKE;
	control.woke_at = control.idle_since = seconds_now();
	control.ending_since = 0;
	gate_open();
}

static bool hold(void)
{
	if (channel->state != SLEEP_AWAKE)
		return true;
	if (links_repair())
		usleep((useconds_t)(GRACE * 1e6));
	gate_close();
	if (wait_until_quiet() && can_sleep()) {
		channel->state = SLEEP_HELD;
		return true;
	}
	go_on();
	return false;
}

/* Whoever has asked for the context to be restored has the turn. */
static bool take_memory_back(void)
{
	static double waits_since;
	TURN(turn);

	channel->state = SLEEP_WAKING;
	if (channel->has_released_context)
		return checkpoint_restore() && saving_restore();
	if (waits_since == 0)
		waits_since = seconds_now();
	/* Any user can hold that lock, and a wake that runs out of memory loses nothing. */
	if (!turn_take(channel, &turn) && seconds_now() < waits_since + TURN_PATIENCE)
		return refuse(TURN_IS_TAKEN);
	waits_since = 0;
	return saving_restore();
}

static bool wake_locked(void)
{
	if (channel->state >= SLEEP_ASLEEP && !take_memory_back())
		return false;
	go_on();
	return true;
}

static bool wake(void)
{
	LOCKED(&moving_lock);

	return channel->state == SLEEP_AWAKE || wake_locked();
}

static bool save(void)
{
	if (!is_still_wanted() || !saving_prepare(contexts_devices()))
		return false;
	/*
	 * The handler that was registered last runs first, before libgputopo's and the program's.
	 */
	atexit(at_exit);
	if (!saving_save())
		return false;
	channel->state = SLEEP_ASLEEP;
	return true;
}

/* After a failure it is as it was before the hold, or else waking. */
static bool fall_asleep(void)
{
	if (channel->state >= SLEEP_ASLEEP) {
		channel->state = SLEEP_ASLEEP;
		return true;
	}
	if (!hold())
		return false;
	LOCKED(&moving_lock);

	if (!save() || !is_still_wanted()) {
		wake_locked();
		return false;
	}
	saving_unmap();
	channel->bytes[STAY_POOL] = contexts_trim_pools();
	return true;
}

static bool reach(enum goal goal)
{
	switch (goal) {
	case GOAL_WAKE:
		return !channel->has_released_context && wake();
	case GOAL_RESTORE:
		return wake();
	case GOAL_HOLD:
		return hold();
	case GOAL_SLEEP:
		return fall_asleep();
	default:
		return release_context();
	}
}

static void serve(void)
{
	const enum goal goal = control.request % GOALS;

	if (goal != GOAL_HOLD || channel->state < SLEEP_ASLEEP)
		channel->is_by_itself = false;
	*channel->reason = '\0';
	channel->has_failed = !reach(goal);
	channel->answered = control.request;
	channel_notify(&channel->answered);
}

static bool is_wanted_awake(void)
{
	/*
	 * Without its context, a call may also be waiting in the driver, past a way that has no
	 * gate.
	 */
	if (!gate_has_waiters() && !channel->has_released_context)
		return false;
	if (control.ending_since == 0 && gate_process_is_ending())
		control.ending_since = seconds_now();
	return channel->is_by_itself ||
	       (control.ending_since > 0 &&
		seconds_now() >
			control.ending_since + (gate_has_waiters() ? EXIT_PATIENCE : LINGER));
}

static void sleep_if_idle(void)
{
	const uint64_t activity = gate_activity();

	if (!activity || activity != control.activity || capture_is_active())
		control.idle_since = seconds_now();
	control.activity = activity;
	if (seconds_now() < control.idle_since + process.sleep_after)
		return;
	channel->is_by_itself = true;
	if (fall_asleep())
		control.has_told = false;
	else if (gate_activity() == activity && !control.has_helper && is_still_wanted())
		tell("is idle, but cannot sleep");
}

/* Does what is due, and returns the seconds until something else may be. */
static double take_turn(void)
{
	control.request = channel->request;
	if (control.request != channel->answered) {
		serve();
		return 0;
	}
	/* A process that is ending does not go on with a wake that none of its calls needs. */
	if (channel->state == SLEEP_WAKING && gate_process_is_ending() && !is_wanted_awake())
		return EXIT_PATIENCE;
	if (channel->state == SLEEP_ASLEEP && !is_wanted_awake())
		return gate_has_waiters() || channel->has_released_context ? EXIT_PATIENCE :
									     FOR_EVER;
	if (channel->state == SLEEP_HELD && is_still_wanted())
		return RETRY;
	if (channel->state != SLEEP_AWAKE) {
		if (wake()) {
			if (request_wakes(control.request))
				channel->has_failed = false;
			channel_notify(&channel->answered);
			return 0;
		}
		if (channel->is_by_itself || control.ending_since > 0)
			tell("waits to wake");
		/* Two that wake together, and both fail, do not try again together. */
		return RETRY * (1 + (double)(getpid() % 64) / 64);
	}
	if (control.woke_at > 0 && seconds_now() >= control.woke_at + LINGER) {
		LOCKED(&moving_lock);

		if (!gate_process_is_ending())
			saving_stop();
		control.woke_at = 0;
	}
	if (process.sleep_after <= 0)
		return control.woke_at > 0 ? LINGER : FOR_EVER;
	sleep_if_idle();
	return process.sleep_after < 8 * LINGER ? process.sleep_after / 8 : LINGER;
}

static void *run(void *unused)
{
	gate_prepare();
	for (is_inside = true;;) {
		const unsigned int bell = channel->bell;

		channel_wait(&channel->bell, bell, take_turn());
	}
	return NULL;
}

bool control_start(void)
{
	bool has_functions;
	pthread_t thread;

	if (thread_state != NOT_STARTED)
		return thread_state == RUNNING;
	INSIDE();

	has_functions = functions_find();
	LOCKED(&start_lock);

	if (thread_state != NOT_STARTED)
		return thread_state == RUNNING;
	if (has_functions && status_publish() && atexit(at_exit) == 0 &&
	    process_start_thread(&thread, "gputopo-sleep", run)) {
		pthread_detach(thread);
		thread_state = RUNNING;
		return true;
	}
	thread_state = BROKEN;
	dprintf(STDERR_FILENO, "gpu-topo: process %d cannot sleep: %s\n", (int)getpid(),
		has_functions ? "it may not open a file or start a thread" :
				"the driver lacks the virtual memory calls");
	return false;
}
