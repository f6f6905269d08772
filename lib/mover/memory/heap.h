/* SPDX-License-Identifier: MIT */
/*
 * Free space in slabs, found by size in constant time (two-level segregated fit). It knows nothing
 * of memory, and keeps its records apart from it, since the CPU may not be able to reach that.
 */
#pragma once

#include <stdint.h>

#include "lib/base/list.h"

#define HEAP_LEVELS 48
#define HEAP_STEPS 32
#define HEAP_SIZE_MAX ((size_t)1 << (HEAP_LEVELS + 2))

enum block_state { BLOCK_SPARE, BLOCK_FREE, BLOCK_TAKEN };

struct block {
	struct list link; /* in a bin or among the spares; its taker's while it is taken */
	size_t offset, size;
	struct block *before, *after; /* in the slab; its first block is always the same record */
	struct slab *slab;
	enum block_state state;
};

struct heap {
	uint64_t levels; /* that have a free block, as bits */
	uint32_t steps[HEAP_LEVELS];
	struct list spares;
	struct list bins[HEAP_LEVELS][HEAP_STEPS];
};

void heap_init(struct heap *heap);

/* Records come from the caller, and are reused in turn so that a stale pointer stays stale. */
void heap_add_spare(struct heap *heap, struct block *block);
struct block *heap_take_spare(struct heap *heap);

/* Splits a free block, which needs a spare. NULL if none is large enough. */
struct block *heap_take(struct heap *heap, size_t size);

/* The same for a block that is taken, and may be too large. */
void heap_cut(struct heap *heap, struct block *block, size_t size);

/* Frees a block, and returns what it has become with its free neighbours. */
struct block *heap_put(struct heap *heap, struct block *block);

/* Takes a given free block whole. */
void heap_withdraw(struct heap *heap, struct block *block);

static inline bool block_is_whole_slab(const struct block *block)
{
	return !block->before && !block->after;
}
