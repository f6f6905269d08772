/* SPDX-License-Identifier: MIT */
/* These functions move boxes between host memory and a file that holds the plain array. */
#pragma once

#include "lib/mover/chunk/model.h"
#include "lib/mover/file/file.h"

/*
 * A chunk's dirty bytes are those that its region has written, and its file lacks. Only those are
 * written back, since another region or process may have written the rest. They change only while
 * the chunk is not busy, so a write-back reads them without the lock.
 */

/* Makes sure that the chunk's parts of these boxes can be added. */
int dirty_reserve(struct chunk *chunk, const struct box *boxes, size_t count);
void dirty_add(struct chunk *chunk, const struct box *boxes, size_t count);
void dirty_clear(struct chunk *chunk);

/* Gives the dirty bytes a box at a time, and false at their end. The cursor starts as 0. */
bool dirty_next(const struct chunk *chunk, size_t *cursor, struct box *box);

/* This is a region's array in a file, which need not be the region's own. */
struct stored {
	const struct gputopo_region *region;
	struct gputopo_file *file;
	uint64_t offset;
};

static inline struct stored stored_own(const struct gputopo_region *region)
{
	return (struct stored){ region, region->file, region->file_offset };
}

/* Returns an area for the box in new pages, of which there are disk_area_size() bytes. */
struct area disk_area(const struct stored *stored, const struct box *box, char *pages);

/* Returns the size of the whole pages that any of the region's chunks fits in. */
static inline size_t disk_chunk_size(const struct gputopo_region *region)
{
	return round_up(min_size(region->chunk_size, region->size), page_size());
}

/*
 * A large chunk takes a page more, so that it can start where the disk reaches it directly. Beside
 * a small one, that page would be a large part of the host budget.
 */
static inline bool disk_aligns_chunks(const struct gputopo_region *region)
{
	return disk_chunk_size(region) >= 32 * page_size();
}

static inline size_t disk_area_size(const struct gputopo_region *region)
{
	return disk_chunk_size(region) + (disk_aligns_chunks(region) ? page_size() : 0);
}

/* Returns how many system calls the box takes. The lock is not held for this and the next three. */
size_t disk_count_rows(const struct stored *stored, const struct box *box);

int disk_read(const struct stored *stored, const struct area *to, const struct box *box);

/* Some of the box may stay in the page cache, where a failure to write it is not yet known. */
int disk_write(const struct stored *stored, const struct area *from, const struct box *box);

/* Writes the box, and waits until the disk has taken all of it. */
int disk_write_through(const struct stored *stored, const struct area *from, const struct box *box);

/*
 * Writes a busy chunk's dirty bytes through to its own file. The caller holds the lock, which this
 * lets go of meanwhile.
 */
int disk_write_dirty(const struct chunk *chunk, const struct area *from);
