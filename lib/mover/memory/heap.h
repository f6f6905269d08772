/* SPDX-License-Identifier: MIT */
/*
 * Free space in slabs, found by size in constant time (two-level segregated fit). It knows nothing
 * of memory, and keeps its records apart from it, since the CPU may not be able to reach that.
 * Several heaps may have blocks in one slab; a block merges only with those of its own heap.
 */
#pragma once

#include <stdint.h>

#include "lib/base/list.h"

#define HEAP_LEVELS 48
#define HEAP_STEPS 32
#define HEAP_SIZE_MAX ((size_t)1 << (HEAP_LEVELS + 2))

/*
 * A slab's blocks by offset: for each stretch of it, the first that starts there, or NULL. Keeping
 * that costs a cache miss for each block, so it begins with the first look-up.
 */
struct block_map {
	struct block **starts, *first;
	unsigned int shift;
	bool is_filled;
};

struct block {
	struct list entry; /* in a bin or among the spares; its taker's while it is taken */
	size_t offset, size;
	struct block *before, *after; /* in the slab; its first block is always the same record */
	struct block_map *map;
	struct heap *heap; /* that has it free; or NULL */
	uint64_t epoch; /* the owner's; of merged blocks, the highest */
};

struct heap {
	uint64_t levels; /* that have a free block, as bits */
	size_t free_bytes;
	struct list *spares;
	uint32_t steps[HEAP_LEVELS];
	struct list bins[HEAP_LEVELS][HEAP_STEPS];
};

/* Makes a map for offsets below the end. The caller frees its member starts. */
int block_map_init(struct block_map *map, size_t end);

/* Makes the record the only block of an empty map, and taken. */
void block_map_start(struct block_map *map, struct block *block, size_t offset, size_t size);

/* Returns the block, free or taken, that holds the offset, or NULL. */
struct block *block_map_find(struct block_map *map, size_t offset);

/* Records come from the caller's list. They are reused in turn, so a stale pointer stays stale. */
void heap_init(struct heap *heap, struct list *spares);
struct block *spare_take(struct list *spares);

/* Returns a free block that is large enough, and about the smallest such, or NULL. */
struct block *heap_find(struct heap *heap, size_t size);

/* Returns the better fit of the two heaps, and the first heap's if they are equal. */
struct block *heap_find_in_either(struct heap *heap, struct heap *other, size_t size);

/* Takes a free block whole. */
void heap_withdraw(struct block *block);

/* Gives the heap what a taken block has past that size, which needs a spare. */
void heap_cut(struct heap *heap, struct block *block, size_t size);

/* Frees a block, and returns what it has become with its free neighbours. */
struct block *heap_put(struct heap *heap, struct block *block);

/* Moves the blocks up to that epoch to another heap, where they have none. */
void heap_move(struct heap *from, struct heap *to, uint64_t epoch);

/* Makes a block that is large enough from neighbours in the two heaps, or returns NULL. */
struct block *heap_borrow(struct heap *heap, struct heap *other, size_t size);

/* Returns the size of the largest free block, to within the 3% that one bin spans. */
size_t heap_largest(const struct heap *heap);

static inline bool block_is_whole_slab(const struct block *block)
{
	return !block->before && !block->after;
}
