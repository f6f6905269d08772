/* SPDX-License-Identifier: MIT */
#include "lib/base/backlog.h"

#include <limits.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/list.h"
#include "lib/base/thread.h"

struct backlog {
	atomic_uint references; /* its owner's, and its tasks' */
	const char *thread_name;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct list tasks;
	_Atomic(uint64_t) added, completed;
	_Atomic(uint64_t) failed, returned; /* the last task that did, and whose failure was */
	uint64_t cause, cause_ends; /* the last to fail by itself, and the first that it spares */
	struct failure failure; /* the cause's */
	bool is_running, has_thread, stopping;
	pthread_t thread;
};

struct task {
	atomic_uint references;
	struct backlog *backlog;
	uint64_t number; /* from 1 */
	int (*function)(void *data);
	void *data;
	struct list entry;
	struct failure failure;
};

static _Thread_local unsigned int reasons_not_to_wait;

void task_forbid_waiting(bool forbids)
{
	reasons_not_to_wait += forbids ? 1 : UINT_MAX;
}

int backlog_new(const char *thread_name, struct backlog **backlog)
{
	struct backlog *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->references = 1;
	made->thread_name = thread_name;
	pthread_mutex_init(&made->lock, NULL);
	pthread_cond_init(&made->changed, NULL);
	list_init(&made->tasks);
	*backlog = made;
	return 0;
}

static void backlog_drop(struct backlog *backlog)
{
	if (atomic_fetch_sub(&backlog->references, 1) == 1)
		free(backlog);
}

void task_drop(struct task *task)
{
	if (!task || atomic_fetch_sub(&task->references, 1) > 1)
		return;
	backlog_drop(task->backlog);
	free(task);
}

/* Called and left with the lock held. */
static void run_next(struct backlog *backlog)
{
	struct task *task = container_of(list_pop(&backlog->tasks), struct task, entry);

	backlog->is_running = true;
	pthread_mutex_unlock(&backlog->lock);
	task_forbid_waiting(true);
	failure_keep(&task->failure, task->function(task->data));
	task_forbid_waiting(false);
	pthread_mutex_lock(&backlog->lock);
	backlog->is_running = false;
	if (task->failure.code)
		backlog->failed = task->number;
	if (task->failure.code && task->number >= backlog->cause_ends) {
		backlog->cause = task->number;
		backlog->cause_ends = UINT64_MAX;
		backlog->failure = task->failure;
	}
	backlog->completed++;
	pthread_cond_broadcast(&backlog->changed);
	task_drop(task);
	background_leave();
}

static void *work(void *data)
{
	struct backlog *backlog = data;
	LOCKED(&backlog->lock);

	while (!backlog->stopping) {
		if (backlog->is_running || list_empty(&backlog->tasks) || background_has_stopped())
			pthread_cond_wait(&backlog->changed, &backlog->lock);
		else
			run_next(backlog);
	}
	return NULL;
}

int backlog_add(struct backlog *backlog, int (*function)(void *data), void *data,
		struct task **task)
{
	struct task *made = malloc(sizeof(*made));
	LOCKED(&backlog->lock);
	int r = made ? 0 : error_no_memory();

	if (r == 0 && !backlog->has_thread)
		r = thread_start(&backlog->thread, backlog->thread_name, work, backlog);
	if (r != 0) {
		free(made);
		return r;
	}
	backlog->has_thread = true;
	backlog->references++;
	background_enter_for_application();
	*made = (struct task){ task ? 2 : 1, backlog, ++backlog->added, function, data };
	list_append(&backlog->tasks, &made->entry);
	pthread_cond_broadcast(&backlog->changed);
	if (task)
		*task = made;
	return 0;
}

static void complete(struct backlog *backlog, uint64_t number)
{
	LOCKED(&backlog->lock);

	while (backlog->completed < number) {
		if (backlog->is_running)
			pthread_cond_wait(&backlog->changed, &backlog->lock);
		else
			run_next(backlog);
	}
}

bool backlog_is_empty(const struct backlog *backlog)
{
	return !backlog || backlog->completed == backlog->added;
}

void backlog_finish(struct backlog *backlog)
{
	if (!backlog_is_empty(backlog))
		complete(backlog, backlog->added);
}

/* With the lock held. */
static void note_returned(struct backlog *backlog, uint64_t number)
{
	if (number > backlog->returned)
		backlog->returned = number;
	if (number >= backlog->cause && backlog->cause_ends == UINT64_MAX)
		backlog->cause_ends = backlog->added + 1;
}

bool backlog_has_failure(const struct backlog *backlog)
{
	return backlog && backlog->failed > backlog->returned;
}

int backlog_take_failure(struct backlog *backlog)
{
	if (backlog_has_failure(backlog)) {
		LOCKED(&backlog->lock);

		note_returned(backlog, backlog->failed);
		return failure_raise(&backlog->failure);
	}
	return 0;
}

int backlog_inherit_failure(struct backlog *backlog)
{
	LOCKED(&backlog->lock);

	return backlog->completed + 1 < backlog->cause_ends ? failure_raise(&backlog->failure) : 0;
}

void backlog_free(struct backlog *backlog)
{
	if (!backlog)
		return;
	backlog_finish(backlog);
	pthread_mutex_lock(&backlog->lock);
	backlog->stopping = true;
	pthread_cond_broadcast(&backlog->changed);
	pthread_mutex_unlock(&backlog->lock);
	if (backlog->has_thread)
		pthread_join(backlog->thread, NULL);
	backlog_drop(backlog);
}

int task_poll(struct task *task)
{
	if (task->backlog->completed < task->number)
		return 0;
	if (task->failure.code) {
		LOCKED(&task->backlog->lock);

		note_returned(task->backlog, task->number);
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
	complete(task->backlog, task->number);
	r = task_poll(task);
	return r < 0 ? r : 0;
}

bool task_wait_briefly(struct task *task, double seconds)
{
	struct backlog *backlog = task->backlog;
	const struct timespec deadline = deadline_in(seconds);
	LOCKED(&backlog->lock);

	while (backlog->completed < task->number)
		if (pthread_cond_timedwait(&backlog->changed, &backlog->lock, &deadline) != 0)
			return false;
	return true;
}
