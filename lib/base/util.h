/* SPDX-License-Identifier: MIT */
/* Cleanup attributes and small arithmetic. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) \
	((type *)(void *)((uintptr_t)(pointer)-offsetof(type, member)))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CLEANUP(function) __attribute__((cleanup(function), unused))

/* Defines a string that is a file of the source tree. */
#define EMBED_TEXT(name, path)                                                       \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" SOURCE_FOLDER "/" path \
		"\"; .byte 0\n.popsection");                                         \
	extern const char name[] __attribute__((visibility("hidden")))

static inline void free_at(void *variable)
{
	free(*(void **)variable);
}
#define AUTO_FREE CLEANUP(free_at)

static inline void close_at(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}
#define AUTO_CLOSE CLEANUP(close_at)

/* Takes a pointer out of a variable, and so out of the reach of its cleanup. */
static inline void *steal(void *variable)
{
	void *pointer;

	memcpy(&pointer, variable, sizeof(pointer));
	memset(variable, 0, sizeof(pointer));
	return pointer;
}

static inline pthread_mutex_t *lock_now(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void unlock_at(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds the mutex to the end of the block. */
#define LOCKED(mutex) CLEANUP(unlock_at) pthread_mutex_t *scope_lock = lock_now(mutex)

static inline size_t min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

static inline void raise_to(atomic_size_t *peak, size_t value)
{
	size_t before = *peak;

	while (value > before && !atomic_compare_exchange_weak(peak, &before, value))
		continue;
}

static inline size_t divide_up(size_t value, size_t unit)
{
	return value / unit + (value % unit != 0);
}

static inline size_t round_up(size_t value, size_t unit)
{
	return divide_up(value, unit) * unit;
}

/* Whether [offset, offset + length) lies within size, without overflow. */
static inline bool range_fits(size_t offset, size_t length, size_t size)
{
	return offset <= size && length <= size - offset;
}

/* Of two ranges of one length. */
static inline bool ranges_overlap(uintptr_t a, uintptr_t b, size_t length)
{
	return (a > b ? a - b : b - a) < length;
}

/* Fills a caller's struct, which may come from an older or a newer header. */
static inline void fill_sized(void *to, size_t to_size, const void *from, size_t from_size)
{
	memset(to, 0, to_size);
	memcpy(to, from, min_size(to_size, from_size));
}

static inline size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}
