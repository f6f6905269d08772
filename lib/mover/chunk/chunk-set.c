/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/chunk-set.h"

static struct chunk *chunk_at(const struct gputopo_region *region, size_t x, size_t y, size_t z)
{
	const struct layout *layout = &region->layout;

	if (!region->is_tiled)
		return region->chunks + (x >> __builtin_ctzl(region->chunk_size));
	return region->chunks + x / layout->tile[0] +
	       (y / layout->tile[1] + z / layout->tile[2] * layout->tiles[1]) * layout->tiles[0];
}

struct chunks chunks_touched(const struct gputopo_region *region, const struct box *box)
{
	return (struct chunks){ chunk_at(region, box->from[0], box->from[1], box->from[2]),
				chunk_at(region, box->to[0] - 1, box->to[1] - 1, box->to[2] - 1) };
}

struct chunks chunks_covered(const struct gputopo_region *region, const struct box *box)
{
	struct box covered;

	return layout_covered(&region->layout, box, &covered) ? chunks_touched(region, &covered) :
								(struct chunks){ NULL };
}

struct chunk *chunks_next_row(struct chunks chunks, struct chunk *chunk)
{
	const size_t *first = chunks.first->box.from, *own = chunk->box.from;

	if (own[1] != chunks.last->box.from[1])
		return chunk_at(chunk->region, first[0], chunk->box.to[1], own[2]);
	return chunk_at(chunk->region, first[0], first[1], chunk->box.to[2]);
}

bool chunks_have(struct chunks chunks, const struct chunk *chunk)
{
	struct box box;

	if (!chunks.first)
		return false;
	box = chunks_box(chunks);
	return box_contains(&box, &chunk->box);
}

size_t chunks_size(struct chunks chunks)
{
	struct box box;

	if (!chunks.first)
		return 0;
	box = chunks_box(chunks);
	return box_size(&box);
}

bool access_from_request(struct gputopo_region *region, struct gputopo_device *device,
			 const struct request *request, struct chunks whole, struct access *access)
{
	struct box box;

	if (!whole.first)
		return false;
	*access = (struct access){ region, device, .unit = region->chunk_size,
				   .flags = request->flags & (GPUTOPO_READ | GPUTOPO_WRITE) };
	if (!region->is_tiled) {
		access->offset = max_size(request->box.from[0], whole.first->box.from[0]);
		access->length =
			min_size(request->box.to[0], whole.last->box.to[0]) - access->offset;
		return true;
	}
	box = chunks_box(whole);
	access->offset = chunk_index(whole.first);
	access->length = (size_t)(whole.last - whole.first) + 1;
	access->unit = 1;
	access->flags |= box_contains(&request->core, &box) ? 0 : GPUTOPO_READ;
	return true;
}

/* Returns as many tiles along each axis as the access had, or those up to the array's edge. */
static struct chunks tiles_of(const struct gputopo_region *region, const struct access *access)
{
	const size_t *tiles = region->layout.tiles;
	struct chunk *first = region->chunks + access->offset, *last = first;

	for (size_t i = 0, step = 1; i < AXES; step *= tiles[i++])
		last += step * min_size((access->length - 1) / step % tiles[i],
					tiles[i] - 1 - access->offset / step % tiles[i]);
	return (struct chunks){ first, last };
}

struct chunks access_chunks(const struct access *access)
{
	const struct gputopo_region *region = access->region;
	size_t length;

	if (!region || access->offset >= (region->is_tiled ? region->chunk_count : region->size))
		return (struct chunks){ NULL };
	if (region->is_tiled)
		return tiles_of(region, access);
	length = min_size(access->length, region->size - access->offset);
	return (struct chunks){ chunk_at(region, access->offset, 0, 0),
				chunk_at(region, access->offset + length - 1, 0, 0) };
}

bool access_overwrites(const struct access *access, const struct chunk *chunk)
{
	return !(access->flags & GPUTOPO_READ) &&
	       (chunk->region->is_tiled || (access->offset <= chunk->box.from[0] &&
					    chunk->box.to[0] - access->offset <= access->length));
}
