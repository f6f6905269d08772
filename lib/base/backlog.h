/* SPDX-License-Identifier: MIT */
/*
 * Tasks that may block, run one after another by a thread of the backlog's own. Whoever waits for
 * one runs them itself if that thread has not begun, as when the process is exiting.
 */
#pragma once

#include <stdbool.h>

struct backlog;
struct task;

/* Its thread starts with the first task. */
int backlog_new(const char *thread_name, struct backlog **backlog);

/* Finishes it first. Its tasks may outlive it. */
void backlog_free(struct backlog *backlog);

/* task may be NULL, and is otherwise a reference. After a failure the function is never called. */
int backlog_add(struct backlog *backlog, int (*function)(void *data), void *data,
		struct task **task);

/* These three take NULL as an empty one. */
bool backlog_is_empty(const struct backlog *backlog);

/* Waits for the tasks so far. */
void backlog_finish(struct backlog *backlog);

/* These two are about the last failure, if neither it nor a later one has been returned yet. */
bool backlog_has_failure(const struct backlog *backlog);
int backlog_take_failure(struct backlog *backlog);

/* For the task that is running: the failure before it, unless that was returned before it was
 * added. */
int backlog_inherit_failure(struct backlog *backlog);

/* 1 if it has succeeded, 0 if it is not done, or its failure. */
int task_poll(struct task *task);

/* Fails with -EDEADLK inside any task, since the other may be waiting for that one. */
int task_wait(struct task *task);

/* The same for other work that a task may wait for. Calls nest. */
void task_forbid_waiting(bool forbids);

/* Whether it is done within that time. */
bool task_wait_briefly(struct task *task, double seconds);
void task_drop(struct task *task);
