/* SPDX-License-Identifier: MIT */
/*
 * Tasks that the context's workers run one after another. Whoever waits for a task runs it if no
 * worker is doing so, as when all are busy or the process is exiting.
 */
#pragma once

#include "lib/base/workers.h"

struct task_queue;
struct task;

/*
 * The workers are few, so a task never holds one to wait for other work. It returns one of these
 * instead, and is then called again: after a short pause, or once other tasks have had a turn.
 */
enum { TASK_NOT_READY = 0x10000, TASK_HAS_MORE };

/* Returns whether the running task is on a thread that waits for it anyway, so that it may wait. */
bool task_is_awaited(void);

/*
 * A task asks this in each call that may be held up by a disk or a device, whose number is not 0.
 * If the answer is no, it returns TASK_NOT_READY.
 */
bool task_may_block_on(uint64_t blocker);

int task_queue_new(struct workers *workers, struct task_queue **task_queue);

/* Finishes it first. Its tasks may outlive it. */
void task_queue_free(struct task_queue *task_queue);

/* task may be NULL, and is otherwise a reference. After a failure the function is never called. */
int task_queue_add(struct task_queue *task_queue, int (*function)(void *data), void *data,
		   struct task **task);

/* Makes a task queue with just that task. Freeing it waits for the task. A failure sets nothing. */
int task_start_alone(struct workers *workers, int (*function)(void *data), void *data,
		     struct task_queue **task_queue);

/* These three take NULL as an empty one. */
bool task_queue_is_empty(const struct task_queue *task_queue);

/* Waits for the tasks so far. */
void task_queue_finish(struct task_queue *task_queue);

/* These two are about the last failure, if neither it nor a later one has been returned yet. */
bool task_queue_has_failure(const struct task_queue *task_queue);
int task_queue_take_failure(struct task_queue *task_queue);

/* Returns the failure before the running task, unless the application had it when it added that. */
int task_queue_inherit_failure(struct task_queue *task_queue);

/* 1 if it has succeeded, 0 if it is not done, or its failure. */
int task_poll(struct task *task);

/* Fails with -EDEADLK inside any task, since the other may be waiting for that one. */
int task_wait(struct task *task);

/* The same for other work that a task may wait for. Calls nest. */
void task_forbid_waiting(bool forbids);

/* Whether it is done within that time. */
bool task_wait_briefly(struct task *task, double seconds);
void task_drop(struct task *task);

/* Asks the task to stop. It finds out from task_report(), or else runs to its end. */
void task_cancel(struct task *task);

/* Adds to the running task's progress. Fails with -ECANCELED if the task is to stop. */
int task_report(size_t progress);

/* Gives the sum of its reports, at most the total; and the total once it has succeeded. */
size_t task_progress(const struct task *task, size_t total);
