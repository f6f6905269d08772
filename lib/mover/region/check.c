/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/check.h"

#include "lib/base/fork.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/transfer/peers.h"

int region_check(const struct gputopo_region *region)
{
	return region ? fork_check(region->manager->environment->generation) :
			error_set(-EINVAL, "the region is NULL");
}

int region_check_unmanaged(const struct gputopo_region *region)
{
	int r = region_check(region);

	if (r == 0 && region_is_managed(region))
		return error_set(
			-ENOTSUP,
			"a region of managed memory has no shapes, boxes, copies or files; use gputopo_region_new()");
	return r;
}

int region_check_access(const struct gputopo_region *region, struct gputopo_device *device,
			unsigned int flags)
{
	int r = region_check(region);

	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_READ | GPUTOPO_WRITE | GPUTOPO_DISCARD);
	if (r != 0)
		return r;
	if (!flags)
		return error_set(-EINVAL, "an access needs GPUTOPO_READ, GPUTOPO_WRITE or both");
	if (flags & GPUTOPO_DISCARD && flags != (GPUTOPO_WRITE | GPUTOPO_DISCARD))
		return error_set(
			-EINVAL,
			"GPUTOPO_DISCARD goes with GPUTOPO_WRITE, and not with GPUTOPO_READ");
	if (flags & GPUTOPO_WRITE && (region->is_wrapped || region->file) &&
	    !(region->flags & GPUTOPO_WRITE))
		return error_set(-EINVAL, "the region is read-only; %s it with GPUTOPO_WRITE",
				 region->file ? "open" : "wrap");
	if (device && device->environment != region->manager->environment)
		return error_set(-EINVAL,
				 "the region and the device are of different contexts; use one");
	/* Choosing between the host and a peer needs the links, and happens under the lock. */
	if (device && device->environment->devices->next)
		peers_learn_links(device);
	return device ? packing_start(region, device) : 0;
}

int request_of_range(const struct gputopo_region *region, struct gputopo_device *device,
		     struct range range, unsigned int flags, struct request *request)
{
	int r = region_check_access(region, device, flags);
	struct box box;

	if (r != 0)
		return r;
	if (!range.length)
		return error_set(-EINVAL, "the length is 0; ask for at least one byte");
	if (!range_fits(range.offset, range.length, region->size))
		return error_set(-ERANGE, "%zu bytes at offset %zu do not fit in a region of %zu",
				 range.length, range.offset, region->size);
	box = layout_around(&region->layout, range);
	*request = (struct request){ box, box, range, access_flags(flags) };
	request->flags |= box_size(&box) == range.length ? 0 : GPUTOPO_READ;
	return 0;
}

static int add_dimension(const struct gputopo_shape *shape, const struct gputopo_box *box,
			 int dimension, struct request *request)
{
	const size_t start = box->start[dimension], count = box->count[dimension];
	const size_t halo = box->halo[dimension], extent = shape->extent[dimension];
	const size_t axis = shape_axis(shape, dimension), unit = axis ? 1 : shape->element_size;

	if (!count)
		return error_set(-EINVAL, "the box's count[%d] is 0; ask for at least one element",
				 dimension);
	if (!range_fits(start, count, extent))
		return error_set(
			-ERANGE,
			"%zu elements from index %zu do not fit in dimension %d, which has %zu",
			count, start, dimension, extent);
	if (halo && !(request->flags & GPUTOPO_READ))
		return error_set(-EINVAL, "a halo is read, so it does not go with GPUTOPO_DISCARD");
	request->core.from[axis] = start * unit;
	request->core.to[axis] = (start + count) * unit;
	request->box.from[axis] = (start - min_size(halo, start)) * unit;
	request->box.to[axis] = (start + count + min_size(halo, extent - start - count)) * unit;
	return 0;
}

int request_of_box(const struct gputopo_region *region, struct gputopo_device *device,
		   const struct gputopo_box *box, unsigned int flags, struct request *request)
{
	const unsigned int access = flags & ~(unsigned int)GPUTOPO_STRICT;
	const struct box point = { { 0 }, { 1, 1, 1 } };
	int r = box ? region_check_unmanaged(region) : error_set(-EINVAL, "the box is NULL");

	if (r == 0)
		r = region_check_access(region, device, access);
	if (r != 0)
		return r;
	*request = (struct request){ point, point,
				     .flags = access_flags(access) | (flags & GPUTOPO_STRICT) };
	for (int i = 0; i < region->shape.dimensions && r == 0; i++)
		r = add_dimension(&region->shape, box, i, request);
	return r;
}
