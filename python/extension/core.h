/* SPDX-License-Identifier: MIT */
/* What the files of the extension module gputopo._core share. */
#pragma once

/* One build serves Python 3.9 and every later version. */
#define Py_LIMITED_API 0x03090000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <gputopo.h>
#include <stdbool.h>

/* Makes a call that returns an int, and lets Python's other threads run meanwhile. */
#define WITHOUT_GIL(call)                                    \
	__extension__({                                      \
		PyThreadState *state_ = PyEval_SaveThread(); \
		const int result_ = (call);                  \
                                                             \
		PyEval_RestoreThread(state_);                \
		result_;                                     \
	})

/* Python keeps a type's functions in object pointers, which POSIX allows and ISO C does not. */
#define FUNCTION_SLOT(slot, function)                 \
	{                                             \
		slot, __extension__(void *)(function) \
	}

/* An entry of a table of functions, whose name in Python is its name here. */
#define FUNCTION(name)                    \
	{                                 \
#name, name, METH_VARARGS \
	}

static inline void object_drop(PyObject **object)
{
	Py_XDECREF(*object);
}

#define AUTO_OBJECT __attribute__((cleanup(object_drop)))

/* Raises the library's last failure as an OSError, and returns NULL. */
PyObject *raise_failure(int code);

/* Returns None, or raises the failure if the result is negative. */
PyObject *none_or_failure(int result);

/* Converters for "O&". Unlike PyArg_ParseTuple()'s own, these refuse a number that does not fit. */
int to_size(PyObject *number, void *size);
int to_address(PyObject *number, void *pointer);

/* Converts a tuple of up to three numbers into an array of three, and leaves the rest alone. */
int to_sizes(PyObject *tuple, void *sizes);

extern PyMethodDef checkpoint_functions[], device_functions[], dlpack_functions[], file_functions[],
	handle_functions[], hold_functions[], memory_functions[], region_functions[],
	sleep_functions[], transfer_functions[];
