/* SPDX-License-Identifier: MIT */
/* These calls say how a region is laid out, which is settled before its first use. */
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/group.h"

static int check_unused(bool is_used)
{
	return is_used ? error_set(-EBUSY,
				   "the region has been used; set this right after making it") :
			 0;
}

static int check_shape(const struct gputopo_shape *shape, size_t size)
{
	size_t bytes = shape->element_size;
	bool overflows = false;

	if (shape->dimensions < 1 || shape->dimensions > AXES)
		return error_set(-EINVAL, "a shape has 1, 2 or 3 dimensions, not %d",
				 shape->dimensions);
	if ((unsigned int)shape->order > GPUTOPO_ORDER_FORTRAN)
		return error_set(-EINVAL, "%d is neither GPUTOPO_ORDER_C nor GPUTOPO_ORDER_FORTRAN",
				 (int)shape->order);
	for (int i = 0; i < shape->dimensions; i++)
		overflows |= __builtin_mul_overflow(bytes, shape->extent[i], &bytes);
	if (overflows)
		return error_set(-EINVAL, "the shape is larger than memory; check its extents");
	if (bytes != size)
		return error_set(
			-EINVAL,
			"the shape has %zu bytes, but the region %zu; check its extents and element size",
			bytes, size);
	return 0;
}

static int set_shape(struct gputopo_region *region, const struct gputopo_shape *given)
{
	struct gputopo_shape shape = { given->dimensions, given->order, given->element_size };
	struct layout layout = { { 1, 1, 1 }, { 1, 1, 1 }, { 1, 1, 1 } };
	MANAGER_LOCKED(region->manager);
	size_t tiles = 1;

	for (int i = 0; i < shape.dimensions; i++) {
		const size_t axis = shape_axis(&shape, i), unit = axis ? 1 : shape.element_size;

		shape.extent[i] = given->extent[i];
		shape.tile[i] = min_size(given->tile[i] - 1, given->extent[i] - 1) + 1;
		layout.extent[axis] = shape.extent[i] * unit;
		layout.tile[axis] = shape.tile[i] * unit;
		layout.tiles[axis] = divide_up(shape.extent[i], shape.tile[i]);
		tiles *= layout.tiles[axis];
	}
	if (tiles > CHUNKS_MAX)
		return error_set(
			-EINVAL,
			"the shape has %zu tiles, and at most %zu are allowed; make them larger",
			tiles, CHUNKS_MAX);
	if (region->chunks)
		return check_unused(true);
	region->shape = shape;
	region->layout = layout;
	region->chunk_size = layout.tile[0] * layout.tile[1] * layout.tile[2];
	region->is_tiled = true;
	return 0;
}

/* Tiles share their pages, so none of those can be left out as a packed chunk's are. */
static int touch_pages(struct gputopo_region *region)
{
	{
		MANAGER_LOCKED(region->manager);

		if (region->file || !region_is_paged(region) || region->chunks)
			return 0;
	}
	return backing_touch(region->manager, region->host, region->size);
}

int gputopo_region_set_shape(struct gputopo_region *region, const struct gputopo_shape *shape)
{
	int r = shape ? region_check_unmanaged(region) : error_null_argument();

	if (r == 0)
		r = check_shape(shape, region->size);
	if (r == 0)
		r = touch_pages(region);
	return r != 0 ? r : set_shape(region, shape);
}

int gputopo_region_get_shape(const struct gputopo_region *region, struct gputopo_shape *shape)
{
	int r = shape ? region_check_unmanaged(region) : error_null_argument();

	if (r == 0) {
		MANAGER_LOCKED(region->manager);

		*shape = region->shape;
		if (!region->is_tiled)
			shape->tile[0] = min_size(region_chunk_size(region), region->size);
	}
	return r;
}

size_t gputopo_region_get_chunk_size(const struct gputopo_region *region)
{
	if (region_check(region) == 0) {
		MANAGER_LOCKED(region->manager);

		return region_chunk_size(region);
	}
	return 0;
}

int gputopo_region_set_chunk_size(struct gputopo_region *region, size_t size)
{
	int r = region_check(region);

	if (r == 0 && (size < 64 * KIB || size > GIB || size & (size - 1)))
		r = error_set(-EINVAL,
			      "a chunk cannot be %zu bytes: use a power of two from 64K to 1G",
			      size);
	if (r == 0) {
		MANAGER_LOCKED(region->manager);

		r = region->is_tiled ?
			    error_set(-EINVAL,
				      "the region has a shape, whose tiles are its chunks") :
			    check_unused(region->chunks);
		region->chunk_size = r == 0 ? size : region->chunk_size;
	}
	return r;
}

int gputopo_region_set_numa_node(struct gputopo_region *region, int node)
{
	int r = region_check(region);

	if (r == 0 && region->is_wrapped)
		r = error_set(-EINVAL,
			      "the pages are the application's, and stay where it put them");
	if (r == 0 && node != GPUTOPO_NODE_NEAR &&
	    !topology_find_node(region->manager->environment->topology, node))
		r = error_set(-EINVAL, "there is no NUMA node %d; gpu-topo show lists them", node);
	if (r == 0) {
		MANAGER_LOCKED(region->manager);

		r = check_unused(region->mappings || region->copies);
		region->node = r == 0 ? node : region->node;
	}
	return r;
}

int gputopo_region_set_group(struct gputopo_region *region, struct gputopo_group *group)
{
	int r = group ? region_check_unmanaged(region) : error_null_argument();

	if (r == 0 && group->manager != region->manager)
		r = error_set(-EINVAL,
			      "the region and the group are of different contexts; use one");
	if (r == 0) {
		MANAGER_LOCKED(region->manager);

		r = check_unused(region->chunks);
		if (r < 0)
			return r;
		group->references++;
		group_drop(region->group);
		region->group = group;
	}
	return r;
}
