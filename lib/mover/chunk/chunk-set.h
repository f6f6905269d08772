/* SPDX-License-Identifier: MIT */
/* Sets of a region's chunks, and how the predictor is told of them. The table must be made. */
#pragma once

#include "lib/mover/chunk/model.h"

struct chunks chunks_touched(const struct gputopo_region *region, const struct box *box);

/* Returns the chunks that the box covers all or nearly all of. */
struct chunks chunks_covered(const struct gputopo_region *region, const struct box *box);

static inline struct chunks chunks_all(const struct gputopo_region *region)
{
	return (struct chunks){ region->chunks,
				region->chunks ? region->chunks + region->chunk_count - 1 : NULL };
}

/* Returns the chunk that follows one at the end of a row of the set, other than the last row. */
struct chunk *chunks_next_row(struct chunks chunks, struct chunk *chunk);

static inline struct chunk *chunks_next(struct chunks chunks, struct chunk *chunk)
{
	if (chunk == chunks.last || !chunks.last)
		return NULL;
	return chunk->box.from[0] != chunks.last->box.from[0] ? chunk + 1 :
								chunks_next_row(chunks, chunk);
}

#define chunk_foreach(each, chunks) \
	for (struct chunk *each = (chunks).first; each; each = chunks_next(chunks, each))

/* Returns the box that the chunks cover together. The set must not be empty. */
static inline struct box chunks_box(struct chunks chunks)
{
	return box_around(&chunks.first->box, &chunks.last->box);
}

bool chunks_have(struct chunks chunks, const struct chunk *chunk);
size_t chunks_size(struct chunks chunks);

/*
 * Describes a request to the predictor, and returns false if there is nothing to tell. A line of
 * bytes is predicted in bytes. Tiles are predicted by their indices, and only if they move whole.
 */
bool access_from_request(struct gputopo_region *region, struct gputopo_device *device,
			 const struct request *request, struct chunks whole, struct access *access);

/* Returns the chunks of a predicted access that lie inside its region, which may be gone. */
struct chunks access_chunks(const struct access *access);

/* Returns whether the access has no use for what one of its chunks holds. */
bool access_overwrites(const struct access *access, const struct chunk *chunk);

static inline bool request_overwrites(const struct request *request, const struct chunk *chunk)
{
	return !(request->flags & GPUTOPO_READ) && box_contains(&request->core, &chunk->box);
}

static inline bool request_writes(const struct request *request, const struct chunk *chunk)
{
	return request->flags & GPUTOPO_WRITE && boxes_overlap(&request->core, &chunk->box);
}
