/* SPDX-License-Identifier: MIT */
#include "lib/base/thread.h"

#include <signal.h>
#include <stdatomic.h>

#include "lib/base/error.h"
#include "lib/base/fork.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL };
	sigset_t blocked, before;
	int r;

	/* A blocked fault would kill the process behind the back of its crash handler. */
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);

	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	r = pthread_create(thread, NULL, run, data);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r)
		return error_set(-ENOMEM, "cannot start a thread: %s; check ulimit -u and pids.max",
				 strerror(r));
	pthread_setname_np(*thread, name);
	return 0;
}

#define EXIT_PATIENCE_MILLISECONDS 2000

static atomic_bool is_exiting;
static atomic_uint in_background;

IN_EACH_CHILD(forget_background)
{
	is_exiting = false;
	in_background = 0;
}

static void stop_background(void)
{
	is_exiting = true;
	for (int i = 0; in_background && i < EXIT_PATIENCE_MILLISECONDS; i++)
		usleep(1000);
}

/* The drivers have started by now, so this runs before their own handlers. */
static void watch_exit(void)
{
	atexit(stop_background);
}

bool background_enter(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_exit);
	in_background++;
	if (!is_exiting)
		return true;
	in_background--;
	return false;
}

void background_leave(void)
{
	in_background--;
}
