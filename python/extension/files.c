/* SPDX-License-Identifier: MIT */
/* Open files, and commits. */
#include "python/extension/handle.h"
#include "python/extension/header.h"

/* What opening a file and beginning a commit both take. */
struct named {
	struct gputopo *context;
	const char *path;
	unsigned int flags;
};

static bool named_parse(PyObject *args, struct named *named)
{
	return PyArg_ParseTuple(args, "O&yI", to_context, &named->context, &named->path,
				&named->flags);
}

static PyObject *file_open(PyObject *module, PyObject *args)
{
	struct gputopo_file *file = NULL;
	struct named named;
	int r;

	if (!named_parse(args, &named))
		return NULL;
	r = WITHOUT_GIL(gputopo_file_open(named.context, named.path, named.flags, &file));
	return handle_adopt(r, (struct resource){ RESOURCE_FILE, file }, args);
}

static PyObject *file_wrap(PyObject *module, PyObject *args)
{
	struct gputopo_file *file = NULL;
	struct gputopo *context;
	int descriptor, r;

	if (!PyArg_ParseTuple(args, "O&i", to_context, &context, &descriptor))
		return NULL;
	r = WITHOUT_GIL(gputopo_file_wrap(context, descriptor, &file));
	return handle_adopt(r, (struct resource){ RESOURCE_FILE, file }, args);
}

/* Takes the library's object from a handle that no other thread has. NULL if it has none to end. */
static void *take_pointer(PyObject *handle, enum resource_kind kind)
{
	struct resource *resource = handle_resource(handle);
	void *pointer;

	if (!resource || resource->kind != kind || resource_is_inherited(resource))
		return NULL;
	pointer = resource->pointer;
	resource->pointer = NULL;
	return pointer;
}

static PyObject *file_close(PyObject *module, PyObject *args)
{
	struct gputopo_file *file;
	PyObject *handle;

	if (!PyArg_ParseTuple(args, "O", &handle))
		return NULL;
	file = take_pointer(handle, RESOURCE_FILE);
	return none_or_failure(file ? WITHOUT_GIL(gputopo_file_close(file)) : 0);
}

static PyObject *file_bytes_read(PyObject *module, PyObject *args)
{
	struct gputopo_file_stats stats;
	struct gputopo_file *file;
	int r;

	if (!PyArg_ParseTuple(args, "O&", to_file, &file))
		return NULL;
	r = gputopo_file_get_stats(file, &stats, sizeof(stats));
	if (r < 0)
		return raise_failure(r);
	return PyLong_FromUnsignedLongLong(stats.read_cached + stats.read_in_place +
					   stats.read_direct);
}

static PyObject *commit_begin(PyObject *module, PyObject *args)
{
	struct gputopo_commit *commit = NULL;
	struct named named;
	int r;

	if (!named_parse(args, &named))
		return NULL;
	r = WITHOUT_GIL(gputopo_commit_begin(named.context, named.path, named.flags, &commit));
	return handle_adopt(r, (struct resource){ RESOURCE_COMMIT, commit }, args);
}

static PyObject *commit_add(PyObject *module, PyObject *args)
{
	struct gputopo_file *file = NULL;
	struct gputopo_commit *commit;
	const char *name;
	int r;

	if (!PyArg_ParseTuple(args, "O&y", to_commit, &commit, &name))
		return NULL;
	r = WITHOUT_GIL(gputopo_commit_add(commit, name, &file));
	return handle_adopt(r, (struct resource){ RESOURCE_FILE, file }, args);
}

static PyObject *commit_remove(PyObject *module, PyObject *args)
{
	struct gputopo_commit *commit;
	const char *name;

	if (!PyArg_ParseTuple(args, "O&y", to_commit, &commit, &name))
		return NULL;
	return none_or_failure(gputopo_commit_remove(commit, name));
}

static PyObject *commit_finish(PyObject *module, PyObject *args)
{
	struct gputopo_commit *commit;

	if (!PyArg_ParseTuple(args, "O&", to_commit, &commit))
		return NULL;
	return none_or_failure(WITHOUT_GIL(gputopo_commit_finish(commit)));
}

static PyObject *commit_free(PyObject *module, PyObject *args)
{
	struct resource commit = { RESOURCE_COMMIT };
	PyObject *handle;

	if (!PyArg_ParseTuple(args, "O", &handle))
		return NULL;
	commit.pointer = take_pointer(handle, RESOURCE_COMMIT);
	return none_or_failure(WITHOUT_GIL(resource_free_pointer(&commit)));
}

PyMethodDef file_functions[] = {
	FUNCTION(commit_add),
	FUNCTION(commit_begin),
	FUNCTION(commit_finish),
	FUNCTION(commit_free),
	FUNCTION(commit_remove),
	FUNCTION(file_bytes_read),
	FUNCTION(file_close),
	FUNCTION(file_open),
	FUNCTION(file_wrap),
	FUNCTION(scan_header),
	{ NULL },
};
