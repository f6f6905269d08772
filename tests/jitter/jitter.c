/* SPDX-License-Identifier: MIT */
/*
 * A preloaded library that makes threads pause at random around their mutexes. Orders of threads
 * that a busy machine gives once in a thousand runs then come up in one of ten.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/clock.h"

/* A thread may pause for this long and for a share of its life, so that tests still end in time. */
#define FREE_SECONDS 0.02
#define SHARE_OF_LIFE 0.25
/* One pause in so many is as long as the loss of a CPU, and outlasts the tests' own stalls. */
#define STALL_ODDS 64
#define STALL_NANOSECONDS 150000000L

/* Another model would allocate at a thread's first lock, and an allocator may lock too. */
static _Thread_local struct {
	double born, paused;
	unsigned int state, odds;
} self __attribute__((tls_model("initial-exec")));

static unsigned int random_below(unsigned int limit)
{
	return (unsigned int)rand_r(&self.state) % limit;
}

static void pause_now_and_then(void)
{
	const int saved = errno;
	struct timespec pause = { 0 };
	double begun;

	if (!self.odds) {
		self.born = seconds_now();
		self.state = (unsigned int)(long long)(self.born * 1e9);
	}
	/* Each thread has its own changing odds, so that some are slow while others race. */
	if (!self.odds || random_below(16 * self.odds) == 0)
		self.odds = 2U << random_below(9);
	if (random_below(self.odds))
		return;
	begun = seconds_now();
	if (self.paused > FREE_SECONDS + (begun - self.born) * SHARE_OF_LIFE)
		return;
	pause.tv_nsec = random_below(STALL_ODDS) ? 20000L << random_below(8) : STALL_NANOSECONDS;
	/* The C library's own sleep would let the thread be cancelled here. */
	syscall(SYS_nanosleep, &pause, NULL);
	self.paused += seconds_now() - begun;
	errno = saved;
}

typedef int mutex_function(pthread_mutex_t *mutex);

static int call_next(_Atomic(mutex_function *) *next, const char *name, pthread_mutex_t *mutex)
{
	if (!*next)
		*next = (mutex_function *)dlsym(RTLD_NEXT, name);
	return (*next)(mutex);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	static _Atomic(mutex_function *) next;

	pause_now_and_then();
	return call_next(&next, __func__, mutex);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	static _Atomic(mutex_function *) next;
	const int r = call_next(&next, __func__, mutex);

	pause_now_and_then();
	return r;
}
