/* SPDX-License-Identifier: MIT */
/*
 * Checkpoints of all the ranks together. Each rank saves its own planes to their place in the whole
 * field, so the job can go on with any number of ranks.
 */
#pragma once

#include <stdbool.h>

#include "field.h"

struct restart {
	const char *folder;
	struct gputopo *context;
	struct gputopo_checkpoint *running; /* or NULL */
	int step; /* of that one */
};

/* All the ranks make each of these calls together. */

/* Fills the field from the newest whole checkpoint, and returns its step; 0 if there is none. */
int restart_load(struct restart *restart, struct gputopo *context, struct field *field);

/* Starts a checkpoint, which is written while the steps go on. */
void restart_save(struct restart *restart, const struct field *field, int step);

/* Commits the running checkpoint, if every rank has finished its share. */
void restart_commit(struct restart *restart, const struct field *field, bool waits);
