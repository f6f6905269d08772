/* SPDX-License-Identifier: MIT */
/* Copies to and from ranges and boxes of regions. */
#include "lib/mover/region/copies.h"

#include "lib/mover/chunk/mapping.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/exit.h"
#include "lib/mover/region/flush.h"
#include "lib/mover/region/view.h"
#include "lib/mover/transfer/batch.h"

/*
 * Keeps conflicting views off the box until copy_end(). It fails with -EBUSY if a view is in its
 * way.
 */
static int copy_admit(struct gputopo_region *region, const struct box *box, bool writes,
		      struct gputopo_view *view)
{
	int r = region_start(region);

	*view = (struct gputopo_view){
		region,
		.request = { *box, *box,
			     .flags = VIEW_FOR_COPY | (writes ? GPUTOPO_WRITE : GPUTOPO_READ) }
	};
	if (writes)
		region_admit_writer(region);
	if (r == 0)
		r = view_check_overlap(view);
	if (r == 0)
		view_count(view, true);
	return r;
}

static void copy_end(struct gputopo_view *view)
{
	view_count(view, false);
	if (view->region->file && view_is_writing(view))
		exit_note_unsaved(view->region->manager);
}

/* All boxes are admitted first, so that a copy which is refused has changed nothing. */
int region_copy_boxes(struct box_copy *copy, const struct box *boxes, size_t count)
{
	struct gputopo_view views[BOXES_IN_RANGE];
	MANAGER_LOCKED(copy->region->manager);
	size_t admitted = 0;
	int r = 0;

	while (admitted < count && (r = copy_admit(copy->region, &boxes[admitted], copy->writes,
						   &views[admitted])) == 0)
		admitted++;
	for (size_t i = 0; i < count && r == 0; i++)
		r = box_copy_run(copy, &boxes[i]);
	while (admitted)
		copy_end(&views[--admitted]);
	return r;
}

static int check_queue(struct gputopo_queue *queue, unsigned int flags,
		       struct gputopo_event **event)
{
	int r = error_check_flags(flags, 0);

	if (r == 0 && !queue && event)
		return error_set(-EINVAL, "a copy without a queue has no event; pass NULL for it");
	return r == 0 && queue ? batch_check(queue, &flags) : r;
}

static int resolve(const struct gputopo_queue *queue, const struct gputopo_place *given,
		   size_t size, struct place *place)
{
	if (!queue && given->buffer)
		return error_set(-EINVAL, "a copy with a buffer needs a queue; give one");
	return place_resolve(queue, given, size, place);
}

/* A refusal has queued nothing, and must not wait for what the application has. */
static int conclude(struct gputopo_queue *queue, int result, struct gputopo_event **event)
{
	return queue && result != -EBUSY ? batch_conclude(queue, result, event) : result;
}

static int copy_range(struct box_copy *copy, struct range range, const struct gputopo_place *place,
		      unsigned int flags, struct gputopo_event **event)
{
	struct gputopo_queue *queue = copy->queue;
	struct box boxes[BOXES_IN_RANGE];
	struct request request;
	size_t count;
	int r = region_check_unmanaged(copy->region);

	if (r == 0)
		r = request_of_range(copy->region, queue ? queue->device : NULL, range,
				     copy->writes ? GPUTOPO_WRITE : GPUTOPO_READ, &request);
	if (r == 0)
		r = check_queue(queue, flags, event);
	if (r != 0)
		return r;
	boxes[0] = layout_whole(&copy->region->layout);
	copy->other = area_packed((struct place){ NULL }, boxes);
	r = resolve(queue, place, range.length, &copy->other.start);
	if (r != 0)
		return r;
	count = layout_split(&copy->region->layout, range, boxes);
	memcpy(copy->other.origin, boxes->from, sizeof(copy->other.origin));
	return conclude(queue, region_copy_boxes(copy, boxes, count), event);
}

int gputopo_region_read(struct gputopo_region *region, struct gputopo_queue *queue, size_t offset,
			size_t length, struct gputopo_place to, unsigned int flags,
			struct gputopo_event **event)
{
	return copy_range(&(struct box_copy){ region, queue }, (struct range){ offset, length },
			  &to, flags, event);
}

int gputopo_region_write(struct gputopo_region *region, struct gputopo_queue *queue, size_t offset,
			 size_t length, struct gputopo_place from, unsigned int flags,
			 struct gputopo_event **event)
{
	return copy_range(&(struct box_copy){ region, queue, .writes = true },
			  (struct range){ offset, length }, &from, flags, event);
}

static int check_box(const struct gputopo_region *region, struct gputopo_queue *queue,
		     const struct gputopo_box *given, bool writes, struct box *box)
{
	struct request request;
	int r = request_of_box(region, queue ? queue->device : NULL, given,
			       writes ? GPUTOPO_WRITE : GPUTOPO_READ, &request);

	for (int i = 0; r == 0 && i < region->shape.dimensions; i++)
		if (given->halo[i])
			r = error_set(-EINVAL, "a copy takes no halo; add it to the box's count");
	if (r == 0)
		*box = request.core;
	return r;
}

/* A stride of a dimension with one element is never used. */
static int take_strides(const struct gputopo_shape *shape, const size_t *strides,
			const struct box *box, struct area *area)
{
	size_t bytes[AXES] = { 0 }, reach = box_width(box, 0);

	for (int i = 0; i < shape->dimensions; i++)
		if (__builtin_mul_overflow(strides[i], shape->element_size,
					   &bytes[shape_axis(shape, i)]))
			return error_set(-ERANGE, "stride %d is larger than memory", i);
	if (bytes[0] != shape->element_size)
		return error_set(
			-EINVAL,
			"the stride of the fastest dimension must be 1; give strides in elements");
	for (size_t axis = 1, more; axis < AXES; axis++) {
		if (box_width(box, axis) == 1)
			bytes[axis] = reach;
		if (bytes[axis] < reach)
			return error_set(-EINVAL,
					 "a stride is shorter than the box's row or plane");
		if (__builtin_mul_overflow(bytes[axis], box_width(box, axis) - 1, &more) ||
		    __builtin_add_overflow(reach, more, &reach))
			return error_set(-ERANGE,
					 "with those strides the box is larger than memory");
	}
	area->row = bytes[1];
	area->plane = bytes[2];
	return 0;
}

static int copy_box(struct box_copy *copy, const struct gputopo_box *given,
		    const struct gputopo_place *place, const size_t *strides, unsigned int flags,
		    struct gputopo_event **event)
{
	struct box box;
	int r = check_box(copy->region, copy->queue, given, copy->writes, &box);

	if (r == 0)
		r = check_queue(copy->queue, flags, event);
	if (r != 0)
		return r;
	copy->other = area_packed((struct place){ NULL }, &box);
	if (strides)
		r = take_strides(&copy->region->shape, strides, &box, &copy->other);
	if (r == 0)
		r = resolve(copy->queue, place, area_reach(&copy->other, &box), &copy->other.start);
	return r != 0 ? r : conclude(copy->queue, region_copy_boxes(copy, &box, 1), event);
}

int gputopo_region_read_box(struct gputopo_region *region, struct gputopo_queue *queue,
			    const struct gputopo_box *box, struct gputopo_place to,
			    const size_t *strides, unsigned int flags, struct gputopo_event **event)
{
	return copy_box(&(struct box_copy){ region, queue }, box, &to, strides, flags, event);
}

int gputopo_region_write_box(struct gputopo_region *region, struct gputopo_queue *queue,
			     const struct gputopo_box *box, struct gputopo_place from,
			     const size_t *strides, unsigned int flags,
			     struct gputopo_event **event)
{
	return copy_box(&(struct box_copy){ region, queue, .writes = true }, box, &from, strides,
			flags, event);
}

struct end_of_copy {
	struct gputopo_region *region;
	struct box box;
};

static int check_alike(const struct end_of_copy *to, const struct end_of_copy *from)
{
	const struct gputopo_shape *a = &to->region->shape, *b = &from->region->shape;
	bool is_alike = a->dimensions == b->dimensions && a->element_size == b->element_size &&
			(a->order == b->order || a->dimensions == 1);

	if (to->region->manager != from->region->manager)
		return error_set(-EINVAL, "the regions are of different contexts; use one");
	for (size_t i = 0; i < AXES; i++)
		is_alike &= box_width(&to->box, i) == box_width(&from->box, i);
	return is_alike ? 0 :
			  error_set(-EINVAL,
				    "the two boxes differ in their counts, order or element size");
}

static int check_conflicts(const struct end_of_copy *to, const struct end_of_copy *from,
			   struct chunks *sources)
{
	struct gputopo_view reader, writer;
	MANAGER_LOCKED(to->region->manager);
	int r = copy_admit(from->region, &from->box, false, &reader);

	if (r != 0)
		return r;
	*sources = chunks_touched(from->region, &from->box);
	r = copy_admit(to->region, &to->box, true, &writer);
	if (r == 0)
		copy_end(&writer);
	copy_end(&reader);
	return r;
}

/* The copy goes a source's chunk at a time, so that a box may be larger than the budget. */
static int copy_from_chunk(struct gputopo_queue *queue, const struct end_of_copy *to,
			   const struct end_of_copy *from, const struct chunk *chunk)
{
	struct box box = box_common(&from->box, &chunk->box);
	struct box_copy copy = { to->region, queue, .writes = true };
	struct failure failure = { 0 };
	struct gputopo_view *view;
	int r = view_acquire(from->region, queue,
			     &(struct request){ box, box, .flags = GPUTOPO_READ }, &view);

	if (r != 0)
		return r;
	copy.other = view->area;
	for (size_t i = 0; i < AXES; i++) {
		const size_t shift = to->box.from[i] - from->box.from[i];

		box.from[i] += shift;
		box.to[i] += shift;
		copy.other.origin[i] += shift;
	}
	failure_keep(&failure, region_copy_boxes(&copy, &box, 1));
	failure_keep(&failure, view_release_own(view));
	return failure_raise(&failure);
}

int gputopo_region_copy_box(struct gputopo_queue *queue, struct gputopo_region *to,
			    const struct gputopo_box *to_box, struct gputopo_region *from,
			    const struct gputopo_box *from_box, unsigned int flags,
			    struct gputopo_event **event)
{
	struct end_of_copy target = { to }, source = { from };
	struct chunks sources = { NULL };
	int r = check_box(to, queue, to_box, true, &target.box);

	if (r == 0)
		r = check_box(from, queue, from_box, false, &source.box);
	if (r == 0)
		r = check_alike(&target, &source);
	if (r == 0)
		r = check_queue(queue, flags, event);
	if (r == 0)
		r = check_conflicts(&target, &source, &sources);
	if (r != 0)
		return r;
	chunk_foreach (chunk, sources)
		if (r == 0)
			r = copy_from_chunk(queue, &target, &source, chunk);
	return conclude(queue, r, event);
}
