/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/disk.h"

#include "lib/base/error.h"
#include "lib/mover/file/file-io.h"

#define WORD_BITS 64

static bool find_part(const struct chunk *chunk, const struct box *box, struct box *part)
{
	if (!chunk->region->file || !boxes_overlap(box, &chunk->box))
		return false;
	*part = box_common(box, &chunk->box);
	return true;
}

/* Grows a box, which may be empty, by the part. Returns false if the two do not make one box. */
static bool merge(struct box *box, const struct box *part)
{
	const struct box around = box_size(box) ? box_around(box, part) : *part;
	const struct box common =
		boxes_overlap(box, part) ? box_common(box, part) : (struct box){ { 0 } };

	if (box_size(&around) + box_size(&common) != box_size(box) + box_size(part))
		return false;
	*box = around;
	return true;
}

static void set_bits(uint64_t *bits, size_t from, size_t count)
{
	for (size_t taken; count; from += taken, count -= taken) {
		taken = min_size(count, WORD_BITS - from % WORD_BITS);
		bits[from / WORD_BITS] |= UINT64_MAX >> (WORD_BITS - taken) << from % WORD_BITS;
	}
}

static void set_bits_of(struct chunk *chunk, const struct box *part)
{
	const struct area area = area_packed((struct place){ NULL }, &chunk->box);

	for (size_t z = part->from[2]; z < part->to[2]; z++)
		for (size_t y = part->from[1]; y < part->to[1]; y++)
			set_bits(chunk->dirty_bits,
				 area_at(&area, (size_t[]){ part->from[0], y, z }).offset,
				 box_width(part, 0));
}

int dirty_reserve(struct chunk *chunk, const struct box *boxes, size_t count)
{
	struct box merged = chunk->dirty_box, part;

	for (size_t i = 0; i < count && !chunk->dirty_bits; i++) {
		if (!find_part(chunk, &boxes[i], &part) || merge(&merged, &part))
			continue;
		chunk->dirty_bits = calloc(divide_up(chunk->size, WORD_BITS), sizeof(uint64_t));
		if (!chunk->dirty_bits)
			return error_no_memory();
		set_bits_of(chunk, &chunk->dirty_box);
	}
	return 0;
}

void dirty_add(struct chunk *chunk, const struct box *boxes, size_t count)
{
	struct box part;

	for (size_t i = 0; i < count; i++) {
		if (!find_part(chunk, &boxes[i], &part))
			continue;
		if (box_contains(&part, &chunk->box))
			dirty_clear(chunk);
		if (chunk->dirty_bits)
			set_bits_of(chunk, &part);
		else
			merge(&chunk->dirty_box, &part);
	}
}

void dirty_clear(struct chunk *chunk)
{
	free(steal(&chunk->dirty_bits));
	chunk->dirty_box = (struct box){ { 0 } };
}

/* Returns the first byte from that one on which is dirty, or clean; or else the chunk's size. */
static size_t find_byte(const struct chunk *chunk, size_t from, bool is_dirty)
{
	for (; from < chunk->size; from += WORD_BITS - from % WORD_BITS) {
		const uint64_t word = chunk->dirty_bits[from / WORD_BITS];
		const uint64_t wanted = (is_dirty ? word : ~word) >> from % WORD_BITS;

		if (wanted)
			return from + (size_t)__builtin_ctzll(wanted);
	}
	return chunk->size;
}

bool dirty_next(const struct chunk *chunk, size_t *cursor, struct box *box)
{
	const struct box *own = &chunk->box;
	const struct layout layout = { { box_width(own, 0), box_width(own, 1),
					 box_width(own, 2) } };
	size_t from;

	if (!chunk->dirty_bits) {
		*box = chunk->dirty_box;
		return (*cursor)++ == 0 && box_size(box);
	}
	from = find_byte(chunk, *cursor, true);
	if (from == chunk->size)
		return false;
	*box = layout_first_box(&layout,
				(struct range){ from, find_byte(chunk, from, false) - from });
	*cursor = from + box_size(box);
	for (size_t i = 0; i < AXES; i++) {
		box->from[i] += own->from[i];
		box->to[i] += own->from[i];
	}
	return true;
}

#define ELEMENT_ALIGNMENT 8

static struct area area_in_file(const struct stored *stored, struct file_access *access)
{
	const struct box whole = layout_whole(&stored->region->layout);

	return area_packed((struct place){ NULL, access, stored->offset, .is_file = true }, &whole);
}

struct area disk_area(const struct stored *stored, const struct box *box, char *pages)
{
	const struct area file = area_in_file(stored, NULL);
	const size_t lead = disk_aligns_chunks(stored->region) ?
				    area_at(&file, box->from).offset % FILE_ALIGNMENT :
				    0;

	/* A view of the area must be aligned as it would be in an array of its own. */
	return area_packed(
		(struct place){ NULL, pages + (stored->offset % ELEMENT_ALIGNMENT ? 0 : lead) },
		box);
}

static struct strided shape_in_file(const struct stored *stored, const struct box *box)
{
	const struct area file = area_in_file(stored, NULL);

	return area_shape(&file, &file, box);
}

size_t disk_count_rows(const struct stored *stored, const struct box *box)
{
	const struct strided shape = shape_in_file(stored, box);

	return shape.height * shape.depth;
}

static struct range range_in_file(const struct stored *stored, const struct box *box)
{
	const struct area file = area_in_file(stored, NULL);

	return (struct range){ area_at(&file, box->from).offset, area_reach(&file, box) };
}

static struct file_access access_to(const struct stored *stored)
{
	const struct gputopo_region *region = stored->region;

	return (struct file_access){ stored->file,
				     region->flags & GPUTOPO_STRICT ||
					     region->manager->environment->settings.strict,
				     true };
}

int disk_read(const struct stored *stored, const struct area *to, const struct box *box)
{
	CLEANUP(file_end_access) struct file_access access = access_to(stored);
	const struct area file = area_in_file(stored, &access);
	const struct range range = range_in_file(stored, box);
	int r = file_begin_reading(&access, range.offset + range.length);

	return r < 0 ? r : area_copy_by_cpu(stored->region->manager->environment, to, &file, box);
}

int disk_write(const struct stored *stored, const struct area *from, const struct box *box)
{
	struct file_access access = access_to(stored);
	const struct area file = area_in_file(stored, &access);
	const struct range range = range_in_file(stored, box);
	int r = file_begin_writing(&access, range.offset + range.length);

	if (r < 0)
		return r;
	stored->region->manager->disk_waits++;
	r = area_copy_by_cpu(stored->region->manager->environment, &file, from, box);
	stored->region->manager->disk_waits--;
	return r;
}

static int write_back(const struct stored *stored, const struct box *box, unsigned int failures)
{
	const struct range range = range_in_file(stored, box);
	int r;

	stored->region->manager->disk_waits++;
	r = file_write_back(stored->file, range.offset, range.length, failures);
	stored->region->manager->disk_waits--;
	return r;
}

int disk_write_through(const struct stored *stored, const struct area *from, const struct box *box)
{
	const unsigned int failures = stored->file->sync_failures;
	int r = disk_write(stored, from, box);

	return r < 0 ? r : write_back(stored, box, failures);
}

static int write_dirty(const struct chunk *chunk, const struct area *from, size_t *bytes)
{
	const struct stored stored = stored_own(chunk->region);
	const unsigned int failures = stored.file->sync_failures;
	MANAGER_UNLOCKED(chunk->region->manager);
	struct box box;
	int r = 0;

	for (size_t cursor = 0; r == 0 && dirty_next(chunk, &cursor, &box);) {
		r = disk_write(&stored, from, &box);
		*bytes += box_size(&box);
	}
	return r < 0 ? r : write_back(&stored, &chunk->box, failures);
}

int disk_write_dirty(const struct chunk *chunk, const struct area *from)
{
	size_t bytes = 0;
	int r = write_dirty(chunk, from, &bytes);

	chunk->region->stats.file_bytes_written += r == 0 ? bytes : 0;
	return r;
}
