/* SPDX-License-Identifier: MIT */
/* Living in somebody else's process: its signals and its exit. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a named thread that takes none of the application's signals. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data);

/*
 * A thread of the library's may call a driver only between these two. The first is false once the
 * process is exiting, which waits for those that are in between.
 */
bool background_enter(void);
void background_leave(void);
