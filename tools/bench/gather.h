/* SPDX-License-Identifier: MIT */
/* Each thread follows a chain of reads through a table. The kernel and its check share this. */
#pragma once

#include <stdint.h>

#define GATHER_BLOCKS 132
#define GATHER_THREADS 128
#define GATHER_STEPS 32

#ifdef __CUDA__
__attribute__((device))
#endif
static inline uint64_t
gather_chain(const uint32_t *table, uint64_t mask, uint32_t thread)
{
	uint32_t place = thread * 2654435761U;
	uint64_t sum = 0;

	for (int step = 0; step < GATHER_STEPS; step++) {
		uint32_t value = table[place & mask];

		sum += value;
		place = place * 747796405U + value;
		place ^= place >> 16;
	}
	return sum;
}

#ifndef __CUDA__
static inline uint64_t gather_by_cpu(const uint32_t *table, uint64_t mask)
{
	uint64_t sum = 0;

	for (uint32_t thread = 0; thread < GATHER_BLOCKS * GATHER_THREADS; thread++)
		sum += gather_chain(table, mask, thread);
	return sum;
}
#endif
