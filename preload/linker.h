/* SPDX-License-Identifier: MIT */
/* The dynamic linker, as it would answer if this library did not define dlsym(). */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>

typedef void *(*dlsym_fn)(void *handle, const char *name);

/* glibc's own, and the one after ours, which may be another preloaded library's. */
dlsym_fn linker_libc_dlsym(void);
dlsym_fn linker_next_dlsym(void);

/* What the libraries after this one define, or NULL. It leaves no error for dlerror(). */
void *linker_find_next(const char *name);

/* The same for a library that is open. */
void *linker_find_in(void *library, const char *name);

/* Stores that in a pointer to a function, and says whether there is one. */
bool linker_resolve(void *library, const char *name, void *field);

/* The file that holds the address; NULL if none does. */
const char *linker_file_of(const void *address);
const char *linker_own_file(void);

bool linker_is_in_program(const void *address);
