/* SPDX-License-Identifier: MIT */
/* Regions and their checkpoints. */
#include <gputopo-checkpoint.h>

#include "python/extension/handle.h"
#include "python/extension/hold.h"
#include "python/extension/wait.h"

static PyObject *region_new(PyObject *module, PyObject *args)
{
	struct gputopo_region *region = NULL;
	struct gputopo *context;
	unsigned int flags = 0;
	size_t size;
	int r;

	if (!PyArg_ParseTuple(args, "O&O&|I", to_context, &context, to_size, &size, &flags))
		return NULL;
	resources_free_waiting();
	r = WITHOUT_GIL(gputopo_region_new(context, size, flags, &region));
	return handle_adopt(r, (struct resource){ RESOURCE_REGION, region }, args);
}

static PyObject *region_wrap(PyObject *module, PyObject *args)
{
	struct gputopo_region *region = NULL;
	struct gputopo *context;
	unsigned int flags;
	PyObject *owner;
	void *memory;
	size_t size;
	int r;

	if (!PyArg_ParseTuple(args, "O&O&O&IO", to_context, &context, to_address, &memory, to_size,
			      &size, &flags, &owner))
		return NULL;
	r = WITHOUT_GIL(gputopo_region_wrap(context, memory, size, flags, &region));
	return handle_adopt(
		r, (struct resource){ RESOURCE_REGION, region, flags & GPUTOPO_WRITE ? size : 0 },
		args);
}

static PyObject *region_open(PyObject *module, PyObject *args)
{
	struct gputopo_region *region = NULL;
	struct gputopo_file *file;
	size_t offset, size;
	unsigned int flags;
	int r;

	if (!PyArg_ParseTuple(args, "O&O&O&I", to_file, &file, to_size, &offset, to_size, &size,
			      &flags))
		return NULL;
	r = WITHOUT_GIL(gputopo_region_open(file, offset, size, flags, &region));
	return handle_adopt(r, (struct resource){ RESOURCE_REGION, region }, args);
}

static PyObject *region_set_shape(PyObject *module, PyObject *args)
{
	struct gputopo_shape shape = { 0 };
	struct gputopo_region *region;
	int is_fortran;

	if (!PyArg_ParseTuple(args, "O&ipO&O&O&", to_region, &region, &shape.dimensions,
			      &is_fortran, to_size, &shape.element_size, to_sizes, shape.extent,
			      to_sizes, shape.tile))
		return NULL;
	shape.order = is_fortran ? GPUTOPO_ORDER_FORTRAN : GPUTOPO_ORDER_C;
	return none_or_failure(WITHOUT_GIL(gputopo_region_set_shape(region, &shape)));
}

static PyObject *region_set_chunk_size(PyObject *module, PyObject *args)
{
	struct gputopo_region *region;
	size_t size;
	int r;

	if (!PyArg_ParseTuple(args, "O&O&", to_region, &region, to_size, &size))
		return NULL;
	r = WITHOUT_GIL(gputopo_region_set_chunk_size(region, size));
	return r < 0 ? raise_failure(r) : PyLong_FromSize_t(gputopo_region_get_chunk_size(region));
}

static int to_group(PyObject *object, void *group)
{
	const struct resource *resource = handle_expect(object, RESOURCE_GROUP);

	if (resource)
		*(struct gputopo_group **)group = resource->pointer;
	return resource != NULL;
}

static PyObject *group_new(PyObject *module, PyObject *args)
{
	struct gputopo_group *group = NULL;
	struct gputopo *context;
	int r;

	if (!PyArg_ParseTuple(args, "O&", to_context, &context))
		return NULL;
	r = WITHOUT_GIL(gputopo_group_new(context, &group));
	return handle_adopt(r, (struct resource){ RESOURCE_GROUP, group }, args);
}

static PyObject *region_set_group(PyObject *module, PyObject *args)
{
	struct gputopo_region *region;
	struct gputopo_group *group;

	if (!PyArg_ParseTuple(args, "O&O&", to_region, &region, to_group, &group))
		return NULL;
	return none_or_failure(WITHOUT_GIL(gputopo_region_set_group(region, group)));
}

/* The arguments are a group, a device or None, and a size. */
static PyObject *call_on_group(PyObject *args,
			       int (*function)(struct gputopo_group *group,
					       struct gputopo_device *device, size_t size))
{
	struct gputopo_device *device = NULL;
	struct gputopo_group *group;
	PyObject *side;
	size_t size;

	if (!PyArg_ParseTuple(args, "O&OO&", to_group, &group, &side, to_size, &size) ||
	    (side != Py_None && !to_device(side, &device)))
		return NULL;
	return none_or_failure(WITHOUT_GIL(function(group, device, size)));
}

static PyObject *group_set_budget(PyObject *module, PyObject *args)
{
	return call_on_group(args, gputopo_group_set_budget);
}

static PyObject *group_get_host_budget(PyObject *module, PyObject *args)
{
	struct gputopo_group *group;
	size_t size = 0;
	int r;

	if (!PyArg_ParseTuple(args, "O&", to_group, &group))
		return NULL;
	r = WITHOUT_GIL(gputopo_group_get_budget(group, NULL, &size));
	return r < 0 ? raise_failure(r) : PyLong_FromSize_t(size);
}

static PyObject *group_keep_resident(PyObject *module, PyObject *args)
{
	return call_on_group(args, gputopo_group_keep_resident);
}

static int copy_part(struct gputopo_region *region, const struct part *part,
		     struct gputopo_place host, bool writes)
{
	if (part->is_box)
		return (writes ? gputopo_region_write_box : gputopo_region_read_box)(
			region, NULL, &part->box, host, NULL, 0, NULL);
	return (writes ? gputopo_region_write : gputopo_region_read)(region, NULL, part->offset,
								     part->length, host, 0, NULL);
}

static PyObject *region_copy(PyObject *module, PyObject *args)
{
	struct gputopo_region *region;
	struct part part;
	void *host;
	int writes;

	if (!PyArg_ParseTuple(args, "O&O&O&p", to_region, &region, to_part, &part, to_address,
			      &host, &writes))
		return NULL;
	holds_catch_up();
	return none_or_failure(
		WITHOUT_GIL(copy_part(region, &part, gputopo_place_at(host), writes)));
}

static PyObject *region_get_stats(PyObject *module, PyObject *args)
{
	struct gputopo_region_stats stats;
	struct gputopo_region *region;
	int r;

	if (!PyArg_ParseTuple(args, "O&", to_region, &region))
		return NULL;
	r = WITHOUT_GIL(gputopo_region_get_stats(region, &stats, sizeof(stats)));
	if (r < 0)
		return raise_failure(r);
	return PyBytes_FromStringAndSize((const char *)&stats, sizeof(stats));
}

static PyObject *view_get_stride(PyObject *module, PyObject *args)
{
	const struct resource *view;
	PyObject *handle;
	int dimension;

	if (!PyArg_ParseTuple(args, "Oi", &handle, &dimension))
		return NULL;
	view = handle_expect(handle, RESOURCE_VIEW);
	return view ? PyLong_FromSize_t(gputopo_view_get_stride(view->pointer, dimension)) : NULL;
}

static PyObject *region_flush(PyObject *module, PyObject *args)
{
	struct gputopo_region *region;

	if (!PyArg_ParseTuple(args, "O&", to_region, &region))
		return NULL;
	holds_catch_up();
	return none_or_failure(WITHOUT_GIL(gputopo_region_flush(region)));
}

static PyObject *context_flush(PyObject *module, PyObject *args)
{
	struct gputopo *context;

	if (!PyArg_ParseTuple(args, "O&", to_context, &context))
		return NULL;
	holds_catch_up();
	return none_or_failure(WITHOUT_GIL(gputopo_flush(context)));
}

/* Takes a tuple of the type, the element size, whether the order is Fortran's, and the shape. */
static int to_whole_array(PyObject *tuple, void *data)
{
	struct gputopo_array *array = data;
	PyObject *shape;
	int is_fortran;

	if (!PyArg_ParseTuple(tuple, "sO&pO!", &array->type, to_size, &array->element_size,
			      &is_fortran, &PyTuple_Type, &shape))
		return 0;
	array->order = is_fortran ? GPUTOPO_ORDER_FORTRAN : GPUTOPO_ORDER_C;
	array->dimensions = (int)PyTuple_Size(shape);
	for (int i = 0; i < array->dimensions && i < GPUTOPO_DIMENSIONS_MAX; i++)
		if (!to_size(PyTuple_GetItem(shape, i), &array->extent[i]))
			return 0;
	return 1;
}

static PyObject *region_restore(PyObject *module, PyObject *args)
{
	struct gputopo_region *region;
	struct gputopo_array array = { NULL };
	const char *path;

	if (!PyArg_ParseTuple(args, "O&yO&", to_region, &region, &path, to_whole_array, &array))
		return NULL;
	holds_catch_up();
	return none_or_failure(WITHOUT_GIL(gputopo_region_restore_as(region, &array, path)));
}

static PyObject *region_checkpoint(PyObject *module, PyObject *args)
{
	struct gputopo_checkpoint *checkpoint = NULL;
	struct gputopo_region *region;
	struct gputopo_array array = { NULL };
	const char *path;
	int r;

	if (!PyArg_ParseTuple(args, "O&yO&", to_region, &region, &path, to_whole_array, &array))
		return NULL;
	holds_catch_up();
	r = WITHOUT_GIL(gputopo_region_checkpoint_as(region, &array, path, 0, &checkpoint));
	return handle_adopt(r, (struct resource){ RESOURCE_CHECKPOINT, checkpoint }, args);
}

static int to_checkpoint(PyObject *object, void *resource)
{
	*(struct resource **)resource = handle_expect(object, RESOURCE_CHECKPOINT);
	return *(struct resource **)resource != NULL;
}

/* A failure that was returned here is not printed again when the checkpoint is freed. */
static int poll_checkpoint(void *data)
{
	struct resource *checkpoint = data;
	const int r = gputopo_checkpoint_poll(checkpoint->pointer);

	if (r < 0)
		checkpoint->has_told_failure = true;
	return r;
}

static PyObject *checkpoint_poll(PyObject *module, PyObject *args)
{
	struct resource *checkpoint;
	int r;

	if (!PyArg_ParseTuple(args, "O&", to_checkpoint, &checkpoint))
		return NULL;
	r = WITHOUT_GIL(poll_checkpoint(checkpoint));
	return r < 0 ? raise_failure(r) : PyBool_FromLong(r);
}

static PyObject *checkpoint_wait(PyObject *module, PyObject *args)
{
	struct resource *checkpoint;

	if (!PyArg_ParseTuple(args, "O&", to_checkpoint, &checkpoint))
		return NULL;
	return wait_until(poll_checkpoint, checkpoint);
}

PyMethodDef region_functions[] = {
	FUNCTION(checkpoint_poll),     FUNCTION(checkpoint_wait),
	FUNCTION(context_flush),       FUNCTION(group_get_host_budget),
	FUNCTION(group_keep_resident), FUNCTION(group_new),
	FUNCTION(group_set_budget),    FUNCTION(region_checkpoint),
	FUNCTION(region_copy),	       FUNCTION(region_flush),
	FUNCTION(region_get_stats),    FUNCTION(region_new),
	FUNCTION(region_open),	       FUNCTION(region_set_group),
	FUNCTION(region_restore),      FUNCTION(region_set_chunk_size),
	FUNCTION(region_set_shape),    FUNCTION(region_wrap),
	FUNCTION(view_get_stride),     { NULL },
};
