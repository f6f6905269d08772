/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/chunk/model.h"

/* Fails with -EBUSY while a view is held for writing. The caller of all these holds the lock. */
int region_check_no_writers(struct gputopo_region *region);

/* Waits, without the lock, until a view or a copy may write the region. */
void region_admit_writer(struct gputopo_region *region);

enum flush_mode {
	FLUSH_UNLESS_HELD, /* as gputopo_region_flush() */
	FLUSH_ALL, /* whatever is held, and past any failure */
	FLUSH_READY /* the same, but -EAGAIN if it left out chunks that were still in use */
};

int region_flush(struct gputopo_region *region, enum flush_mode mode);
