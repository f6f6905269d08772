/* SPDX-License-Identifier: MIT */
/* Checkpoints of many arrays and ranks. A capsule owns a rank's share, or an open record. */
#include "python/extension/handle.h"
#include "python/extension/wait.h"

#include <gputopo-checkpoint.h>
#include <unistd.h>

#define SHARE "gputopo share"
#define RECORD "gputopo record"

/* Boxes over another library's memory. Each one on a device has a buffer of its own. */
struct boxes {
	struct gputopo_array *arrays;
	size_t count;
};

struct share {
	struct gputopo_checkpoint *checkpoint;
	struct gputopo_event *copied;
	struct boxes boxes;
	pid_t process;
};

static int to_dimensions(PyObject *tuple, size_t *sizes, struct gputopo_array *array)
{
	const Py_ssize_t count = PyTuple_Size(tuple);

	if (count > GPUTOPO_DIMENSIONS_MAX)
		PyErr_Format(PyExc_ValueError, "'%s' has more than %d dimensions; reshape it",
			     array->name, GPUTOPO_DIMENSIONS_MAX);
	if (count < 0 || count > GPUTOPO_DIMENSIONS_MAX)
		return 0;
	array->dimensions = (int)count;
	for (Py_ssize_t i = 0; i < count; i++)
		if (!to_size(PyTuple_GetItem(tuple, i), &sizes[i]))
			return 0;
	return 1;
}

/* The array borrows the tuple's texts. */
static bool box_parse(PyObject *tuple, struct gputopo_array *array)
{
	PyObject *extent, *start, *count, *base;
	struct gputopo_device *device;
	void *address;
	size_t size;
	int r;

	if (!PyArg_ParseTuple(tuple, "ssO&OOOOO&", &array->name, &array->type, to_size,
			      &array->element_size, &extent, &start, &count, &base, to_address,
			      &address) ||
	    !to_dimensions(start, array->start, array) ||
	    !to_dimensions(count, array->count, array) ||
	    !to_dimensions(extent, array->extent, array))
		return false;
	size = array->element_size;
	for (int i = 0; i < array->dimensions; i++)
		size *= array->count[i];
	if (base == Py_None || size == 0) {
		array->memory = gputopo_place_at(size ? address : array);
		return true;
	}
	if (!to_device(base, &device))
		return false;
	r = gputopo_buffer_wrap(device, address, size, &array->memory.buffer);
	if (r < 0)
		raise_failure(r);
	return r == 0;
}

static bool boxes_parse(PyObject *list, struct boxes *boxes)
{
	const size_t count = (size_t)PyList_Size(list);

	boxes->arrays = calloc(count + 1, sizeof(*boxes->arrays));
	if (!boxes->arrays) {
		PyErr_NoMemory();
		return false;
	}
	for (; boxes->count < count; boxes->count++)
		if (!box_parse(PyList_GetItem(list, (Py_ssize_t)boxes->count),
			       &boxes->arrays[boxes->count]))
			return false;
	return true;
}

static void boxes_clear(struct boxes *boxes)
{
	for (size_t i = 0; i < boxes->count; i++)
		if (boxes->arrays[i].memory.buffer)
			gputopo_buffer_free(boxes->arrays[i].memory.buffer, NULL);
	free(boxes->arrays);
}

/* The capsule keeps the arguments of its call alive, and with them the context. */
static PyObject *capsule_new(void *pointer, const char *name, PyCapsule_Destructor destroy,
			     PyObject *needs)
{
	PyObject *capsule = PyCapsule_New(pointer, name, destroy);

	if (capsule) {
		Py_INCREF(needs);
		PyCapsule_SetContext(capsule, needs);
	}
	return capsule;
}

static int share_free(struct share *share)
{
	if (share->copied)
		gputopo_event_free(share->copied);
	if (share->checkpoint)
		gputopo_checkpoint_free(share->checkpoint);
	boxes_clear(&share->boxes);
	return 0;
}

static void share_destroy(PyObject *capsule)
{
	struct share *share = PyCapsule_GetPointer(capsule, SHARE);

	/* A forked child has none of the threads that would end the checkpoint. */
	if (share->process == getpid())
		WITHOUT_GIL(share_free(share));
	free(share);
	Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static int to_share(PyObject *capsule, void *share)
{
	*(struct share **)share = PyCapsule_GetPointer(capsule, SHARE);
	return *(struct share **)share != NULL;
}

static PyObject *share_begin(PyObject *module, PyObject *args)
{
	AUTO_OBJECT PyObject *capsule = NULL;
	struct gputopo *context;
	struct share *share;
	const char *folder;
	int rank, ranks, r;
	long long step;

	if (!PyArg_ParseTuple(args, "O&yLii", to_context, &context, &folder, &step, &rank, &ranks))
		return NULL;
	share = calloc(1, sizeof(*share));
	if (!share)
		return PyErr_NoMemory();
	capsule = capsule_new(share, SHARE, share_destroy, args);
	if (!capsule) {
		free(share);
		return NULL;
	}
	share->process = getpid();
	r = WITHOUT_GIL(
		gputopo_checkpoint_begin(context, folder, step, rank, ranks, &share->checkpoint));
	if (r < 0)
		return raise_failure(r);
	return Py_BuildValue("Os", capsule, gputopo_checkpoint_get_file(share->checkpoint));
}

/* Returns the offset of the header. */
static PyObject *add_framed(struct gputopo_checkpoint *checkpoint,
			    const struct gputopo_array *array, PyObject *frame)
{
	Py_ssize_t header_size, trailer_size;
	const char *header, *trailer;
	int64_t offset, r;
	int is_deferred;

	if (!frame || !PyArg_ParseTuple(frame, "y#y#p", &header, &header_size, &trailer,
					&trailer_size, &is_deferred))
		return NULL;
	r = offset = gputopo_checkpoint_add_bytes(checkpoint, header, (size_t)header_size);
	if (r >= 0)
		r = gputopo_checkpoint_add(checkpoint, array, is_deferred ? GPUTOPO_ASYNC : 0);
	if (r >= 0)
		r = gputopo_checkpoint_add_bytes(checkpoint, trailer, (size_t)trailer_size);
	return r < 0 ? raise_failure((int)r) : PyLong_FromLongLong(offset);
}

static PyObject *share_fill(PyObject *module, PyObject *args)
{
	PyObject *boxes, *frames, *offsets;
	struct share *share;

	if (!PyArg_ParseTuple(args, "O&O!O!", to_share, &share, &PyList_Type, &boxes, &PyList_Type,
			      &frames))
		return NULL;
	if (share->boxes.arrays)
		return PyErr_Format(PyExc_ValueError, "the share has its boxes already");
	offsets = boxes_parse(boxes, &share->boxes) ? PyList_New(PyList_Size(boxes)) : NULL;
	for (Py_ssize_t i = 0; offsets && i < PyList_Size(offsets); i++) {
		PyObject *offset = add_framed(share->checkpoint, &share->boxes.arrays[i],
					      PyList_GetItem(frames, i));

		if (!offset || PyList_SetItem(offsets, i, offset) < 0)
			Py_CLEAR(offsets);
	}
	return offsets;
}

static PyObject *share_set_budget(PyObject *module, PyObject *args)
{
	struct gputopo_device *device = NULL;
	struct share *share;
	PyObject *base;
	size_t bytes;

	if (!PyArg_ParseTuple(args, "O&OO&", to_share, &share, &base, to_size, &bytes) ||
	    (base != Py_None && !to_device(base, &device)))
		return NULL;
	return none_or_failure(gputopo_checkpoint_set_budget(share->checkpoint, device, bytes));
}

static PyObject *share_start(PyObject *module, PyObject *args)
{
	struct gputopo_queue *queue;
	struct share *share;

	if (!PyArg_ParseTuple(args, "O&O&", to_share, &share, to_queue, &queue))
		return NULL;
	return none_or_failure(
		WITHOUT_GIL(gputopo_checkpoint_start(share->checkpoint, queue, 0, &share->copied)));
}

/* After a failure nothing reads the memory either, and share_wait() reports that. */
static int poll_copied(void *share)
{
	struct gputopo_event *copied = ((struct share *)share)->copied;

	return !copied || gputopo_event_poll(copied) != 0;
}

static PyObject *share_wait_until_copied(PyObject *module, PyObject *args)
{
	struct share *share;

	if (!PyArg_ParseTuple(args, "O&", to_share, &share))
		return NULL;
	return wait_until(poll_copied, share);
}

static PyObject *share_wait(PyObject *module, PyObject *args)
{
	struct share *share;

	if (!PyArg_ParseTuple(args, "O&", to_share, &share))
		return NULL;
	return none_or_failure(WITHOUT_GIL(gputopo_checkpoint_wait(share->checkpoint)));
}

static PyObject *share_commit(PyObject *module, PyObject *args)
{
	struct share *share;

	if (!PyArg_ParseTuple(args, "O&", to_share, &share))
		return NULL;
	return none_or_failure(WITHOUT_GIL(gputopo_checkpoint_commit(share->checkpoint)));
}

static PyObject *checkpoint_get_spare_memory(PyObject *module, PyObject *args)
{
	struct gputopo_device *device;
	size_t needed, bytes;
	int r;

	if (!PyArg_ParseTuple(args, "O&O&", to_device, &device, to_size, &needed))
		return NULL;
	r = WITHOUT_GIL(gputopo_checkpoint_get_spare_memory(device, needed, &bytes));
	return r < 0 ? raise_failure(r) : PyLong_FromSize_t(bytes);
}

static PyObject *checkpoint_prune(PyObject *module, PyObject *args)
{
	struct gputopo *context;
	const char *folder;
	long long step;
	size_t keep;

	if (!PyArg_ParseTuple(args, "O&yLO&", to_context, &context, &folder, &step, to_size, &keep))
		return NULL;
	return none_or_failure(WITHOUT_GIL(gputopo_checkpoint_prune(context, folder, step, keep)));
}

static int is_step_whole(struct gputopo *context, const char *folder, int64_t step, bool reads)
{
	return gputopo_checkpoint_find(context, folder, step, reads ? GPUTOPO_READ : 0) == step;
}

static PyObject *checkpoint_is_whole(PyObject *module, PyObject *args)
{
	struct gputopo *context;
	const char *folder;
	long long step;
	int reads;

	if (!PyArg_ParseTuple(args, "O&yLp", to_context, &context, &folder, &step, &reads))
		return NULL;
	return PyBool_FromLong(WITHOUT_GIL(is_step_whole(context, folder, step, reads)));
}

static void record_destroy(PyObject *capsule)
{
	gputopo_restore_free(PyCapsule_GetPointer(capsule, RECORD));
	Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static int to_record(PyObject *capsule, void *restore)
{
	*(struct gputopo_restore **)restore = PyCapsule_GetPointer(capsule, RECORD);
	return *(struct gputopo_restore **)restore != NULL;
}

static PyObject *record_open(PyObject *module, PyObject *args)
{
	struct gputopo_restore *restore;
	struct gputopo *context;
	const char *folder;
	PyObject *capsule;
	long long step;
	int r;

	if (!PyArg_ParseTuple(args, "O&yL", to_context, &context, &folder, &step))
		return NULL;
	r = WITHOUT_GIL(gputopo_restore_open(context, folder, step, &restore));
	if (r < 0)
		return raise_failure(r);
	capsule = capsule_new(restore, RECORD, record_destroy, args);
	if (!capsule)
		gputopo_restore_free(restore);
	return capsule;
}

static PyObject *record_get_array(PyObject *module, PyObject *args)
{
	struct gputopo_restore *restore;
	struct gputopo_array array;
	PyObject *extent;
	size_t index;
	int r;

	if (!PyArg_ParseTuple(args, "O&O&", to_record, &restore, to_size, &index))
		return NULL;
	r = gputopo_restore_get_array(restore, index, &array);
	if (r < 0)
		return none_or_failure(r == -ENODATA ? 0 : r);
	extent = PyTuple_New(array.dimensions);
	for (int i = 0; extent && i < array.dimensions; i++) {
		PyObject *size = PyLong_FromSize_t(array.extent[i]);

		if (!size || PyTuple_SetItem(extent, i, size) < 0)
			Py_CLEAR(extent);
	}
	return Py_BuildValue("szN", array.name, array.type, extent);
}

static PyObject *record_read(PyObject *module, PyObject *args)
{
	__attribute__((cleanup(boxes_clear))) struct boxes boxes = { NULL };
	struct gputopo_restore *restore;
	struct gputopo_queue *queue;
	PyObject *list;

	if (!PyArg_ParseTuple(args, "O&O&O!", to_record, &restore, to_queue, &queue, &PyList_Type,
			      &list) ||
	    !boxes_parse(list, &boxes))
		return NULL;
	return none_or_failure(
		WITHOUT_GIL(gputopo_restore_read(restore, queue, boxes.arrays, boxes.count, 0)));
}

static void exit_with_failure(void)
{
	exit(EXIT_FAILURE);
}

/* Python has no way for an exit handler to set the status and still let the others run. */
static PyObject *fail_at_exit(PyObject *module, PyObject *args)
{
	return PyBool_FromLong(Py_AtExit(exit_with_failure) == 0);
}

PyMethodDef checkpoint_functions[] = {
	FUNCTION(checkpoint_get_spare_memory),
	FUNCTION(checkpoint_is_whole),
	FUNCTION(checkpoint_prune),
	FUNCTION(fail_at_exit),
	FUNCTION(record_get_array),
	FUNCTION(record_open),
	FUNCTION(record_read),
	FUNCTION(share_begin),
	FUNCTION(share_commit),
	FUNCTION(share_fill),
	FUNCTION(share_set_budget),
	FUNCTION(share_start),
	FUNCTION(share_wait),
	FUNCTION(share_wait_until_copied),
	{ NULL },
};
