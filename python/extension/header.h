/* SPDX-License-Identifier: MIT */
/*
 * Reads the tensors of a safetensors header that is spelled just as safetensors writes it, in less
 * time than a JSON parser takes. It judges nothing: any other header is left to _format.py.
 */
#pragma once

#include "python/extension/core.h"

/* No number of this many digits overflows, even when the length of a header is added. */
#define DIGITS_MOST 18

struct scanner {
	const char *at, *end;
	size_t start; /* of the tensors' bytes in the file */
	PyObject *form_of, *last_form; /* the first takes the text of a dtype and a shape */
	const char *last_text;
	size_t last_length;
};

static bool scan_word(struct scanner *scanner, const char *word)
{
	const size_t length = strlen(word);

	if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
		return false;
	scanner->at += length;
	return true;
}

static bool scan_number(struct scanner *scanner, unsigned long long *number)
{
	const char *first = scanner->at;

	*number = 0;
	while (scanner->at < scanner->end && scanner->at < first + DIGITS_MOST &&
	       *scanner->at >= '0' && *scanner->at <= '9')
		*number = *number * 10 + (unsigned int)(*scanner->at++ - '0');
	return scanner->at == first + 1 || (scanner->at > first && *first != '0');
}

/* Returns NULL for a name that has an escape. */
static PyObject *scan_name(struct scanner *scanner)
{
	const char *first = scanner->at, *last = first;

	while (last < scanner->end && *last != '"' && *last != '\\' && (unsigned char)*last >= ' ')
		last++;
	scanner->at = last;
	return scan_word(scanner, "\":{") ? PyUnicode_DecodeUTF8(first, last - first, NULL) : NULL;
}

/* Returns a borrowed tuple of a tensor's bytes, dtype and shape, or NULL. */
static PyObject *scan_form(struct scanner *scanner)
{
	const char *text = scanner->at, *last = memchr(text, ']', (size_t)(scanner->end - text));
	size_t length;

	if (!last)
		return NULL;
	scanner->at = last + 1;
	length = (size_t)(scanner->at - text);
	if (length != scanner->last_length || memcmp(text, scanner->last_text, length) != 0) {
		Py_XDECREF(scanner->last_form);
		scanner->last_form =
			PyObject_CallFunction(scanner->form_of, "y#", text, (Py_ssize_t)length);
		scanner->last_text = text;
		scanner->last_length = length;
	}
	return scanner->last_form;
}

/* Adds the fields of an Entry to the dict, if the name is new and the sizes agree. */
static bool scan_tensor(struct scanner *scanner, PyObject *tensors)
{
	AUTO_OBJECT PyObject *name = scan_word(scanner, "\"") ? scan_name(scanner) : NULL;
	PyObject *form = name ? scan_form(scanner) : NULL, *nbytes, *dtype, *shape;
	AUTO_OBJECT PyObject *fields = NULL;
	const Py_ssize_t count = PyDict_Size(tensors);
	unsigned long long first, end;

	if (!form || !PyArg_UnpackTuple(form, "form", 3, 3, &nbytes, &dtype, &shape) ||
	    !scan_word(scanner, ",\"data_offsets\":[") || !scan_number(scanner, &first) ||
	    !scan_word(scanner, ",") || !scan_number(scanner, &end) || !scan_word(scanner, "]}") ||
	    end < first || end - first != PyLong_AsUnsignedLongLong(nbytes))
		return false;
	fields = Py_BuildValue("KOOOOO", scanner->start + first, nbytes, name, dtype, shape,
			       Py_None);
	return fields && PyDict_SetItem(tensors, name, fields) == 0 && PyDict_Size(tensors) > count;
}

/* The text starts at the first tensor. The dict is empty unless all of it was read. */
static PyObject *scan_header(PyObject *module, PyObject *args)
{
	struct scanner scanner = { NULL };
	PyObject *tensors;
	Py_ssize_t length;
	bool is_sound;

	if (!PyArg_ParseTuple(args, "y#O&O", &scanner.at, &length, to_size, &scanner.start,
			      &scanner.form_of) ||
	    !(tensors = PyDict_New()))
		return NULL;
	scanner.end = scanner.at + length;
	do
		is_sound = scan_tensor(&scanner, tensors);
	while (is_sound && scan_word(&scanner, ","));
	is_sound = is_sound && scan_word(&scanner, "}");
	while (is_sound && scanner.at < scanner.end)
		is_sound = scan_word(&scanner, " ");
	Py_XDECREF(scanner.last_form);
	if (PyErr_Occurred())
		Py_CLEAR(tensors);
	else if (!is_sound)
		PyDict_Clear(tensors);
	return tensors;
}
