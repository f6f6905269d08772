/* SPDX-License-Identifier: MIT */
#include "preload/linker.h"

#include <link.h>

#include "preload/process.h"

/* The first version of dlsym() on each machine, which every later glibc keeps. */
#ifdef __x86_64__
#define DLSYM_VERSION "GLIBC_2.2.5"
#else
#define DLSYM_VERSION "GLIBC_2.17"
#endif

/* No lock: malloc() and constructors call dlsym(), and threads that race find the same. */
static dlsym_fn libc_dlsym, next_dlsym;

UNINSTRUMENTED dlsym_fn linker_libc_dlsym(void)
{
	dlsym_fn found = __atomic_load_n(&libc_dlsym, __ATOMIC_RELAXED);

	if (!found) {
		found = (dlsym_fn)(uintptr_t)dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
		__atomic_store_n(&libc_dlsym, found, __ATOMIC_RELAXED);
	}
	return found;
}

UNINSTRUMENTED dlsym_fn linker_next_dlsym(void)
{
	dlsym_fn found = __atomic_load_n(&next_dlsym, __ATOMIC_RELAXED);

	if (!found) {
		found = (dlsym_fn)(uintptr_t)linker_libc_dlsym()(RTLD_NEXT, "dlsym");
		__atomic_store_n(&next_dlsym, found, __ATOMIC_RELAXED);
	}
	return found;
}

void *linker_find_in(void *library, const char *name)
{
	void *found = linker_libc_dlsym()(library, name);

	if (!found)
		dlerror();
	return found;
}

bool linker_resolve(void *library, const char *name, void *field)
{
	void *function = linker_find_in(library, name);

	memcpy(field, &function, sizeof(function));
	return function;
}

void *linker_find_next(const char *name)
{
	return linker_find_in(RTLD_NEXT, name);
}

const char *linker_file_of(const void *address)
{
	Dl_info info;

	return dladdr(address, &info) ? info.dli_fname : NULL;
}

const char *linker_own_file(void)
{
	return linker_file_of(&libc_dlsym);
}

bool linker_is_in_program(const void *address)
{
	struct link_map *object;
	Dl_info info;

	return dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) && !*object->l_name;
}
