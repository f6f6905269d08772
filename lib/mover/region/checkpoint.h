/* SPDX-License-Identifier: MIT */
/*
 * What the regions know of a context's checkpoints, which lib/checkpoint writes: enough for a flush
 * or an exit to wait for them, and to report a failure that nobody has been told of.
 */
#pragma once

#include "lib/mover/chunk/model.h"

struct checkpoint_entry {
	void (*free)(
		struct checkpoint_entry *entry); /* with the context; it tells the kinds apart */
	char *path; /* for messages */
	atomic_bool is_running; /* it changes under the lock */
	atomic_bool is_reported;
	bool is_awaited; /* by checkpoints_report() */
	struct failure failure; /* which is final once it has stopped running */
	_Atomic(struct gputopo_device *) holds_memory_of; /* or NULL */
	struct list entry; /* in the region manager */
};

#define checkpoint_entry_of(link) container_of(link, struct checkpoint_entry, entry)

/* Finishes and frees the checkpoints that the application has left. The lock must not be held. */
void checkpoints_free_all(struct region_manager *manager);

/*
 * Waits for the running checkpoints, or with a reason logs them as lost. Then it logs each that has
 * failed with nobody told, and returns the first such failure. The caller holds the lock.
 */
int checkpoints_report(struct region_manager *manager, const char *reason);

/* Waits until no snapshot holds the device's memory, and says whether any did. The lock is held. */
bool checkpoints_give_way(struct region_manager *manager, const struct gputopo_device *device);
