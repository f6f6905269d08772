/* SPDX-License-Identifier: MIT */
/*
 * The blocks of an arena that one queue has freed, and whose work may still be using them. That
 * queue may take them again at once, with no event. Others get them after a fence. Its functions
 * want the arena's lock, and none waits.
 */
#pragma once

#include "lib/mover/device/queue.h"
#include "lib/mover/memory/heap.h"

struct stash {
	_Atomic(struct gputopo_queue *) owner; /* or NULL, until another queue needs one */
	struct arena *arena;
	/* Each fence ends an epoch. Those up to the one that has passed are over on the device. */
	uint64_t epoch, fenced, passed, swept;
	bool has_frees; /* in this epoch */
	struct gputopo_event *fence;
	struct stash *next;
	struct heap heap;
};

/* Puts a fence after all its frees, if need be. It cannot while the queue is being captured. */
void stash_raise_fence(struct stash *stash);

/* Moves the blocks that are past their fence to the shared heap, and fences the rest. */
void stash_sweep(struct stash *stash, struct heap *shared);

/* Its queue has finished, and goes. */
void stash_disown(struct stash *stash, struct heap *shared);
