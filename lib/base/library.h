/* SPDX-License-Identifier: MIT */
/* A vendor's library, opened at run time from one list of its functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct symbol {
	const char *name;
	void *pointer; /* to the function pointer that is filled */
	bool optional; /* if it is absent, the pointer is NULL */
};

/* For a list of X(name, optional). A header's macros, as for name_v2, apply to both. */
#define LIBRARY_FIELD(name, optional) __typeof__(name) *name;
#define LIBRARY_STRING(name) #name
#define LIBRARY_SYMBOL(table, name, optional) { LIBRARY_STRING(name), &(table).name, optional },

/* -ENODEV if it is not installed. It is never closed: drivers leave threads and handlers behind. */
int library_load(const char *file, const struct symbol *symbols, size_t count);
