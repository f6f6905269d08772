/* SPDX-License-Identifier: MIT */
/* Sleeping until a word changes, where a condition variable's lock would cost too much. */
#pragma once

#include <linux/futex.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Returns at once unless the word is as seen, and may return early. */
static inline void futex_wait(atomic_uint *word, unsigned int seen)
{
	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL);
}

/* The same, but only until that time of seconds_now(), which may be INFINITY. */
static inline void futex_wait_until(atomic_uint *word, unsigned int seen, double time)
{
	const time_t seconds = time < INFINITY ? (time_t)time : 0;

	if (time < INFINITY)
		syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen,
			&(struct timespec){ seconds, (long)((time - (double)seconds) * 1e9) }, NULL,
			FUTEX_BITSET_MATCH_ANY);
	else
		futex_wait(word, seen);
}

static inline void futex_wake(atomic_uint *word, size_t threads)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, (int)threads);
}

/* For each turn of a loop that spins. */
static inline void cpu_relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}
