/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/heap.h"

#define STEP_BITS 5

struct bin {
	unsigned int level, step;
};

/* Level 0 has the sizes below 32 one by one, and each further level one doubling in 32 steps. */
static struct bin bin_of(size_t size)
{
	unsigned int top = 63 - (unsigned int)__builtin_clzll(size);

	if (top < STEP_BITS)
		return (struct bin){ 0, (unsigned int)size };
	return (struct bin){ top - STEP_BITS + 1,
			     (unsigned int)(size >> (top - STEP_BITS)) - HEAP_STEPS };
}

static struct block *block_of(struct list *link)
{
	return list_entry(link, struct block, link);
}

void heap_init(struct heap *heap)
{
	*heap = (struct heap){ 0 };
	list_init(&heap->spares);
	for (size_t level = 0; level < HEAP_LEVELS; level++)
		for (size_t step = 0; step < HEAP_STEPS; step++)
			list_init(&heap->bins[level][step]);
}

void heap_add_spare(struct heap *heap, struct block *block)
{
	block->state = BLOCK_SPARE;
	list_append(&heap->spares, &block->link);
}

struct block *heap_take_spare(struct heap *heap)
{
	struct block *block = block_of(heap->spares.next);

	list_remove(&block->link);
	block->state = BLOCK_TAKEN;
	return block;
}

static void insert(struct heap *heap, struct block *block)
{
	struct bin bin = bin_of(block->size);

	block->state = BLOCK_FREE;
	list_prepend(&heap->bins[bin.level][bin.step], &block->link);
	heap->steps[bin.level] |= 1U << bin.step;
	heap->levels |= 1ULL << bin.level;
}

void heap_withdraw(struct heap *heap, struct block *block)
{
	bool was_last = block->link.prev == block->link.next;

	block->state = BLOCK_TAKEN;
	list_remove(&block->link);
	if (was_last) {
		struct bin bin = bin_of(block->size);

		heap->steps[bin.level] &= ~(1U << bin.step);
		if (!heap->steps[bin.level])
			heap->levels &= ~(1ULL << bin.level);
	}
}

/* Its own bin may have both smaller and larger blocks, so that is searched last. */
static struct block *find(struct heap *heap, size_t size)
{
	struct bin bin = bin_of(size);
	struct list *own = &heap->bins[bin.level][bin.step];
	uint32_t steps = heap->steps[bin.level] & ~1U << bin.step;
	uint64_t levels = heap->levels & ~1ULL << bin.level;

	if (heap->steps[bin.level] >> bin.step & 1 && block_of(own->next)->size >= size)
		return block_of(own->next);
	if (!steps && levels) {
		bin.level = (unsigned int)__builtin_ctzll(levels);
		steps = heap->steps[bin.level];
	}
	if (steps)
		return block_of(heap->bins[bin.level][__builtin_ctz(steps)].next);
	list_foreach (link, own)
		if (block_of(link)->size >= size)
			return block_of(link);
	return NULL;
}

void heap_cut(struct heap *heap, struct block *block, size_t size)
{
	struct block *rest;

	if (block->size == size)
		return;
	rest = heap_take_spare(heap);
	rest->offset = block->offset + size;
	rest->size = block->size - size;
	rest->slab = block->slab;
	rest->before = block;
	rest->after = block->after;
	if (rest->after)
		rest->after->before = rest;
	block->after = rest;
	block->size = size;
	insert(heap, rest);
}

struct block *heap_take(struct heap *heap, size_t size)
{
	struct block *block = find(heap, size);

	if (block) {
		heap_withdraw(heap, block);
		heap_cut(heap, block, size);
	}
	return block;
}

static void absorb_next(struct heap *heap, struct block *block)
{
	struct block *next = block->after;

	block->size += next->size;
	block->after = next->after;
	if (block->after)
		block->after->before = block;
	heap_add_spare(heap, next);
}

struct block *heap_put(struct heap *heap, struct block *block)
{
	if (block->after && block->after->state == BLOCK_FREE) {
		heap_withdraw(heap, block->after);
		absorb_next(heap, block);
	}
	if (block->before && block->before->state == BLOCK_FREE) {
		block = block->before;
		heap_withdraw(heap, block);
		absorb_next(heap, block);
	}
	insert(heap, block);
	return block;
}
