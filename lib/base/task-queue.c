/* SPDX-License-Identifier: MIT */
#include "lib/base/task-queue.h"

#include <limits.h>

#include "lib/base/clock.h"
#include "lib/base/thread.h"

/* A task that is not ready is asked again after this share of the time that it has waited. */
#define PAUSE_SHARE 32
#define PAUSE_SECONDS_LEAST 10e-6
#define PAUSE_SECONDS_MOST 1e-3

struct task_queue {
	atomic_uint references; /* its owner's, its tasks', and one while the workers have it */
	struct workers *workers;
	struct call call;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct list tasks;
	_Atomic(uint64_t) added, completed;
	_Atomic(uint64_t) failed, returned; /* the last task that did, and whose failure was */
	uint64_t cause, cause_ends; /* the last to fail by itself, and the first that it spares */
	struct failure failure; /* the cause's */
	bool is_running;
	bool is_called; /* the workers have its call */
};

struct task {
	atomic_uint references;
	struct task_queue *task_queue;
	uint64_t number; /* from 1 */
	int (*function)(void *data);
	void *data;
	struct list entry;
	struct failure failure;
	atomic_bool is_cancelled;
	atomic_size_t progress;
	bool is_awaited; /* by the thread that is running it */
	double not_ready_since; /* or 0 */
};

static _Thread_local unsigned int reasons_not_to_wait;
static _Thread_local struct task *running;

void task_forbid_waiting(bool forbids)
{
	reasons_not_to_wait += forbids ? 1 : UINT_MAX;
}

bool task_is_awaited(void)
{
	return running->is_awaited;
}

bool task_may_block_on(uint64_t blocker)
{
	return running->is_awaited || call_may_block_on(blocker);
}

static void task_queue_drop(struct task_queue *task_queue)
{
	if (atomic_fetch_sub(&task_queue->references, 1) == 1)
		free(task_queue);
}

void task_drop(struct task *task)
{
	if (!task || atomic_fetch_sub(&task->references, 1) > 1)
		return;
	task_queue_drop(task->task_queue);
	free(task);
}

/* The functions from here to serve() are called with the lock held. */
static void conclude(struct task *task)
{
	struct task_queue *task_queue = task->task_queue;

	if (task->failure.code)
		task_queue->failed = task->number;
	if (task->failure.code && task->number >= task_queue->cause_ends) {
		task_queue->cause = task->number;
		task_queue->cause_ends = UINT64_MAX;
		task_queue->failure = task->failure;
	}
	list_remove(&task->entry);
	task_queue->completed++;
	task_drop(task);
	background_leave();
}

static double choose_pause(struct task *task)
{
	const double now = seconds_now();
	double pause;

	if (task->not_ready_since == 0)
		task->not_ready_since = now;
	pause = PAUSE_SECONDS_LEAST + (now - task->not_ready_since) / PAUSE_SHARE;
	return pause < PAUSE_SECONDS_MOST ? pause : PAUSE_SECONDS_MOST;
}

/* Calls the first task without the lock. Returns the seconds to pause before the next call. */
static double run_first(struct task_queue *task_queue, bool is_awaited)
{
	struct task *task = container_of(task_queue->tasks.next, struct task, entry);
	struct task *outer = running;
	int r;

	task_queue->is_running = true;
	task->is_awaited = is_awaited;
	pthread_mutex_unlock(&task_queue->lock);
	task_forbid_waiting(true);
	running = task;
	r = task->function(task->data);
	failure_keep(&task->failure, r);
	running = outer;
	task_forbid_waiting(false);
	pthread_mutex_lock(&task_queue->lock);
	task_queue->is_running = false;
	pthread_cond_broadcast(&task_queue->changed);
	if (r == TASK_NOT_READY)
		return choose_pause(task);
	task->not_ready_since = 0;
	if (r != TASK_HAS_MORE)
		conclude(task);
	return 0;
}

static bool needs_thread(const struct task_queue *task_queue)
{
	return !task_queue->is_running && !list_empty(&task_queue->tasks) &&
	       !background_has_stopped();
}

static int call_thread(struct task_queue *task_queue)
{
	const int r =
		task_queue->is_called ? 0 : workers_call(task_queue->workers, &task_queue->call);

	if (r == 0 && !task_queue->is_called) {
		task_queue->is_called = true;
		task_queue->references++;
	}
	return r;
}

/* A worker runs one task, so that task queues take turns. */
static double serve(struct call *call)
{
	struct task_queue *task_queue = container_of(call, struct task_queue, call);
	double pause;
	bool goes_on;

	pthread_mutex_lock(&task_queue->lock);
	pause = needs_thread(task_queue) ? run_first(task_queue, false) : 0;
	goes_on = task_queue->is_called = needs_thread(task_queue);
	pthread_mutex_unlock(&task_queue->lock);
	if (goes_on)
		return pause;
	task_queue_drop(task_queue);
	return CALL_DONE;
}

int task_queue_new(struct workers *workers, struct task_queue **task_queue)
{
	struct task_queue *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->references = 1;
	made->workers = workers;
	made->call.function = serve;
	pthread_mutex_init(&made->lock, NULL);
	pthread_cond_init(&made->changed, NULL);
	list_init(&made->tasks);
	*task_queue = made;
	return 0;
}

int task_queue_add(struct task_queue *task_queue, int (*function)(void *data), void *data,
		   struct task **task)
{
	struct task *made = malloc(sizeof(*made));
	LOCKED(&task_queue->lock);
	const int r = made ? call_thread(task_queue) : error_no_memory();

	if (r != 0) {
		free(made);
		return r;
	}
	task_queue->references++;
	background_enter_for_application();
	*made = (struct task){ task ? 2 : 1, task_queue, ++task_queue->added, function, data };
	list_append(&task_queue->tasks, &made->entry);
	if (task)
		*task = made;
	return 0;
}

static void pause_unlocked(struct task_queue *task_queue, double seconds)
{
	pthread_mutex_unlock(&task_queue->lock);
	usleep((useconds_t)(seconds * 1e6));
	pthread_mutex_lock(&task_queue->lock);
}

int task_start_alone(struct workers *workers, int (*function)(void *data), void *data,
		     struct task_queue **task_queue)
{
	struct task_queue *made = NULL;
	int r = task_queue_new(workers, &made);

	if (r == 0 && (r = task_queue_add(made, function, data, NULL)) == 0)
		*task_queue = made;
	else
		task_queue_free(made);
	return r;
}

static void complete(struct task_queue *task_queue, uint64_t number)
{
	LOCKED(&task_queue->lock);

	while (task_queue->completed < number) {
		double pause;

		if (task_queue->is_running)
			pthread_cond_wait(&task_queue->changed, &task_queue->lock);
		else if ((pause = run_first(task_queue, true)) > 0)
			pause_unlocked(task_queue, pause);
	}
	/* A thread that came meanwhile has left again, since this one was running a task. */
	if (needs_thread(task_queue))
		call_thread(task_queue);
}

bool task_queue_is_empty(const struct task_queue *task_queue)
{
	return !task_queue || task_queue->completed == task_queue->added;
}

void task_queue_finish(struct task_queue *task_queue)
{
	if (!task_queue_is_empty(task_queue))
		complete(task_queue, task_queue->added);
}

/* With the lock held. */
static void note_returned(struct task_queue *task_queue, uint64_t number)
{
	if (number > task_queue->returned)
		task_queue->returned = number;
	if (number >= task_queue->cause && task_queue->cause_ends == UINT64_MAX)
		task_queue->cause_ends = task_queue->added + 1;
}

bool task_queue_has_failure(const struct task_queue *task_queue)
{
	return task_queue && task_queue->failed > task_queue->returned;
}

int task_queue_take_failure(struct task_queue *task_queue)
{
	if (task_queue_has_failure(task_queue)) {
		LOCKED(&task_queue->lock);

		note_returned(task_queue, task_queue->failed);
		return failure_raise(&task_queue->failure);
	}
	return 0;
}

int task_queue_inherit_failure(struct task_queue *task_queue)
{
	LOCKED(&task_queue->lock);

	return task_queue->completed + 1 < task_queue->cause_ends ?
		       failure_raise(&task_queue->failure) :
		       0;
}

void task_queue_free(struct task_queue *task_queue)
{
	if (!task_queue)
		return;
	task_queue_finish(task_queue);
	task_queue_drop(task_queue);
}

int task_poll(struct task *task)
{
	if (task->task_queue->completed < task->number)
		return 0;
	if (task->failure.code) {
		LOCKED(&task->task_queue->lock);

		note_returned(task->task_queue, task->number);
		return failure_raise(&task->failure);
	}
	return 1;
}

int task_wait(struct task *task)
{
	int r = task_poll(task);

	if (r == 0 && reasons_not_to_wait)
		return error_set(-EDEADLK,
				 "it is in use by work that may be waiting for this copy");
	complete(task->task_queue, task->number);
	r = task_poll(task);
	return r < 0 ? r : 0;
}

bool task_wait_briefly(struct task *task, double seconds)
{
	struct task_queue *task_queue = task->task_queue;
	const struct timespec deadline = deadline_in(seconds);
	LOCKED(&task_queue->lock);

	while (task_queue->completed < task->number)
		if (pthread_cond_timedwait(&task_queue->changed, &task_queue->lock, &deadline) != 0)
			return false;
	return true;
}

void task_cancel(struct task *task)
{
	task->is_cancelled = true;
}

int task_report(size_t progress)
{
	if (!running)
		return 0;
	if (progress)
		running->progress += progress;
	return running->is_cancelled ? error_set(-ECANCELED, "the copy was cancelled") : 0;
}

size_t task_progress(const struct task *task, size_t total)
{
	if (task->task_queue->completed >= task->number && !task->failure.code)
		return total;
	return min_size(task->progress, total);
}
