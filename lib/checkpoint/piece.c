/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/piece.h"

#include "lib/mover/memory/buffer.h"
#include "lib/mover/region/check.h"

/* The executor's threads gain nothing on a shorter row. */
#define ALONE_UP_TO (256 * KIB)

/* Returns the dimension that is the nth fastest. */
static int dimension_at(const struct gputopo_array *array, int n)
{
	return array->order == GPUTOPO_ORDER_C ? array->dimensions - 1 - n : n;
}

static bool has_local_extent(const struct gputopo_array *array)
{
	for (int i = 0; i < array->dimensions; i++)
		if (!array->local_extent[i])
			return false;
	return true;
}

static int check_region(const struct region_manager *manager, const struct gputopo_array *array,
			unsigned int access)
{
	const struct gputopo_region *region = array->region;
	int r = region_check_unmanaged(region);

	if (r == 0)
		r = region_check_access(region, NULL, access);
	if (r != 0)
		return r;
	if (region->manager != manager)
		return error_set(-EINVAL, "its region is of another context; use one");
	if (array->memory.buffer || array->memory.host)
		return error_set(-EINVAL, "it has both a region and other memory; give one");
	if (region->is_tiled && !has_local_extent(array) &&
	    (region->shape.dimensions != array->dimensions ||
	     region->shape.element_size != array->element_size ||
	     (region->shape.order != array->order && array->dimensions > 1)))
		return error_set(
			-EINVAL,
			"its region has other dimensions, elements or order; give the local extents");
	return 0;
}

/* Fills in the strides, and gives the range from the box's first byte to its last. */
static int measure(const struct gputopo_array *array, size_t *strides, struct range *range)
{
	const bool has_shape = array->region && array->region->is_tiled;
	size_t stride = array->element_size;

	*range = (struct range){ 0, array->element_size };
	for (int n = 0; n < array->dimensions; n++) {
		const int i = dimension_at(array, n);
		const size_t extent = array->local_extent[i] ? array->local_extent[i] :
				      has_shape		     ? array->region->shape.extent[i] :
							       array->count[i];

		if (!range_fits(array->local_start[i], array->count[i], extent))
			return error_set(
				-ERANGE,
				"%zu elements from %zu pass the local extent %zu of dimension %d",
				array->count[i], array->local_start[i], extent, i);
		strides[i] = stride;
		if (__builtin_mul_overflow(stride, extent, &stride))
			return error_set(-ERANGE, "its local array is larger than memory");
		range->offset += array->local_start[i] * strides[i];
		range->length += (array->count[i] - 1) * strides[i];
	}
	return 0;
}

static int resolve(struct region_manager *manager, const struct gputopo_array *array,
		   unsigned int access, struct local_array *local)
{
	struct gputopo_buffer *buffer = array->memory.buffer;
	struct range range;
	int r = array->region ? check_region(manager, array, access) : 0;

	if (r == 0 && buffer && !gputopo_buffer_get_pointer(buffer))
		return -EINVAL;
	if (r == 0)
		r = measure(array, local->strides, &range);
	if (r != 0)
		return r;
	local->region = array->region;
	local->first = (struct place){ .offset = array->memory.offset };
	if (buffer && buffer->device->environment != manager->environment)
		return error_set(-EINVAL, "its buffer is of another context; use one");
	/* Of a queue, only the device matters to a place. */
	if (!array->region)
		r = place_resolve(&(struct gputopo_queue){ buffer ? buffer->device : NULL },
				  &array->memory, range.offset + range.length, &local->first);
	else if (!range_fits(array->memory.offset, range.offset + range.length,
			     array->region->size))
		r = error_set(-ERANGE, "its box passes the end of a region of %zu bytes",
			      array->region->size);
	local->first.offset += range.offset;
	return r;
}

int local_array_resolve(struct region_manager *manager, const struct gputopo_array *array,
			unsigned int access, struct local_array *local)
{
	const int r = resolve(manager, array, access, local);

	return r < 0 ? error_set(r, "array \"%.200s\": %s", array->name, error_message()) : 0;
}

struct piece_of_file piece_of_line(struct place memory, size_t offset, size_t size)
{
	return (struct piece_of_file){ NULL, memory,   offset, offset + size,
				       1,    { size }, { 1 },  { 1 } };
}

/* Only rows are joined, so that the other axes of a region's box stay those of the region. */
static void add_axis(struct piece_of_file *piece, size_t count, size_t file_stride,
		     size_t memory_stride)
{
	if (piece->axes == 1 && file_stride == *piece->count && memory_stride == *piece->count) {
		*piece->count *= count;
	} else if (count > 1) {
		piece->count[piece->axes] = count;
		piece->file_stride[piece->axes] = file_stride;
		piece->memory_stride[piece->axes++] = memory_stride;
	}
}

/* Returns the distance in the file from the first byte of those axes to their end. */
static size_t reach(const struct piece_of_file *piece, size_t axes)
{
	size_t bytes = 1;

	while (axes--)
		bytes += (piece->count[axes] - 1) * piece->file_stride[axes];
	return bytes;
}

size_t piece_make(const struct gputopo_array *array, const struct local_array *local,
		  const struct recorded_box *recorded, struct piece_of_file *piece)
{
	size_t size = array->element_size, file_stride = size;

	*piece = piece_of_line(local->first, recorded->offset, size);
	piece->region = local->region;
	for (int n = 0; n < array->dimensions; n++) {
		const int i = dimension_at(array, n);
		const size_t from = max_size(array->start[i], recorded->start[i]);
		const size_t to = min_size(array->start[i] + array->count[i],
					   recorded->start[i] + recorded->count[i]);

		if (from >= to)
			return 0;
		piece->offset += (from - recorded->start[i]) * file_stride;
		piece->memory.offset += (from - array->start[i]) * local->strides[i];
		add_axis(piece, to - from, file_stride, local->strides[i]);
		file_stride *= recorded->count[i];
		size *= to - from;
	}
	piece->end = piece->offset + reach(piece, piece->axes);
	return size;
}

struct walk {
	const struct piece_of_file *piece;
	size_t from, to; /* in the file */
	block_fn function;
	const void *data;
};

/* Gives the block that is whole in the axes below that one, and has that many of it. */
static int give_block(const struct walk *walk, size_t axis, size_t count, size_t in_file,
		      size_t in_memory)
{
	const struct piece_of_file *piece = walk->piece;
	struct strided block = { { in_memory }, { in_file }, axis ? *piece->count : count, 1, 1 };

	block.height = axis == 1 ? count : axis ? piece->count[1] : 1;
	block.depth = axis == 2 ? count : 1;
	block.to.row = axis ? piece->memory_stride[1] : count;
	block.from.row = axis ? piece->file_stride[1] : count;
	block.to.plane = axis == 2 ? piece->memory_stride[2] : block.to.row * block.height;
	block.from.plane = axis == 2 ? piece->file_stride[2] : block.from.row * block.height;
	return walk->function(&block, walk->data);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes one level down for each axis. */
static int walk_axis(const struct walk *walk, size_t axis, size_t in_file, size_t in_memory)
{
	const struct piece_of_file *piece = walk->piece;
	const size_t stride = piece->file_stride[axis], slice = reach(piece, axis);
	size_t i = in_file + slice > walk->from ? 0 : (walk->from - in_file - slice) / stride + 1;
	int r = 0;

	for (size_t run; r == 0 && i < piece->count[axis] && in_file + i * stride < walk->to;
	     i += run) {
		const size_t at = in_file + i * stride;
		const size_t memory = in_memory + i * piece->memory_stride[axis];

		if (axis < AXES && at >= walk->from && at + slice <= walk->to) {
			run = min_size((walk->to - at - slice) / stride + 1,
				       piece->count[axis] - i);
			r = give_block(walk, axis, run, at, memory);
		} else {
			run = 1;
			r = walk_axis(walk, axis - 1, at, memory);
		}
	}
	return r;
}

int piece_walk(const struct piece_of_file *piece, struct range range, block_fn function,
	       const void *data)
{
	const struct walk walk = { piece, range.offset, range.offset + range.length, function,
				   data };

	return walk_axis(&walk, piece->axes - 1, piece->offset, 0);
}

struct piece_copy {
	const struct piece_of_file *piece;
	const struct mirror *mirror;
	bool to_mirror;
	region_box_fn function;
	void *data;
};

/* The CPU back end's memory is copied by the CPU at once, as any other on the host. */
static struct area area_of(struct place place, size_t offset, const struct strides *strides)
{
	place.device = place_needs_device(&place) ? place.device : NULL;
	return (struct area){ place_after(place, offset), .row = strides->row,
			      .plane = strides->plane };
}

static struct area area_in_mirror(const struct mirror *mirror, const struct strided *block)
{
	return area_of(mirror->place, block->from.start - mirror->range.offset, &block->from);
}

static int copy_block_of_piece(const struct strided *block, const void *data)
{
	const struct piece_copy *copy = data;
	const struct box box = { { 0 }, { block->width, block->height, block->depth } };
	const struct area own = area_of(copy->piece->memory, block->to.start, &block->to);
	const struct area mirror = area_in_mirror(copy->mirror, block);
	const struct area *to = copy->to_mirror ? &mirror : &own;
	const struct area *from = copy->to_mirror ? &own : &mirror;

	if (own.start.device || mirror.start.device)
		return area_copy(copy->mirror->queue, to, from, &box, 0);
	if (box_size(&box) > block->width || block->width > ALONE_UP_TO)
		return area_copy_by_cpu(copy->mirror->environment, to, from, &box);
	memcpy(place_address(&to->start), place_address(&from->start), block->width);
	return 0;
}

int piece_copy(const struct piece_of_file *piece, const struct mirror *mirror, bool to_mirror)
{
	return piece_walk(piece, mirror->range, copy_block_of_piece,
			  &(struct piece_copy){ piece, mirror, to_mirror });
}

static int give_row(const struct piece_copy *copy, struct range row, struct place in_mirror)
{
	struct gputopo_region *region = copy->piece->region;
	struct box boxes[BOXES_IN_RANGE] = { layout_whole(&region->layout) };
	struct area area = area_packed(in_mirror, boxes);
	const size_t count = layout_split(&region->layout, row, boxes);
	int r = 0;

	memcpy(area.origin, boxes->from, sizeof(area.origin));
	for (size_t i = 0; i < count && r == 0; i++)
		r = copy->function(region, &boxes[i], &area, copy->data);
	return r;
}

/* Gives the box of the layout that the block is, if it is one. */
static bool find_box(const struct layout *layout, size_t offset, const struct strided *block,
		     struct box *box)
{
	const struct box whole = layout_whole(layout);

	*box = layout_around(layout, (struct range){ offset, 1 });
	box->to[0] += block->width - 1;
	box->to[1] += block->height - 1;
	box->to[2] += block->depth - 1;
	return box_contains(&whole, box) &&
	       (block->height == 1 || block->to.row == layout->extent[0]) &&
	       (block->depth == 1 || block->to.plane == layout->extent[0] * layout->extent[1]);
}

static int give_boxes(const struct strided *block, const void *data)
{
	const struct piece_copy *copy = data;
	const size_t offset = copy->piece->memory.offset + block->to.start;
	struct area area = area_in_mirror(copy->mirror, block);
	struct box box;
	int r = 0;

	if (find_box(&copy->piece->region->layout, offset, block, &box)) {
		memcpy(area.origin, box.from, sizeof(area.origin));
		return copy->function(copy->piece->region, &box, &area, copy->data);
	}
	for (size_t z = 0; z < block->depth; z++)
		for (size_t y = 0; y < block->height && r == 0; y++)
			r = give_row(
				copy,
				(struct range){ offset + y * block->to.row + z * block->to.plane,
						block->width },
				area_at(&area, (size_t[]){ 0, y, z }));
	return r;
}

int piece_walk_region(const struct piece_of_file *piece, const struct mirror *mirror,
		      region_box_fn function, void *data)
{
	return piece_walk(
		piece, mirror->range, give_boxes,
		&(struct piece_copy){ piece, mirror, .function = function, .data = data });
}
