/* SPDX-License-Identifier: MIT */
/*
 * The blocks of an arena that one queue has freed, and whose work may still be using them. That
 * queue may take them again at once, with no event. Others get them after a fence.
 */
#pragma once

#include "lib/base/spin-lock.h"
#include "lib/mover/device/queue.h"
#include "lib/mover/memory/heap.h"

/* A pool has one for each thread that uses it, up to this many. */
#define ARENAS_MAX 16

/* Those of one arena. */
struct stashes {
	struct spin_lock *lock;
	struct heap *shared; /* what any queue may take */
	size_t number; /* the arena's, in its pool */
	size_t bytes_since_sweep;
	_Atomic(struct stash *) first; /* the list only grows */
};

struct stash {
	_Atomic(struct gputopo_queue *) owner; /* or NULL, until another queue needs one */
	struct stashes *set;
	/* Each fence ends an epoch. Those up to the one that has passed are over on the device. */
	uint64_t epoch, fenced, passed, swept;
	bool has_frees; /* in this epoch */
	struct gputopo_event *fence;
	struct stash *next;
	struct heap heap;
};

#define stash_foreach(each, stashes) \
	for (struct stash *each = (stashes)->first; each; each = each->next)

/* No queue may be left. */
void stashes_clear(struct stashes *stashes);

/* These three want the lock. NULL for a thread's default stream, which no other could fence. */
int stash_of(struct stashes *stashes, struct gputopo_queue *queue, struct stash **stash);

/* Gives the epoch of a block of that size that the owner frees now. */
static inline uint64_t stash_note_free(struct stash *stash, size_t size)
{
	stash->has_frees = true;
	stash->set->bytes_since_sweep += size;
	return stash->epoch;
}

/* Moves the blocks that are past their fence to the shared heap, and fences the rest. */
void stashes_sweep(struct stashes *stashes, const struct stash *but);

/* Waits for the fences of all that has been freed, but on a queue that is being captured. */
int stashes_wait(struct stashes *stashes);

/* The same for other queues than that, and for that long in all. Whether there were any. */
bool stashes_wait_briefly(struct stashes *stashes, const struct gputopo_queue *but, double seconds);
