/* SPDX-License-Identifier: MIT */
/*
 * The page through which gpu-topo talks to a process that may sleep. It is a memfd of that process,
 * which the command opens in /proc/PID/fd, so the kernel lets in only the owner and root.
 *
 * A command posts a request and rings the bell. A later request replaces an earlier one. The
 * command that asks for a hold or a sleep keeps a lock on the file, so the process can tell if it
 * has died.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <time.h>

#include "lib/base/futex.h"

#define CHANNEL_NAME "gputopo-sleep"
#define CHANNEL_VERSION 1
#define CHANNEL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* A hold stops the calls and lets the GPU finish. Ranks that wait for each other all hold first. */
enum goal { GOAL_WAKE, GOAL_HOLD, GOAL_SLEEP, GOAL_RELEASE_CONTEXT, GOALS };

enum sleep_state { SLEEP_AWAKE, SLEEP_HELD, SLEEP_ASLEEP, SLEEP_WAKING, SLEEP_STATES };

/* Why memory stays on the GPU. */
enum stay {
	STAY_NONE,
	STAY_EXPORTED,
	STAY_RDMA,
	STAY_MANAGED,
	STAY_POOL,
	STAY_UNMAPPABLE,
	STAY_MAPPING,
	STAYS
};

struct channel {
	uint32_t version;
	int32_t pid; /* in the process's own namespace */
	atomic_uint bell; /* the process sleeps on it */
	atomic_uint request; /* a serial number times GOALS, plus the goal */
	atomic_uint answered; /* the last request that is finished; commands sleep on it */
	atomic_uint has_failed; /* at that request */
	atomic_uint state;
	atomic_uint has_context; /* as of its last sleep */
	atomic_uint has_released_context;
	_Atomic(uint64_t) bytes[STAYS]; /* on the GPUs while it is awake */
	_Atomic(uint64_t) bytes_asleep, host_bytes, file_bytes;
	char reason[512]; /* why the request failed, or what it waits for */
};

/* The futex calls for a word that several processes share. It may return early. */
static inline void channel_wait(atomic_uint *word, unsigned int seen, double seconds)
{
	const struct timespec limit = { (time_t)seconds,
					(long)((seconds - (double)(time_t)seconds) * 1e9) };

	syscall(SYS_futex, word, FUTEX_WAIT, seen, &limit);
}

static inline void channel_notify(atomic_uint *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static inline void channel_ring(struct channel *channel)
{
	channel->bell++;
	channel_notify(&channel->bell);
}
