/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/stages.h"

#include "lib/base/pages.h"
#include "lib/base/trace.h"
#include "lib/mover/file/gather.h"

/* A smaller range is not worth asking whether its pages exist. */
#define POPULATE_FROM (128 * KIB)
/* This is further than all the pieces that are being moved at one time. */
#define POPULATE_AHEAD (32 * MIB)
/* With more segments in that stretch, most are too short for a huge page. */
#define SEGMENTS_AHEAD_MAX 64
/* A command takes as long as this many bytes, so several smaller ones go by one kernel. */
#define COMMAND_FROM (256 * KIB)
#define TABLE_FROM_SEGMENTS 4

static char *bytes_of(const struct transfer_piece *piece)
{
	return place_address(&piece->block) + piece->lead;
}

static void populate_if_absent(char *start, size_t size)
{
	if (!page_is_resident(start + size / 2))
		pages_populate(start, size);
}

/* Makes the huge pages that begin in the destinations of so many bytes, POPULATE_AHEAD on. */
static void populate_ahead(const struct transfer *transfer, struct cursor cursor, size_t size)
{
	const size_t huge = huge_page_size(), end = POPULATE_AHEAD + size;
	size_t passed = 0;

	for (size_t segments = 0;
	     passed < end && cursor.segment < transfer->count && segments < SEGMENTS_AHEAD_MAX;
	     segments++) {
		const struct segment segment = transfer_next(transfer, &cursor, SIZE_MAX);
		char *to = place_address(&segment.to);
		size_t at = POPULATE_AHEAD - min_size(passed, POPULATE_AHEAD);

		for (at += -((uintptr_t)to + at) % huge;
		     passed + at < end && range_fits(at, huge, segment.size); at += huge)
			populate_if_absent(to + at, huge);
		passed += segment.size;
	}
}

/*
 * A fault for each new page would take several times as long as the copy. Threads whose pieces
 * share a new huge page would each clear one, so the piece in which one begins makes a later one.
 */
static char *prepare_to_write(const struct transfer *transfer, struct cursor cursor, size_t size)
{
	const struct cursor start = cursor;
	const struct segment segment = transfer_next(transfer, &cursor, size);
	char *to = place_address(&segment.to);

	if (size < POPULATE_FROM)
		return to;
	populate_if_absent(to, size);
	if (huge_page_size() <= POPULATE_AHEAD)
		populate_ahead(transfer, start, size);
	return to;
}

/* An end that is NULL is the segments' own. */
static void copy_segments(const struct transfer *transfer, const struct transfer_piece *piece,
			  char *to, const char *from, bool demotes)
{
	struct cursor cursor = piece->start;

	for (size_t at = 0; at < piece->size;) {
		const struct cursor start = cursor;
		const struct segment segment = transfer_next(transfer, &cursor, piece->size - at);
		char *target = to ? to + at : prepare_to_write(transfer, start, segment.size);
		const char *source = from ? from + at : place_address(&segment.from);

		/* A device reads a core's own cache slowly, so a block is filled past it. */
		if (demotes)
			bulk_copy_and_demote(target, source, segment.size);
		else
			bulk_copy_part(target, source, segment.size,
				       to ? piece->size : segment.size);
		at += segment.size;
	}
}

static int read_piece(const struct transfer *transfer, const struct transfer_piece *piece,
		      const struct segment *first)
{
	struct file_access *access = first->from.memory;
	const bool to_memory = !first->to.is_file && !place_needs_device(&first->to);
	int r;

	if (access->rows.width)
		return gather_read(access, first->from.offset, piece->size,
				   to_memory ?
					   prepare_to_write(transfer, piece->start, piece->size) :
					   bytes_of(piece));
	if (to_memory && piece->parts == 1 &&
	    file_is_read_cached(access, first->from.offset, piece->size))
		return file_read_cached(access, first->from.offset, piece->size,
					prepare_to_write(transfer, piece->start, piece->size));
	r = file_read(access, first->from.offset, piece->size, bytes_of(piece));
	if (r == 0 && to_memory)
		copy_segments(transfer, piece, NULL, bytes_of(piece), false);
	return r;
}

static int write_piece(const struct transfer *transfer, const struct transfer_piece *piece,
		       const struct segment *first)
{
	struct file_access *access = first->to.memory;
	const bool from_memory = !first->from.is_file && !place_needs_device(&first->from);

	if (from_memory && piece->parts == 1 && !access->is_durable)
		return file_write(access, first->to.offset, piece->size,
				  place_address(&first->from));
	if (from_memory)
		copy_segments(transfer, piece, bytes_of(piece), NULL, false);
	return file_write(access, first->to.offset, piece->size, bytes_of(piece));
}

/* The ragged ends are read apart, since a direct read would overwrite what lies beside them. */
static int read_row(const struct segment *row)
{
	const struct file_access *access = row->from.memory;
	const size_t offset = row->from.offset, head = -offset % FILE_ALIGNMENT;
	char *to = place_address(&row->to);
	size_t tail;
	int r;

	if (row->size < REGION_DIRECT_FROM)
		return file_read_cached(access, offset, row->size, to);
	tail = head + (row->size - head) / FILE_ALIGNMENT * FILE_ALIGNMENT;
	r = file_read(access, offset + head, tail - head, to + head);
	if (r == 0)
		r = file_read_cached(access, offset, head, to);
	return r < 0 ? r : file_read_cached(access, offset + tail, row->size - tail, to + tail);
}

static int write_row(const struct segment *row)
{
	struct file_access access = *(struct file_access *)row->to.memory;

	/* Whole blocks of its own cannot be lost beside another thread's direct write. */
	if (row->size < REGION_DIRECT_FROM && (row->to.offset | row->size) % page_size() == 0)
		access.is_durable = false;
	return file_write(&access, row->to.offset, row->size, place_address(&row->from));
}

/* A region's memory is aligned as its file is, so its rows need no staging block. */
static int run_on_rows(enum stage stage, const struct transfer *transfer,
		       const struct transfer_piece *piece)
{
	struct cursor cursor = piece->start;
	int r = 0;

	for (size_t at = 0; at < piece->size && r == 0;) {
		const struct segment row = transfer_next(transfer, &cursor, piece->size - at);

		if (stage == STAGE_CPU_COPY)
			bulk_copy(place_address(&row.to), place_address(&row.from), row.size);
		else
			r = stage == STAGE_READ ? read_row(&row) : write_row(&row);
		at += row.size;
	}
	return r;
}

static int run_on_piece(enum stage stage, const struct transfer *transfer,
			const struct transfer_piece *piece, bool demotes)
{
	struct cursor cursor = piece->start;
	const struct segment first = transfer_next(transfer, &cursor, piece->size);
	int r = 0;

	if (stage == STAGE_READ) {
		r = read_piece(transfer, piece, &first);
		if (demotes)
			bulk_demote(bytes_of(piece), piece->size);
	} else if (stage == STAGE_WRITE) {
		r = write_piece(transfer, piece, &first);
	} else {
		copy_segments(transfer, piece,
			      place_needs_device(&first.to) ? bytes_of(piece) : NULL,
			      place_needs_device(&first.from) ? bytes_of(piece) : NULL, demotes);
	}
	return r;
}

int stages_run_on_cpu(const struct transfer *transfer, const struct copy_plan *plan,
		      const struct transfer_piece *piece, bool demotes)
{
	int r = 0;

	for (size_t i = 0; i < STAGES_MAX && plan->stages[i] && r == 0; i++) {
		if (stage_is_for_workers(plan->stages[i])) {
			TRACE(stage_name(plan->stages[i]));

			r = transfer->device ?
				    run_on_piece(plan->stages[i], transfer, piece, demotes) :
				    run_on_rows(plan->stages[i], transfer, piece);
		}
	}
	return r;
}

/* The kernel's table of one piece, at the end of its staging block. */
struct table {
	const struct transfer_piece *piece;
	struct piece *entries;
	size_t count;
};

static uint64_t address_for_kernel(const struct table *table, const struct place *place)
{
	const struct transfer_piece *piece = table->piece;

	return place->device ?
		       (uintptr_t)place_address(place) :
		       (uintptr_t)piece->block_on_device + (place->offset - piece->block.offset);
}

static int issue(struct device_batch *batch, struct table *table)
{
	const struct segment command = batch->command;
	const struct staged_route *staged_route = batch->transfer->staged_route;

	batch->command.size = 0;
	if (!command.size)
		return 0;
	if (!table || command.size >= COMMAND_FROM)
		return staged_route ? staged_route->enqueue(batch->queue, &command) :
				      segment_enqueue(batch->queue, &command);
	for (size_t at = 0; at < command.size; at += TABLE_ENTRY_MAX)
		table->entries[table->count++] =
			(struct piece){ address_for_kernel(table, &command.to) + at,
					address_for_kernel(table, &command.from) + at,
					min_size(command.size - at, TABLE_ENTRY_MAX) };
	return 0;
}

static bool follows(const struct place *first, size_t size, const struct place *next)
{
	return next->memory == first->memory && next->offset == first->offset + size;
}

/* Gives the most whole rows at the cursor that are one rectangle, and lie apart on the device. */
static struct strided next_rectangle(const struct device_batch *batch, struct cursor cursor,
				     size_t size)
{
	const struct strided *whole = batch->transfer->shape;
	const size_t y = cursor.segment % whole->height,
		     rows = cursor.offset ? 0 : size / whole->width;
	const size_t depth = y ? 1 : max_size(rows / whole->height, 1);
	struct strided part = { .width = whole->width,
				.height = min_size(rows, whole->height - y),
				.depth = depth };
	const struct strides packed = { 0, part.width, depth > 1 ? part.width * part.height : 0 };
	struct strides own = batch->fills ? whole->from : whole->to;

	own.plane = depth > 1 ? own.plane : 0;
	if (own.row == packed.row && own.plane == packed.plane)
		part.height = 0;
	part.to = batch->fills ? packed : own;
	part.from = batch->fills ? own : packed;
	return part;
}

/*
 * Without a kernel, a copy engine takes many rows in one command. Moves past those that it has
 * queued, which may be none.
 */
static int add_rectangle(struct device_batch *batch, const struct transfer_piece *piece,
			 struct cursor *cursor, size_t *at)
{
	const struct strided part = next_rectangle(batch, *cursor, piece->size - *at);
	const size_t rows = part.height * part.depth;
	struct segment starts =
		transfer_next(batch->transfer, &(struct cursor){ cursor->segment }, 0);
	struct move move;
	int r;

	if (rows < 2)
		return 0;
	*(batch->fills ? &starts.to : &starts.from) = place_after(piece->block, piece->lead + *at);
	move = segment_as_move(&starts);
	r = BACKEND(batch->queue->device, stream_rectangle, batch->queue->stream, &move, &part);
	if (r < 0)
		return r == -ENOTSUP ? 0 : r;
	cursor->segment += rows;
	*at += rows * part.width;
	return 1;
}

static int add_segments(struct device_batch *batch, const struct transfer_piece *piece,
			struct table *table)
{
	const bool takes_rectangles = !table && batch->transfer->shape &&
				      batch->queue->device->backend->copies_rectangles;
	struct segment *command = &batch->command;
	struct cursor cursor = piece->start;
	int r = 0;

	for (size_t at = 0; at < piece->size && r >= 0;) {
		struct segment segment;

		r = takes_rectangles ? add_rectangle(batch, piece, &cursor, &at) : 0;
		if (r != 0)
			continue;
		segment = transfer_next(batch->transfer, &cursor, piece->size - at);

		*(batch->fills ? &segment.to : &segment.from) = place_after(
			piece->block, piece->window ? segment.from.offset : piece->lead + at);
		at += segment.size;
		if (command->size && follows(&command->to, command->size, &segment.to) &&
		    follows(&command->from, command->size, &segment.from)) {
			command->size += segment.size;
		} else {
			r = issue(batch, table);
			*command = segment;
		}
	}
	return r < 0 ? r : 0;
}

int batch_add_piece(struct device_batch *batch, const struct transfer_piece *piece)
{
	struct gputopo_queue *queue = batch->queue;
	const size_t table_at = batch->block_size - table_size(batch->block_size, piece->parts);
	struct table table = { piece };
	int r;

	if (piece->parts < TABLE_FROM_SEGMENTS || !piece->block_on_device ||
	    !copy_may_use_kernels(queue->device, batch->transfer->flags))
		return add_segments(batch, piece, NULL);
	table.entries = (void *)(place_address(&piece->block) + table_at);
	r = batch_flush(batch);
	if (r == 0)
		r = add_segments(batch, piece, &table);
	if (r == 0)
		r = issue(batch, table.count ? &table : NULL);
	if (r < 0 || !table.count)
		return r;
	r = BACKEND(queue->device, stream_pieces, queue->stream,
		    (void *)(piece->block_on_device + table_at), table.count);
	return device_refused_kernel(queue->device, r) ? add_segments(batch, piece, NULL) : r;
}

int batch_flush(struct device_batch *batch)
{
	return issue(batch, NULL);
}
