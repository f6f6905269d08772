/* SPDX-License-Identifier: MIT */
/*
 * The blocks of an arena that one queue has freed, and whose work may still be using them. That
 * queue may take them again at once, with no event. Others get them after a fence.
 */
#pragma once

#include "lib/base/spin-lock.h"
#include "lib/mover/device/queue.h"
#include "lib/mover/memory/heap.h"

/* A pool has an arena for each thread that uses it, up to this many. */
#define ARENAS_MAX 16

/* The free lists of one arena. */
struct free_lists {
	struct spin_lock *lock;
	struct heap *shared; /* what any queue may take */
	size_t number; /* the arena's, in its pool */
	size_t bytes_since_sweep;
	_Atomic(struct free_list *) first; /* the list only grows */
};

struct free_list {
	_Atomic(struct gputopo_queue *) owner; /* or NULL, until another queue needs one */
	struct free_lists *set;
	/* Each fence ends an epoch. Those up to the one that has passed are over on the device. */
	uint64_t epoch, fenced, passed, swept;
	bool has_frees; /* in this epoch */
	struct gputopo_event *fence;
	struct free_list *next;
	struct heap heap;
};

#define free_list_foreach(each, free_lists) \
	for (struct free_list *each = (free_lists)->first; each; each = each->next)

/* No queue may be left. */
void free_lists_clear(struct free_lists *free_lists);

/* These three need the lock. A thread's default stream has no list, as no other could fence it. */
int free_list_of(struct free_lists *free_lists, struct gputopo_queue *queue,
		 struct free_list **free_list);

/* Gives the epoch of a block of that size that the owner frees now. */
static inline uint64_t free_list_note_free(struct free_list *free_list, size_t size)
{
	free_list->has_frees = true;
	free_list->set->bytes_since_sweep += size;
	return free_list->epoch;
}

/* Moves the blocks that are past their fence to the shared heap, and fences the rest. */
void free_lists_sweep(struct free_lists *free_lists, const struct free_list *but);

/* Waits for the fences of all that has been freed, but on a queue that is being captured. */
int free_lists_wait(struct free_lists *free_lists);

/* Waits at most that long for the other queues' fences. Returns whether there were any. */
bool free_lists_wait_briefly(struct free_lists *free_lists, const struct gputopo_queue *but,
			     double seconds);
