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
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "lib/base/futex.h"

#define CHANNEL_NAME "gputopo-sleep"
#define CHANNEL_VERSION 1
#define CHANNEL_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

#define CHANNEL_GPUS 64

/* Formats of reasons that both ends give. */
#define LACKS_ROOM "it needs %zu MiB on its CUDA device %d, which has %zu MiB free"
#define CANNOT_RELEASE \
	"its context cannot be released safely, since %s; leave out --release-context"

enum goal {
	GOAL_WAKE, /* which a process without its context does not */
	GOAL_RESTORE, /* the same, when the command has seen room for the context */
	GOAL_HOLD, /* stop the calls and finish the work; ranks that wait for each other all do
		      first */
	GOAL_SLEEP,
	GOAL_RELEASE_CONTEXT, /* of a process that is asleep */
	GOALS
};

static inline bool request_wakes(unsigned int request)
{
	return request % GOALS <= GOAL_RESTORE;
}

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

/* A GPU on which the process had a context when it fell asleep. */
struct channel_gpu {
	int32_t device; /* its CUDA index there */
	uint32_t address; /* PCI domain, bus and device, from bits 16, 8 and 0 */
	uint64_t bytes_asleep;
	uint64_t context_bytes, room_before; /* the command's notes of a release */
};

struct channel {
	uint32_t version;
	int32_t pid; /* in the process's own namespace */
	atomic_uint bell; /* the process sleeps on it */
	atomic_uint request; /* a serial number times GOALS, plus the goal */
	atomic_uint answered; /* the last request that is finished; commands sleep on it */
	atomic_uint has_failed; /* at that request */
	atomic_uint state;
	atomic_uint has_released_context;
	atomic_uint is_by_itself; /* nobody has asked for this sleep, so the next call ends it */
	_Atomic(uint64_t) bytes[STAYS]; /* on the GPUs while it is awake */
	_Atomic(uint64_t) bytes_asleep, host_bytes, file_bytes;
	char reason[512]; /* why the request failed, or what it waits for */
	atomic_uint gpu_count;
	struct channel_gpu gpus[CHANNEL_GPUS];
};

static inline size_t channel_count_gpus(const struct channel *page)
{
	const unsigned int count = page->gpu_count;

	return count < CHANNEL_GPUS ? count : CHANNEL_GPUS;
}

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
