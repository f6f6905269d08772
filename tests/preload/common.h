/* SPDX-License-Identifier: MIT */
/* For programs that use the CUDA driver as any other would, and know nothing of the library. */
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/util.h"

static inline void expect(bool holds, const char *what, int line)
{
	if (holds)
		return;
	fprintf(stderr, "line %d: not so: %s\n", line, what);
	_exit(1);
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define MUST(call) expect((call) == CUDA_SUCCESS, #call " succeeds", __LINE__)

/* dlsym(), as a function of that one's type. */
#define FIND(library, like, name) ((__typeof__(like) *)(uintptr_t)dlsym(library, name))

typedef CUresult (*lookup_fn)(const char *name, void **function, int version, cuuint64_t flags,
			      int *status);

/* As CUDA's runtime does it: the export is asked only for itself. */
static inline uintptr_t look_up(void *library, const char *name, int version, cuuint64_t flags)
{
	lookup_fn lookup = (lookup_fn)(uintptr_t)dlsym(library, "cuGetProcAddress_v2");
	void *function = NULL;
	int status;

	EXPECT(lookup);
	MUST(lookup("cuGetProcAddress", &function, 12000, 0, &status));
	lookup = (lookup_fn)(uintptr_t)function;
	MUST(lookup(name, &function, version, flags, &status));
	EXPECT(function);
	return (uintptr_t)function;
}

static inline char *new_pageable(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT(memory != MAP_FAILED);
	return memory;
}

static inline void fill_with_noise(void *memory, size_t size, uint64_t seed)
{
	for (uint64_t *word = memory; size >= sizeof(*word); size -= sizeof(*word))
		*word++ = seed = seed * 6364136223846793005U + 1442695040888963407U;
}
