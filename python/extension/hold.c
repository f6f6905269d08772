/* SPDX-License-Identifier: MIT */
#include "python/extension/hold.h"

#include "python/extension/handle.h"

struct hold {
	PyObject base;
	PyObject *view; /* a Handle, which each array over the view refers to as well; or NULL */
};

/* The Handles of views whose release has failed, as on a full disk, or came during a capture. */
static PyObject *unreleased;

int to_part(PyObject *tuple, void *result)
{
	struct part *part = result;

	*part = (struct part){ PyTuple_Size(tuple) == 3 };
	if (PyErr_Occurred())
		return 0;
	if (part->is_box)
		return PyArg_ParseTuple(tuple, "O&O&O&", to_sizes, part->box.start, to_sizes,
					part->box.count, to_sizes, part->box.halo);
	return PyArg_ParseTuple(tuple, "O&O&", to_size, &part->offset, to_size, &part->length);
}

static int retire(const struct resource *view)
{
	const int r = resource_wait_for_borrowers(view);

	return r < 0 ? r : gputopo_view_retire(view->pointer);
}

/* A view whose memory something else still refers to is retired, and freed with the last of those.
 */
static int end_view(PyObject *handle)
{
	struct resource *view = handle_resource(handle);
	int r;

	if (resource_is_inherited(view))
		return 0;
	if (Py_REFCNT(handle) > 1)
		return WITHOUT_GIL(retire(view));
	r = WITHOUT_GIL(resource_free_pointer(view));
	if (r == 0)
		view->pointer = NULL;
	return r;
}

void holds_catch_up(void)
{
	resources_free_waiting_views();
	if (!PyList_Size(unreleased) || thread_is_capturing())
		return;
	for (Py_ssize_t left = PyList_Size(unreleased); left > 0; left--) {
		/* Another thread may have taken the rest, while this one was without the GIL. */
		AUTO_OBJECT PyObject *handle = PyObject_CallMethod(unreleased, "pop", "i", 0);

		if (!handle || (end_view(handle) < 0 && PyList_Append(unreleased, handle) < 0))
			PyErr_Clear();
	}
}

static PyObject *hold_acquire(PyObject *self, PyObject *args)
{
	const struct resource *queue = NULL;
	struct hold *hold = (struct hold *)self;
	struct gputopo_view *view = NULL;
	struct gputopo_region *region;
	PyObject *queue_handle, *handle;
	struct gputopo_queue *on;
	unsigned int flags;
	struct part part;
	int r;

	if (!PyArg_ParseTuple(args, "O&OO&I", to_region, &region, &queue_handle, to_part, &part,
			      &flags))
		return NULL;
	if (queue_handle != Py_None)
		queue = handle_expect(queue_handle, RESOURCE_QUEUE);
	if (queue_handle != Py_None && !queue)
		return NULL;
	on = queue ? queue->pointer : NULL;
	holds_catch_up();
	r = WITHOUT_GIL(
		part.is_box ?
			gputopo_region_acquire_box(region, on, &part.box, flags, &view) :
			gputopo_region_acquire(region, on, part.offset, part.length, flags, &view));
	handle = handle_adopt(
		r, (struct resource){ RESOURCE_VIEW, view, 0, queue ? queue->device : NULL }, args);
	if (!handle)
		return NULL;
	Py_CLEAR(hold->view);
	hold->view = handle;
	Py_INCREF(self);
	return self;
}

static PyObject *hold_release(PyObject *self, PyObject *unused)
{
	struct hold *hold = (struct hold *)self;
	/* It leaves the Hold first, so that no other thread finds a view that is being freed. */
	AUTO_OBJECT PyObject *handle = hold->view;
	int r;

	hold->view = NULL;
	if (handle && handle_resource(handle)->is_lent && thread_is_capturing())
		return PyList_Append(unreleased, handle) < 0 ? NULL : none_or_failure(0);
	r = handle ? end_view(handle) : 0;
	if (r == 0)
		return none_or_failure(0);
	Py_INCREF(handle);
	hold->view = handle;
	if (PySequence_Contains(unreleased, handle) == 0 && PyList_Append(unreleased, handle) < 0)
		return NULL;
	return raise_failure(r);
}

static PyObject *hold_enter(PyObject *self, PyObject *unused)
{
	Py_INCREF(self);
	return self;
}

static PyObject *hold_get_view(PyObject *self, PyObject *unused)
{
	PyObject *view = ((struct hold *)self)->view;

	if (!view)
		PyErr_SetString(PyExc_ValueError, "the view has been released; acquire another");
	Py_XINCREF(view);
	return view;
}

static void hold_dealloc(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);
	const freefunc free_object = __extension__(freefunc) PyType_GetSlot(type, Py_tp_free);

	Py_CLEAR(((struct hold *)self)->view);
	free_object(self);
	Py_DECREF(type);
}

PyObject *hold_type_new(void)
{
	static PyMethodDef methods[] = {
		{ "_acquire", hold_acquire, METH_VARARGS },
		{ "_held", hold_get_view, METH_NOARGS },
		{ "__enter__", hold_enter, METH_NOARGS },
		{ "__exit__", hold_release, METH_VARARGS },
		{ "release", hold_release, METH_NOARGS,
		  "Call it once the work on the view is queued. Arrays over it must not be written "
		  "after." },
		{ NULL },
	};
	static PyType_Slot slots[] = { FUNCTION_SLOT(Py_tp_dealloc, hold_dealloc),
				       { Py_tp_methods, methods },
				       { 0 } };
	static PyType_Spec spec = { "gputopo._core.Hold", sizeof(struct hold), 0,
				    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots };

	unreleased = PyList_New(0);
	return unreleased ? PyType_FromSpec(&spec) : NULL;
}

struct range {
	PyObject base;
	PyObject *region; /* a Handle */
	size_t offset, length;
	unsigned int flags;
	PyObject *make_array; /* from an address */
	/* A range mostly comes to the address that it had before, so its last array is kept. */
	PyObject *array;
	void *address;
};

static PyTypeObject *range_type;

static PyObject *range_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	PyObject *region, *make_array;
	size_t offset, length;
	struct range *range;
	unsigned int flags;

	if (!PyArg_ParseTuple(args, "OO&O&IO", &region, to_size, &offset, to_size, &length, &flags,
			      &make_array) ||
	    !handle_expect(region, RESOURCE_REGION))
		return NULL;
	range = (struct range *)PyType_GenericAlloc(type, 0);
	if (!range)
		return NULL;
	Py_INCREF(region);
	Py_INCREF(make_array);
	*range = (struct range){ range->base, region, offset, length, flags, make_array };
	return &range->base;
}

static void range_dealloc(PyObject *self)
{
	struct range *range = (struct range *)self;

	Py_XDECREF(range->array);
	Py_DECREF(range->make_array);
	Py_DECREF(range->region);
	PyObject_Free(self);
	Py_DECREF(range_type);
}

PyObject *range_type_new(void)
{
	static PyType_Slot slots[] = { FUNCTION_SLOT(Py_tp_new, range_new),
				       FUNCTION_SLOT(Py_tp_dealloc, range_dealloc),
				       { 0 } };
	static PyType_Spec spec = { "gputopo._core.Range", sizeof(struct range), 0,
				    Py_TPFLAGS_DEFAULT, slots };

	range_type = (PyTypeObject *)PyType_FromSpec(&spec);
	return (PyObject *)range_type;
}

/* Returns an array over the range. The view is the caller's to release, even after a failure. */
static PyObject *range_acquire(struct range *range, struct gputopo_queue *queue,
			       struct gputopo_view **view)
{
	struct gputopo_region *region = handle_resource(range->region)->pointer;
	int r = WITHOUT_GIL(gputopo_region_acquire(region, queue, range->offset, range->length,
						   range->flags, view));
	PyObject *array, *before;
	void *address;

	if (r < 0)
		return raise_failure(r);
	address = gputopo_view_get_pointer(*view);
	if (address == range->address) {
		Py_INCREF(range->array);
		return range->array;
	}
	array = PyObject_CallFunction(range->make_array, "N", PyLong_FromVoidPtr(address));
	if (!array)
		return NULL;
	before = range->array;
	Py_INCREF(array);
	range->array = array;
	range->address = address;
	Py_XDECREF(before);
	return array;
}

/* A view whose release fails goes to a Handle, which tries again until it succeeds. */
static PyObject *release_all(struct gputopo_view **views, Py_ssize_t count, PyObject *needs,
			     PyObject *result)
{
	while (count--) {
		const int r = views[count] ? WITHOUT_GIL(gputopo_view_release(views[count])) : 0;

		if (r == 0)
			continue;
		if (result)
			raise_failure(r);
		Py_CLEAR(result);
		Py_XDECREF(
			handle_adopt(0, (struct resource){ RESOURCE_VIEW, views[count] }, needs));
	}
	return result;
}

/* Puts the arguments into the new tuple, with an array in place of each Range. */
static bool acquire_all(struct gputopo_queue *queue, PyObject *given, PyObject *arguments,
			struct gputopo_view **views)
{
	for (Py_ssize_t i = 0; i < PyTuple_Size(given); i++) {
		PyObject *argument = PyTuple_GetItem(given, i);

		if (Py_TYPE(argument) == range_type)
			argument = range_acquire((struct range *)argument, queue, &views[i]);
		else
			Py_INCREF(argument);
		if (!argument)
			return false;
		PyTuple_SetItem(arguments, i, argument);
	}
	return true;
}

static PyObject *call_with_views(PyObject *module, PyObject *args)
{
	AUTO_OBJECT PyObject *arguments = NULL;
	PyObject *function, *given, *result = NULL;
	struct gputopo_queue *queue;
	struct gputopo_view **views;
	int finishes;

	if (!PyArg_ParseTuple(args, "O&pOO!", to_queue, &queue, &finishes, &function, &PyTuple_Type,
			      &given))
		return NULL;
	arguments = PyTuple_New(PyTuple_Size(given));
	views = arguments ? calloc((size_t)PyTuple_Size(given) + 1, sizeof(struct gputopo_view *)) :
			    NULL;
	if (!views)
		return PyErr_NoMemory();
	holds_catch_up();
	if (acquire_all(queue, given, arguments, views)) {
		const int r = finishes ? WITHOUT_GIL(gputopo_queue_finish(queue)) : 0;

		result = r < 0 ? raise_failure(r) : PyObject_CallObject(function, arguments);
	}
	result = release_all(views, PyTuple_Size(given), args, result);
	free(views);
	return result;
}

PyMethodDef hold_functions[] = { FUNCTION(call_with_views), { NULL } };
