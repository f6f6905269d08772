/* SPDX-License-Identifier: MIT */
#include "lib/base/backlog.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/list.h"
#include "lib/base/thread.h"

struct backlog {
	atomic_uint references; /* its owner's, and its tasks' */
	const char *thread_name;
	struct log log;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct list tasks;
	_Atomic(uint64_t) added, completed;
	struct task *failed; /* the first whose failure may not have been returned */
	_Atomic(uint64_t) runner; /* the thread that is in one of its tasks; or 0 */
	bool has_thread, stopping;
	pthread_t thread;
};

struct task {
	atomic_uint references;
	struct backlog *backlog;
	uint64_t number; /* from 1 */
	int (*function)(void *data);
	void *data;
	struct list entry;
	atomic_bool was_returned;
	struct failure failure;
};

int backlog_new(const char *thread_name, const struct log *log, struct backlog **backlog)
{
	struct backlog *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->references = 1;
	made->thread_name = thread_name;
	made->log = *log;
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
	if (task->failure.code && !task->was_returned)
		log_warning(&task->backlog->log, "work that nobody waited for has failed: %s",
			    task->failure.message);
	backlog_drop(task->backlog);
	free(task);
}

/* Called and left with the lock held. */
static void run_next(struct backlog *backlog)
{
	struct task *task = container_of(backlog->tasks.next, struct task, entry);

	list_remove(&task->entry);
	backlog->runner = thread_serial();
	pthread_mutex_unlock(&backlog->lock);
	failure_keep(&task->failure, task->function(task->data));
	pthread_mutex_lock(&backlog->lock);
	backlog->runner = 0;
	backlog->completed++;
	pthread_cond_broadcast(&backlog->changed);
	if (task->failure.code && (!backlog->failed || backlog->failed->was_returned)) {
		task_drop(backlog->failed);
		backlog->failed = task;
	} else {
		task_drop(task);
	}
}

static void *work(void *data)
{
	struct backlog *backlog = data;
	LOCKED(&backlog->lock);

	while (!backlog->stopping) {
		if (backlog->runner || list_empty(&backlog->tasks) || !background_enter()) {
			pthread_cond_wait(&backlog->changed, &backlog->lock);
			continue;
		}
		run_next(backlog);
		background_leave();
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
		if (backlog->runner)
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

static struct task *take_failed(struct backlog *backlog)
{
	LOCKED(&backlog->lock);

	return steal(&backlog->failed);
}

int backlog_take_failure(struct backlog *backlog)
{
	struct task *task = backlog ? take_failed(backlog) : NULL;
	int r = task && !task->was_returned ? task_poll(task) : 0;

	task_drop(task);
	return r;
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
	task_drop(take_failed(backlog));
	backlog_drop(backlog);
}

int task_poll(struct task *task)
{
	if (task->backlog->completed < task->number)
		return 0;
	task->was_returned = true;
	return task->failure.code ? failure_raise(&task->failure) : 1;
}

int task_wait(struct task *task)
{
	int r = task_poll(task);

	if (r == 0 && task->backlog->runner == thread_serial())
		return error_set(-EDEADLK, "it is in use by work that follows this copy");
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
