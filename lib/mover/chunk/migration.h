/* SPDX-License-Identifier: MIT */
/*
 * A migration moves a whole chunk through the engine. A copy from pinned memory is just queued.
 * Anything that may block makes the chunk busy, and is done by a thread that does not hold the
 * lock.
 */
#pragma once

#include "lib/mover/chunk/model.h"

enum migration_kind {
	/* The caller does these, and lets go of the lock meanwhile. */
	MIGRATE_PIN, /* alone; the first fetch does that too */
	MIGRATE_DEMAND,
	/* A thread of the scheduler's queue does these. */
	MIGRATE_PREFETCH,
	MIGRATE_SAVE
};

struct migration {
	enum migration_kind kind;
	struct replica *replica; /* that is filled, or saved */
	struct replica *peer; /* that a fetch is from, which may be the twin; NULL for the host */
	struct host_page *packed; /* that a packed replica is filled from */
	bool is_timed; /* if it turns out to be from pinned memory */
};

/* The chunk must not be busy, and both ends must be ready. */
int migration_start(const struct migration *migration);
