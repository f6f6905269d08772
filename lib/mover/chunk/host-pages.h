/* SPDX-License-Identifier: MIT */
/*
 * Gives host memory to chunks that may be without: those of files, within the host budget, and
 * those of packed regions. The caller holds the lock. The steps are the accesses until a prefetch
 * is needed, and 0 for a demand. A prefetch that cannot be had gives -ENOSPC, and never a failure
 * of the disk.
 */
#pragma once

#include "lib/mover/chunk/cache.h"
#include "lib/mover/chunk/model.h"

extern const struct cache_ops host_page_ops;

/* Settles the host budget, the first time. */
void host_pages_start(struct gputopo_group *group);

/* Gives the chunk a host page with any contents. A chunk that is always in memory needs none. */
int host_page_make(struct chunk *chunk, size_t steps, struct gputopo_event **blocking_event);

/* Gives the chunk a host page that holds its current bytes. The host's copy must not be stale. */
int host_page_load(struct chunk *chunk, size_t steps, struct gputopo_event **blocking_event);

/* Starts to pack the chunk, after reading it from its file if it has one. */
int host_page_pack(struct chunk *chunk, size_t steps, bool is_requested,
		   struct gputopo_event **blocking_event);

/* Notes a use of the chunk's host page, if it has one. */
void host_page_touch(struct chunk *chunk);

/* Notes a use of the chunk's packed form, which must exist. */
void host_page_touch_packed(struct chunk *chunk);

/* Starts to write the host page to its file, if it is dirty. No view may be writing the chunk. */
int host_page_write_back(struct chunk *chunk, bool is_prefetch,
			 struct gputopo_event **blocking_event);

/* Evicts until that much more fits the budget. */
int host_pages_make_room(struct gputopo_group *group, size_t bytes,
			 struct gputopo_event **blocking_event);

/* Takes away any host page of a chunk that is at rest. Retired views keep its memory. */
void host_page_discard(struct chunk *chunk);
void host_page_end_retired_view(struct chunk *chunk);

/* Starts to read from their files the chunks that the predictor expects. */
void read_ahead(struct region_manager *manager, const struct predictor *predictor);

/* Starts to read the next few wanted chunks of a set, while the given one is waited for. */
void read_ahead_in(struct chunks chunks, struct chunk *chunk,
		   bool (*is_wanted)(struct chunk *chunk, const void *data), const void *data);
