/* SPDX-License-Identifier: MIT */
#include "python/extension/request.h"

#include "python/extension/handle.h"

#define FIELDS_LEAST 5
#define ROWS_FIELD 6
#define CAPACITY_LEAST 16

static bool end_parse(PyObject *tuple, Py_ssize_t first, struct end *end)
{
	PyObject *base = PyTuple_GetItem(tuple, first);

	end->base = handle_resource(base);
	if (base != Py_None && (!end->base || (end->base->kind != RESOURCE_DEVICE &&
					       end->base->kind != RESOURCE_BUFFER &&
					       end->base->kind != RESOURCE_FILE))) {
		PyErr_SetString(PyExc_TypeError, "a segment's end has no device, buffer or file");
		return false;
	}
	return to_size(PyTuple_GetItem(tuple, first + 1), &end->offset);
}

static bool rows_parse(PyObject *tuple, struct segment *segment)
{
	struct gputopo_file_block *rows = &segment->rows;
	size_t row_stride, plane_stride;

	rows->width = 0;
	if (PyTuple_Size(tuple) <= ROWS_FIELD)
		return true;
	if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, ROWS_FIELD), "O&O&O&O&O&", to_size,
			      &rows->width, to_size, &rows->rows, to_size, &rows->planes, to_size,
			      &row_stride, to_size, &plane_stride))
		return false;
	rows->row_stride = row_stride;
	rows->plane_stride = plane_stride;
	return true;
}

bool segment_parse(PyObject *tuple, struct segment *segment)
{
	if (PyTuple_Size(tuple) < FIELDS_LEAST) {
		PyErr_SetString(PyExc_TypeError,
				"a segment is a tuple of its two ends and its size");
		return false;
	}
	segment->owner = tuple;
	return end_parse(tuple, 0, &segment->to) && end_parse(tuple, 2, &segment->from) &&
	       to_size(PyTuple_GetItem(tuple, 4), &segment->size) && rows_parse(tuple, segment);
}

static bool is_in(const struct end *end, enum resource_kind kind)
{
	return end->base && end->base->kind == kind;
}

struct gputopo_file *end_file(const struct end *end)
{
	return is_in(end, RESOURCE_FILE) ? end->base->pointer : NULL;
}

bool request_add(struct request *request, const struct segment *segment)
{
	if (request->count == request->capacity) {
		const size_t capacity = request->count ? 2 * request->count : CAPACITY_LEAST;
		struct segment *grown = reallocarray(request->segments, capacity, sizeof(*grown));

		if (!grown) {
			PyErr_NoMemory();
			return false;
		}
		request->segments = grown;
		request->capacity = capacity;
	}
	Py_INCREF(segment->owner);
	request->segments[request->count++] = *segment;
	request->bytes += segment->size;
	return true;
}

/* Another library's device memory gets a buffer, which lasts until the request is cleared. */
static int place_of(const struct end *end, size_t size, struct gputopo_place *place)
{
	if (is_in(end, RESOURCE_DEVICE))
		return gputopo_buffer_wrap(end->base->pointer, (void *)end->offset, size,
					   &place->buffer);
	if (is_in(end, RESOURCE_BUFFER))
		*place = gputopo_place_in(end->base->pointer, end->offset);
	else if (!end->base)
		*place = gputopo_place_at((void *)end->offset);
	return 0;
}

static int no_memory(void)
{
	return gputopo_error_set(-ENOMEM, "there is no host memory for the list of a copy's parts");
}

static int make_pieces(struct request *request)
{
	int r = 0;

	request->pieces = calloc(request->count, sizeof(*request->pieces));
	if (!request->pieces)
		return no_memory();
	for (size_t i = 0; i < request->count && r == 0; i++) {
		const struct segment *segment = &request->segments[i];
		struct gputopo_piece *piece = &request->pieces[i];

		piece->size = segment->size;
		r = place_of(&segment->to, segment->size, &piece->to);
		if (r == 0)
			r = place_of(&segment->from, segment->size, &piece->from);
	}
	return r;
}

static int submit_writes(struct request *request, struct gputopo_queue *queue, unsigned int flags)
{
	struct gputopo_file_range *ranges = calloc(request->count, sizeof(*ranges));
	int r;

	if (!ranges)
		return no_memory();
	for (size_t i = 0; i < request->count; i++)
		ranges[i] = (struct gputopo_file_range){ request->pieces[i].from,
							 request->segments[i].to.offset,
							 request->segments[i].size };
	r = gputopo_file_write(end_file(&request->segments->to), queue, ranges, request->count,
			       flags, &request->event);
	free(ranges);
	return r;
}

static int submit_reads(struct request *request, struct gputopo_queue *queue, unsigned int flags)
{
	struct gputopo_file_block *blocks = calloc(request->count, sizeof(*blocks));
	int r;

	if (!blocks)
		return no_memory();
	for (size_t i = 0; i < request->count; i++) {
		const struct segment *segment = &request->segments[i];
		const struct gputopo_file_block range = { .width = segment->size,
							  .rows = 1,
							  .planes = 1 };

		blocks[i] = segment->rows.width ? segment->rows : range;
		blocks[i].memory = request->pieces[i].to;
		blocks[i].offset = segment->from.offset;
	}
	r = gputopo_file_gather(end_file(&request->segments->from), queue, blocks, request->count,
				flags, &request->event);
	free(blocks);
	return r;
}

int request_submit(struct request *request, struct gputopo_queue *queue, unsigned int flags)
{
	const int r = make_pieces(request);
	const struct gputopo_piece *first = request->pieces;

	if (r != 0)
		return r;
	request->is_async = flags & GPUTOPO_ASYNC;
	if (end_file(&request->segments->to))
		return submit_writes(request, queue, flags);
	if (end_file(&request->segments->from))
		return submit_reads(request, queue, flags);
	if (request->count == 1)
		return gputopo_copy(queue, first->to, first->from, first->size, flags,
				    &request->event);
	return gputopo_copy_pieces(queue, first, request->count, flags, &request->event);
}

static size_t block_extent(const struct gputopo_block *block, size_t row_stride,
			   size_t plane_stride)
{
	return block->width + (block->rows - 1) * row_stride + (block->planes - 1) * plane_stride;
}

int request_submit_block(struct request *request, struct gputopo_queue *queue,
			 const struct gputopo_block *block)
{
	struct gputopo_piece *piece = calloc(1, sizeof(*piece));
	int r;

	request->pieces = piece;
	if (!piece)
		return no_memory();
	r = place_of(&request->segments->to,
		     block_extent(block, block->to_row_stride, block->to_plane_stride), &piece->to);
	if (r == 0)
		r = place_of(&request->segments->from,
			     block_extent(block, block->from_row_stride, block->from_plane_stride),
			     &piece->from);
	return r != 0 ?
		       r :
		       gputopo_copy_block(queue, piece->to, piece->from, block, 0, &request->event);
}

int request_wait(struct request *request)
{
	return request->event ? gputopo_event_wait(request->event) : 0;
}

void request_cancel(struct request *request)
{
	if (request->event && request->is_async)
		gputopo_event_cancel(request->event);
}

void request_clear(struct request *request)
{
	gputopo_event_free(request->event);
	for (size_t i = 0; i < request->count; i++) {
		const struct segment *segment = &request->segments[i];

		if (request->pieces && is_in(&segment->to, RESOURCE_DEVICE))
			gputopo_buffer_free(request->pieces[i].to.buffer, NULL);
		if (request->pieces && is_in(&segment->from, RESOURCE_DEVICE))
			gputopo_buffer_free(request->pieces[i].from.buffer, NULL);
		Py_DECREF(segment->owner);
	}
	free(request->segments);
	free(request->pieces);
	*request = (struct request){ NULL };
}
