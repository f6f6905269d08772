/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/stash.h"

static void pass_all(struct stash *stash)
{
	event_drop(&stash->fence);
	stash->passed = stash->epoch++;
	stash->has_frees = false;
}

void stash_raise_fence(struct stash *stash)
{
	struct gputopo_event *fence;

	if (!stash->has_frees)
		return;
	if (queue_is_idle(stash->owner) > 0) {
		pass_all(stash);
	} else if (queue_check(stash->owner) == 0 && queue_record(stash->owner, &fence) == 0) {
		event_drop(&stash->fence);
		stash->fence = fence;
		stash->fenced = stash->epoch++;
		stash->has_frees = false;
	}
}

static void check_fence(struct stash *stash)
{
	if (stash->fence && event_poll(stash->fence) > 0) {
		event_drop(&stash->fence);
		stash->passed = stash->fenced;
	}
}

/* A fence that is pending stays, or that of a queue which is always busy would never be reached. */
void stash_sweep(struct stash *stash, struct heap *shared)
{
	check_fence(stash);
	if (!stash->fence)
		stash_raise_fence(stash);
	if (stash->swept != stash->passed)
		heap_move(&stash->heap, shared, stash->passed);
	stash->swept = stash->passed;
}

void stash_disown(struct stash *stash, struct heap *shared)
{
	pass_all(stash);
	stash_sweep(stash, shared);
	stash->owner = NULL;
}
