/* SPDX-License-Identifier: MIT */
#include "tests/hardship/allocations.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

static atomic_long countdown;
static atomic_bool counts_only_mappings;

void allocations_fail(long nth)
{
	countdown = nth;
	counts_only_mappings = false;
}

void allocations_fail_mapping(long nth)
{
	counts_only_mappings = true;
	countdown = nth;
}

bool allocations_failure_is_pending(void)
{
	return countdown > 0;
}

static bool is_refused(const char *function)
{
	if (counts_only_mappings && strcmp(function, "mmap") != 0)
		return false;
	if (atomic_fetch_sub(&countdown, 1) != 1)
		return false;
	errno = ENOMEM;
	return true;
}

/* Makemodule.am has a --wrap for each. The linker also wraps what a sanitizer's library calls. */
#pragma GCC visibility push(default)
#define WRAP(type, name, failure, parameters, ...)                             \
	type real_##name parameters __asm__("__real_" #name);                  \
	type wrapped_##name parameters __asm__("__wrap_" #name);               \
	type wrapped_##name parameters                                         \
	{                                                                      \
		return is_refused(#name) ? failure : real_##name(__VA_ARGS__); \
	}

WRAP(void *, malloc, NULL, (size_t size), size)
WRAP(void *, calloc, NULL, (size_t count, size_t size), count, size)
WRAP(void *, realloc, NULL, (void *old, size_t size), old, size)
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), old, count, size)
WRAP(char *, strdup, NULL, (const char *text), text)
WRAP(void *, tsearch, NULL,
     (const void *key, void **root, int (*compare)(const void *, const void *)), key, root, compare)
WRAP(void *, mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     at, size, access, flags, fd, offset)
WRAP(int, vasprintf, -1, (char **text, const char *format, va_list arguments), text, format,
     arguments)
WRAP(int, pthread_create, EAGAIN,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *data),
     thread, attributes, run, data)

int wrapped_asprintf(char **text, const char *format, ...) __asm__("__wrap_asprintf");

int wrapped_asprintf(char **text, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = wrapped_vasprintf(text, format, arguments);
	va_end(arguments);
	return length;
}
