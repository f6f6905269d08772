/* SPDX-License-Identifier: MIT */
#pragma once

#include <time.h>

static inline double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* For pthread_cond_timedwait(). */
static inline struct timespec deadline_in(double seconds)
{
	struct timespec now;
	long long nanoseconds;

	clock_gettime(CLOCK_REALTIME, &now);
	nanoseconds = now.tv_nsec + (long long)(seconds * 1e9);
	return (struct timespec){ now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000 };
}
