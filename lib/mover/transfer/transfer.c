/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/transfer.h"

#include "lib/mover/file/file-io.h"

/* A cut inside a segment keeps its two ends aligned alike, which the kernel copies much faster. */
#define CUT_ALIGNMENT 256

static struct segment segment_at(const struct transfer *transfer, size_t index)
{
	const struct strided *shape = transfer->shape;
	size_t y, z;

	if (!shape)
		return transfer->segments[index];
	y = index % shape->height;
	z = index / shape->height;
	return (struct segment){
		place_after(transfer->segments->to, z * shape->to.plane + y * shape->to.row),
		place_after(transfer->segments->from, z * shape->from.plane + y * shape->from.row),
		shape->width
	};
}

size_t segments_size(const struct segment *segments, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += segments[i].size;
	return size;
}

size_t transfer_size(const struct transfer *transfer)
{
	return transfer->shape ? transfer->count * transfer->shape->width :
				 segments_size(transfer->segments, transfer->count);
}

static struct cursor start_of(const struct transfer *transfer, size_t segment)
{
	while (!transfer->shape && segment < transfer->count && !transfer->segments[segment].size)
		segment++;
	return (struct cursor){ segment };
}

struct cursor transfer_start(const struct transfer *transfer)
{
	return start_of(transfer, 0);
}

struct segment transfer_next(const struct transfer *transfer, struct cursor *cursor, size_t most)
{
	const struct segment segment = segment_at(transfer, cursor->segment);
	const struct segment part = segment_part(&segment, cursor->offset, most);

	cursor->offset += part.size;
	if (cursor->offset == segment.size)
		*cursor = start_of(transfer, cursor->segment + 1);
	return part;
}

size_t table_size(size_t block_size, size_t parts)
{
	return (parts + block_size / TABLE_ENTRY_MAX) * sizeof(struct piece);
}

static bool continues(const struct place *first, size_t size, const struct place *next)
{
	return !first->is_file ||
	       (next->memory == first->memory && next->offset == first->offset + size);
}

/* Rows that are not staged are cut by their bytes alone, at multiples of the size in their file. */
static size_t cut_rows(const struct transfer *transfer, struct cursor *cursor, size_t size)
{
	const struct segment *first = transfer->segments;
	const struct place *file = first->from.is_file ? &first->from : &first->to;
	const size_t width = transfer->shape->width, at = cursor->segment * width + cursor->offset;
	const size_t lead = file->is_file ? file->offset % size : 0;
	const size_t end = min_size(round_up(lead + at + 1, size) - lead, transfer_size(transfer));

	*cursor = (struct cursor){ end / width, end % width };
	return end - at;
}

void transfer_cut(const struct transfer *transfer, struct cursor *cursor, size_t block_size,
		  struct transfer_piece *piece)
{
	struct cursor ahead = *cursor;
	const struct segment first = transfer_next(transfer, &ahead, 0);
	const struct place *file = first.from.is_file ? &first.from : &first.to;
	const size_t unit = file->is_file ? FILE_ALIGNMENT : CUT_ALIGNMENT;

	piece->start = *cursor;
	if (!transfer->device) {
		piece->size = cut_rows(transfer, cursor, block_size);
		return;
	}
	piece->lead = file->is_file ? file->offset % unit : 0;
	piece->size = transfer_next(transfer, cursor, block_size - piece->lead).size;
	for (piece->parts = 1; cursor->segment < transfer->count && !transfer->staged_route &&
			       piece->parts < PIECES_MAX / 2;
	     piece->parts++) {
		const size_t table = table_size(block_size, piece->parts + 1);
		const size_t end = (block_size - min_size(block_size, table)) / unit * unit;
		struct segment next;

		if (piece->lead + piece->size >= end)
			return;
		ahead = *cursor;
		next = transfer_next(transfer, &ahead, end - piece->lead - piece->size);
		if (!continues(&first.to, piece->size, &next.to) ||
		    !continues(&first.from, piece->size, &next.from))
			return;
		*cursor = ahead;
		piece->size += next.size;
	}
}
