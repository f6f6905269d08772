/* SPDX-License-Identifier: MIT */
/*
 * Sleep groups, as allocators for PyTorch's memory pools. PyTorch calls those from any thread while
 * it holds a lock, so they must not need the GIL. It passes them no argument of ours, so each group
 * has a slot with a pair of functions of its own.
 */
#include <stdatomic.h>

#include "python/extension/handle.h"

#define SLOTS 256

/* A slot changes only under the GIL, and only while PyTorch has no memory or pool of it. */
static struct slot {
	struct gputopo_sleep_group *group;
	struct gputopo *context;
	PyObject *context_handle;
	char backend[16];
	bool is_abandoned;
	atomic_size_t allocations;
} slots[SLOTS];

/* PyTorch reports any failure to allocate as a lack of memory, so the true cause is kept. */
static _Thread_local struct {
	int code;
	char message[512];
} failure;

static void *allocate(struct slot *slot, size_t size, int index)
{
	struct gputopo_device *device;
	void *pointer = NULL;
	int r = gputopo_device_open_index(slot->context, slot->backend, index, &device);

	if (r == 0)
		r = gputopo_sleep_group_alloc(slot->group, device, size, 0, &pointer);
	slot->allocations += r == 0;
	failure.code = r == -ENOMEM ? 0 : r;
	if (failure.code)
		snprintf(failure.message, sizeof(failure.message), "%s", gputopo_error_message());
	return pointer;
}

/* PyTorch counts on the wait that cudaFree() makes. If that fails, the memory has to stay. */
static void release(struct slot *slot, void *pointer, int index)
{
	struct gputopo_device *device;
	int r = gputopo_device_open_index(slot->context, slot->backend, index, &device);

	if (r == 0 && gputopo_device_can(device, GPUTOPO_CAN_FINISH))
		r = gputopo_device_finish(device);
	if (r == 0 && gputopo_sleep_group_release(slot->group, pointer) == 0)
		slot->allocations--;
}

/* clang-format off */
#define SIXTEEN(X, high) \
	X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7) \
	X(high##8) X(high##9) X(high##a) X(high##b) X(high##c) X(high##d) X(high##e) X(high##f)
#define EACH_SLOT(X) \
	SIXTEEN(X, 0x0) SIXTEEN(X, 0x1) SIXTEEN(X, 0x2) SIXTEEN(X, 0x3) \
	SIXTEEN(X, 0x4) SIXTEEN(X, 0x5) SIXTEEN(X, 0x6) SIXTEEN(X, 0x7) \
	SIXTEEN(X, 0x8) SIXTEEN(X, 0x9) SIXTEEN(X, 0xa) SIXTEEN(X, 0xb) \
	SIXTEEN(X, 0xc) SIXTEEN(X, 0xd) SIXTEEN(X, 0xe) SIXTEEN(X, 0xf)
/* clang-format on */

#define DEFINE_ALLOCATOR(number)                                                          \
	static void *allocate_##number(size_t size, int index, void *stream)              \
	{                                                                                 \
		return allocate(&slots[number], size, index);                             \
	}                                                                                 \
	static void release_##number(void *pointer, size_t size, int index, void *stream) \
	{                                                                                 \
		release(&slots[number], pointer, index);                                  \
	}
#define LIST_ALLOCATOR(number) { allocate_##number, release_##number },

EACH_SLOT(DEFINE_ALLOCATOR)

static const struct {
	void *(*allocate)(size_t size, int index, void *stream);
	void (*release)(void *pointer, size_t size, int index, void *stream);
} allocators[SLOTS] = { EACH_SLOT(LIST_ALLOCATOR) };

/* Converts the number of a slot to its group, and -1 to NULL. */
static int to_group(PyObject *number, void *result)
{
	const long index = PyLong_AsLong(number);
	struct gputopo_sleep_group **group = result;

	*group = index >= 0 && index < SLOTS ? slots[index].group : NULL;
	if (!*group && index != -1)
		PyErr_SetString(PyExc_ValueError, "that slot has no sleep group");
	return !PyErr_Occurred();
}

static void free_abandoned(void)
{
	for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
		if (!slot->is_abandoned || slot->allocations)
			continue;
		gputopo_sleep_group_free(slot->group);
		slot->group = NULL;
		slot->is_abandoned = false;
		Py_CLEAR(slot->context_handle);
	}
}

static PyObject *sleep_group_new(PyObject *module, PyObject *args)
{
	struct gputopo *context;
	const char *backend;
	int index = 0, r;

	if (!PyArg_ParseTuple(args, "O&s", to_context, &context, &backend))
		return NULL;
	free_abandoned();
	while (index < SLOTS && slots[index].group)
		index++;
	if (index == SLOTS)
		return PyErr_Format(
			PyExc_RuntimeError,
			"a process can have %d sleep groups; delete some with their tensors, and call torch.cuda.empty_cache()",
			SLOTS);
	r = gputopo_sleep_group_new(context, 0, &slots[index].group);
	if (r < 0)
		return raise_failure(r);
	slots[index].context = context;
	slots[index].context_handle = PyTuple_GetItem(args, 0);
	Py_INCREF(slots[index].context_handle);
	snprintf(slots[index].backend, sizeof(slots[index].backend), "%s", backend);
	return Py_BuildValue("iKK", index, (unsigned long long)allocators[index].allocate,
			     (unsigned long long)allocators[index].release);
}

static PyObject *sleep_group_abandon(PyObject *module, PyObject *args)
{
	unsigned char index;

	if (!PyArg_ParseTuple(args, "b", &index))
		return NULL;
	slots[index].is_abandoned = true;
	return none_or_failure(0);
}

static PyObject *sleep_group_set_storage(PyObject *module, PyObject *args)
{
	struct gputopo_sleep_group *group;
	const char *folder;
	Py_ssize_t length;
	size_t limit;

	if (!PyArg_ParseTuple(args, "O&O&z#", to_group, &group, to_size, &limit, &folder, &length))
		return NULL;
	return none_or_failure(WITHOUT_GIL(gputopo_sleep_group_set_storage(group, limit, folder)));
}

static int change(struct gputopo_sleep_group *to_sleep, struct gputopo_sleep_group *to_wake,
		  unsigned int flags)
{
	if (to_sleep && to_wake)
		return gputopo_sleep_group_swap(to_sleep, to_wake, flags);
	return to_sleep ? gputopo_sleep_group_sleep(to_sleep, flags) :
			  gputopo_sleep_group_wake(to_wake, flags);
}

static PyObject *sleep_group_change(PyObject *module, PyObject *args)
{
	struct gputopo_sleep_group *to_sleep, *to_wake;
	int discards, keeps_copy;

	if (!PyArg_ParseTuple(args, "O&O&pp", to_group, &to_sleep, to_group, &to_wake, &discards,
			      &keeps_copy))
		return NULL;
	resources_free_waiting();
	return none_or_failure(WITHOUT_GIL(
		change(to_sleep, to_wake,
		       (discards ? GPUTOPO_DISCARD : 0U) | (keeps_copy ? GPUTOPO_KEEP_COPY : 0U))));
}

static PyObject *sleep_group_drop_copy(PyObject *module, PyObject *args)
{
	struct gputopo_sleep_group *group;

	if (!PyArg_ParseTuple(args, "O&", to_group, &group))
		return NULL;
	return none_or_failure(WITHOUT_GIL(gputopo_sleep_group_drop_copy(group)));
}

/* It keeps the GIL, since taking that back for each of many tensors could cost milliseconds. */
static PyObject *sleep_group_contains(PyObject *module, PyObject *args)
{
	struct gputopo_sleep_group *group;
	void *address;
	int r;

	if (!PyArg_ParseTuple(args, "O&O&", to_group, &group, to_address, &address))
		return NULL;
	r = gputopo_sleep_group_contains(group, address);
	return r < 0 ? raise_failure(r) : PyBool_FromLong(r);
}

static PyObject *sleep_group_get_stats(PyObject *module, PyObject *args)
{
	struct gputopo_sleep_group *group;
	struct gputopo_sleep_stats stats;
	int r;

	if (!PyArg_ParseTuple(args, "O&", to_group, &group))
		return NULL;
	r = WITHOUT_GIL(gputopo_sleep_group_get_stats(group, NULL, &stats, sizeof(stats)));
	return r < 0 ? raise_failure(r) :
		       Py_BuildValue("KKKKKKKKKK", stats.is_asleep, stats.bytes, stats.bytes_asleep,
				     stats.host_bytes, stats.file_bytes, stats.bytes_saved,
				     stats.bytes_unchanged, stats.bytes_zero,
				     stats.bytes_downloaded, stats.bytes_uploaded);
}

static PyObject *sleep_group_raise_failure(PyObject *module, PyObject *args)
{
	const int code = failure.code;

	failure.code = 0;
	return none_or_failure(code ? gputopo_error_set(code, failure.message) : 0);
}

/* A program has millions of objects, and isinstance() would run code of theirs. Most are built in.
 */
static PyObject *instances_of(PyObject *module, PyObject *args)
{
	PyObject *objects, *found;
	PyTypeObject *type;

	if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &objects, &PyType_Type, &type))
		return NULL;
	found = PyList_New(0);
	for (Py_ssize_t i = 0; found && i < PyList_Size(objects); i++) {
		PyObject *object = PyList_GetItem(objects, i);

		if (PyType_GetFlags(Py_TYPE(object)) & Py_TPFLAGS_HEAPTYPE &&
		    PyObject_TypeCheck(object, type) && PyList_Append(found, object) < 0)
			Py_CLEAR(found);
	}
	return found;
}

PyMethodDef sleep_functions[] = {
	FUNCTION(instances_of),
	FUNCTION(sleep_group_abandon),
	FUNCTION(sleep_group_change),
	FUNCTION(sleep_group_contains),
	FUNCTION(sleep_group_drop_copy),
	FUNCTION(sleep_group_get_stats),
	FUNCTION(sleep_group_new),
	FUNCTION(sleep_group_raise_failure),
	FUNCTION(sleep_group_set_storage),
	{ NULL },
};
