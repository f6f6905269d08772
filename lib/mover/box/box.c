/* SPDX-License-Identifier: MIT */
#include "lib/mover/box/box.h"

/* A tile is worth moving whole if no more than this part of any of its sides is not needed. */
#define SPARE_PART 8

struct box box_common(const struct box *a, const struct box *b)
{
	struct box common;

	for (size_t i = 0; i < AXES; i++) {
		common.from[i] = max_size(a->from[i], b->from[i]);
		common.to[i] = min_size(a->to[i], b->to[i]);
	}
	return common;
}

struct box box_around(const struct box *a, const struct box *b)
{
	struct box around;

	for (size_t i = 0; i < AXES; i++) {
		around.from[i] = min_size(a->from[i], b->from[i]);
		around.to[i] = max_size(a->to[i], b->to[i]);
	}
	return around;
}

static struct box byte_at(const struct layout *layout, size_t offset)
{
	const size_t row = offset / layout->extent[0], x = offset % layout->extent[0];
	const size_t y = row % layout->extent[1], z = row / layout->extent[1];

	return (struct box){ { x, y, z }, { x + 1, y + 1, z + 1 } };
}

struct box layout_around(const struct layout *layout, struct range range)
{
	struct box first, last, around;

	if (range.offset + range.length <= layout->extent[0])
		return (struct box){ { range.offset }, { range.offset + range.length, 1, 1 } };
	first = byte_at(layout, range.offset);
	last = byte_at(layout, range.offset + range.length - 1);
	around = box_around(&first, &last);
	for (size_t i = AXES - 1; i > 0; i--) {
		if (box_width(&around, i) == 1)
			continue;
		around.from[i - 1] = 0;
		around.to[i - 1] = layout->extent[i - 1];
		if (i == AXES - 1) {
			around.from[0] = 0;
			around.to[0] = layout->extent[0];
		}
	}
	return around;
}

struct box layout_first_box(const struct layout *layout, struct range range)
{
	struct box box = byte_at(layout, range.offset);
	size_t count = range.length;

	for (size_t i = 0; i < AXES && count; i++) {
		box.to[i] = min_size(layout->extent[i], box.from[i] + count);
		if (box_width(&box, i) < layout->extent[i])
			break;
		count /= layout->extent[i];
	}
	return box;
}

size_t layout_split(const struct layout *layout, struct range range,
		    struct box boxes[BOXES_IN_RANGE])
{
	size_t count = 0;

	for (; range.length; count++) {
		boxes[count] = layout_first_box(layout, range);
		range.offset += box_size(&boxes[count]);
		range.length -= box_size(&boxes[count]);
	}
	return count;
}

static bool covers(const struct layout *layout, const struct box *box, size_t axis, size_t from)
{
	const size_t to = from + min_size(layout->tile[axis], layout->extent[axis] - from);
	const size_t needed = min_size(to, box->to[axis]) - max_size(from, box->from[axis]);

	return to - from - needed <= (to - from) / SPARE_PART;
}

bool layout_covered(const struct layout *layout, const struct box *box, struct box *covered)
{
	for (size_t i = 0; i < AXES; i++) {
		const size_t tile = layout->tile[i];
		const size_t first = box->from[i] / tile * tile,
			     last = (box->to[i] - 1) / tile * tile;

		covered->from[i] = covers(layout, box, i, first) ? first : first + tile;
		covered->to[i] = covers(layout, box, i, last) ?
					 min_size(last + tile, layout->extent[i]) :
					 last;
		if (covered->from[i] >= covered->to[i])
			return false;
	}
	return true;
}
