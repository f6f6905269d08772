/* SPDX-License-Identifier: MIT */
#include "lib/base/bulk-copy.h"

#include "lib/base/util.h"

/* Below this the destination is better left in the cache. */
#define STREAMING_MIN (128 * KIB)
/* A shorter part takes less time than the fence that follows it. */
#define STREAMED_PART_MIN (4 * KIB)

static void copy_portably(char *to, const char *from, size_t size)
{
	memcpy(to, from, size);
}

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#define LINE 64
/*
 * Intel's prefetcher stops at the end of each page, so several are read side by side. That takes a
 * third off an EPYC's rate, so AMD's CPUs read one after another.
 */
#define PAGE (4 * KIB)
#define PAGES_AT_ONCE 4
#define INTERLEAVING_PAYS (!__builtin_cpu_is("amd"))
#define HAS_CLDEMOTE (1U << 25) /* in ECX of leaf 7 */
#define DEMOTE_LAG (4 * (size_t)LINE)

/* Non-temporal stores spare the read of each destination line, a third of the memory traffic. */
static inline __attribute__((always_inline)) void stream_lines(char *to, const char *from,
							       size_t size, bool interleaves,
							       void (*copy_line)(char *,
										 const char *))
{
	size_t at = min_size(size, -(uintptr_t)to % LINE);

	memcpy(to, from, at);
	for (; interleaves && size - at >= PAGES_AT_ONCE * PAGE; at += PAGES_AT_ONCE * PAGE)
		for (size_t line = at; line < at + PAGE; line += LINE)
			for (size_t page = 0; page < PAGES_AT_ONCE * PAGE; page += PAGE)
				copy_line(to + line + page, from + line + page);
	for (; size - at >= LINE; at += LINE)
		copy_line(to + at, from + at);
	memcpy(to + at, from + at, size - at);
	/* They are weakly ordered, and a DMA engine may read next. */
	_mm_sfence();
}

static inline void line_sse2(char *to, const char *from)
{
	for (size_t i = 0; i < LINE; i += sizeof(__m128i))
		_mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
}

static void copy_sse2(char *to, const char *from, size_t size)
{
	stream_lines(to, from, size, INTERLEAVING_PAYS, line_sse2);
}

__attribute__((target("avx"))) static inline void line_avx(char *to, const char *from)
{
	for (size_t i = 0; i < LINE; i += sizeof(__m256i))
		_mm256_stream_si256((void *)(to + i), _mm256_loadu_si256((const void *)(from + i)));
}

__attribute__((target("avx"))) static void copy_avx(char *to, const char *from, size_t size)
{
	stream_lines(to, from, size, INTERLEAVING_PAYS, line_avx);
}

__attribute__((target("avx512f"))) static inline void line_avx512(char *to, const char *from)
{
	_mm512_stream_si512((void *)to, _mm512_loadu_si512(from));
}

__attribute__((target("avx512f"))) static void copy_avx512(char *to, const char *from, size_t size)
{
	stream_lines(to, from, size, INTERLEAVING_PAYS, line_avx512);
}

/* CLDEMOTE, which older assemblers do not know. A CPU without it does nothing. */
static inline void demote_line(uintptr_t address)
{
	__asm__ volatile(".byte 0x0f, 0x1c, 0x07" : : "D"(address) : "memory");
}

/* It demotes an earlier line, whose stores have had time to end. */
__attribute__((target("avx"))) static inline void line_demoting(char *to, const char *from)
{
	for (size_t i = 0; i < LINE; i += sizeof(__m256i))
		_mm256_store_si256((void *)(to + i), _mm256_loadu_si256((const void *)(from + i)));
	demote_line((uintptr_t)to - ((uintptr_t)to % PAGE >= DEMOTE_LAG ? DEMOTE_LAG : 0));
}

__attribute__((target("avx"))) static void copy_demoting(char *to, const char *from, size_t size)
{
	stream_lines(to, from, size, true, line_demoting);
}

/* In a virtual machine, asking takes tens of microseconds. */
bool bulk_can_demote(void)
{
	static atomic_int known = -1;
	unsigned int eax, ebx, ecx, edx;

	if (known < 0)
		known = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && ecx & HAS_CLDEMOTE &&
			__builtin_cpu_supports("avx");
	return known;
}

void bulk_copy_and_demote(void *to, const void *from, size_t size)
{
	(__builtin_cpu_supports("avx") ? copy_demoting : copy_portably)(to, from, size);
}

void bulk_demote(const void *start, size_t size)
{
	for (size_t at = 0; at < size; at += LINE)
		demote_line((uintptr_t)start + at);
}
#else
bool bulk_can_demote(void)
{
	return false;
}

void bulk_copy_and_demote(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
}

void bulk_demote(const void *start, size_t size)
{
}
#endif

bulk_copy_fn bulk_copy_way(size_t index)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512f") && index-- == 0)
		return copy_avx512;
	if (__builtin_cpu_supports("avx") && index-- == 0)
		return copy_avx;
	if (index-- == 0)
		return copy_sse2;
#endif
	return index == 0 ? copy_portably : NULL;
}

void bulk_copy_part(void *to, const void *from, size_t size, size_t whole)
{
	const bool streams = whole >= STREAMING_MIN && size >= STREAMED_PART_MIN;

	(streams ? bulk_copy_way(0) : copy_portably)(to, from, size);
}

void bulk_copy(void *to, const void *from, size_t size)
{
	bulk_copy_part(to, from, size, size);
}

struct copy copy_part(const struct copy *copy, size_t from, size_t size)
{
	struct copy part = *copy;

	part.offset += from;
	part.host += from;
	part.size = min_size(size, copy->size - from);
	return part;
}

void copy_by_cpu(const struct copy *copy)
{
	char *memory = (char *)copy->memory + copy->offset;

	if (copy->direction == UPLOAD)
		bulk_copy(memory, copy->host, copy->size);
	else
		bulk_copy(copy->host, memory, copy->size);
}
