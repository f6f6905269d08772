/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/heap.h"

#include "lib/base/error.h"

#define STEP_BITS 5
#define STRETCH_BITS 12
#define STRETCHES_MAX 65536
#define LARGEST_SAMPLES 16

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

static struct block *block_of(struct list *entry)
{
	return container_of(entry, struct block, entry);
}

int block_map_init(struct block_map *map, size_t end)
{
	for (map->shift = STRETCH_BITS; end >> map->shift > STRETCHES_MAX;)
		map->shift++;
	map->starts = calloc((end >> map->shift) + 1, sizeof(void *));
	return map->starts ? 0 : error_no_memory();
}

static size_t stretch_of(const struct block *block)
{
	return block->offset >> block->map->shift;
}

void block_map_start(struct block_map *map, struct block *block, size_t offset, size_t size)
{
	*block = (struct block){ .offset = offset, .size = size, .map = map };
	map->first = block;
	map->is_filled = false;
}

static void fill(struct block_map *map)
{
	for (struct block *block = map->first; block; block = block->after)
		if (!block->before || stretch_of(block) != stretch_of(block->before))
			map->starts[stretch_of(block)] = block;
	map->is_filled = true;
}

struct block *block_map_find(struct block_map *map, size_t offset)
{
	if (!map->is_filled)
		fill(map);
	for (size_t stretch = (offset >> map->shift) + 1; stretch-- > 0;) {
		struct block *block = map->starts[stretch];

		if (!block)
			continue;
		if (block->offset > offset)
			return block->before;
		while (block && offset - block->offset >= block->size)
			block = block->after;
		return block;
	}
	return NULL;
}

void heap_init(struct heap *heap, struct list *spares)
{
	*heap = (struct heap){ .spares = spares };
	for (size_t level = 0; level < HEAP_LEVELS; level++)
		for (size_t step = 0; step < HEAP_STEPS; step++)
			list_init(&heap->bins[level][step]);
}

struct block *spare_take(struct list *spares)
{
	struct block *block = block_of(spares->next);

	list_remove(&block->entry);
	return block;
}

static inline void insert(struct heap *heap, struct block *block)
{
	struct bin bin = bin_of(block->size);

	block->heap = heap;
	heap->free_bytes += block->size;
	list_prepend(&heap->bins[bin.level][bin.step], &block->entry);
	heap->steps[bin.level] |= 1U << bin.step;
	heap->levels |= 1ULL << bin.level;
}

void heap_withdraw(struct block *block)
{
	struct heap *heap = block->heap;
	bool was_last = block->entry.prev == block->entry.next;

	block->heap = NULL;
	heap->free_bytes -= block->size;
	list_remove(&block->entry);
	if (was_last) {
		struct bin bin = bin_of(block->size);

		heap->steps[bin.level] &= ~(1U << bin.step);
		if (!heap->steps[bin.level])
			heap->levels &= ~(1ULL << bin.level);
	}
}

/* The size's own bin may have both smaller and larger blocks, so that is searched last. */
struct block *heap_find(struct heap *heap, size_t size)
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
	list_foreach (entry, own)
		if (block_of(entry)->size >= size)
			return block_of(entry);
	return NULL;
}

/* Most of the time the levels alone show that the other heap has nothing better. */
struct block *heap_find_in_either(struct heap *heap, struct heap *other, size_t size)
{
	struct block *found = heap_find(heap, size), *better;
	const unsigned int most = found ? bin_of(found->size).level : HEAP_LEVELS;

	if (!(other->levels & ~0ULL << bin_of(size).level & ~(~1ULL << most)))
		return found;
	better = heap_find(other, size);
	return found && (!better || found->size <= better->size) ? found : better;
}

void heap_cut(struct heap *heap, struct block *block, size_t size)
{
	struct block *rest;

	if (block->size == size)
		return;
	rest = spare_take(heap->spares);
	rest->offset = block->offset + size;
	rest->size = block->size - size;
	rest->map = block->map;
	rest->epoch = block->epoch;
	rest->before = block;
	rest->after = block->after;
	if (rest->after)
		rest->after->before = rest;
	block->after = rest;
	block->size = size;
	if (rest->map->is_filled && stretch_of(rest) != stretch_of(block))
		rest->map->starts[stretch_of(rest)] = rest;
	insert(heap, rest);
}

static inline void absorb_next(struct heap *heap, struct block *block)
{
	struct block *next = block->after, *after = next->after;
	const size_t stretch = stretch_of(next);

	block->size += next->size;
	block->epoch = block->epoch > next->epoch ? block->epoch : next->epoch;
	block->after = after;
	if (after)
		after->before = block;
	if (block->map->is_filled && stretch != stretch_of(block))
		block->map->starts[stretch] = after && stretch_of(after) == stretch ? after : NULL;
	list_append(heap->spares, &next->entry);
}

__attribute__((flatten)) struct block *heap_put(struct heap *heap, struct block *block)
{
	if (block->after && block->after->heap == heap) {
		heap_withdraw(block->after);
		absorb_next(heap, block);
	}
	if (block->before && block->before->heap == heap) {
		block = block->before;
		heap_withdraw(block);
		absorb_next(heap, block);
	}
	insert(heap, block);
	return block;
}

/* Returns the next bin that has a block, from that index on, which counts through all levels. */
static struct list *next_bin(struct heap *heap, unsigned int *index)
{
	for (unsigned int level = *index / HEAP_STEPS; heap->levels >> level; level++) {
		uint32_t steps = heap->steps[level] & ~0U << *index % HEAP_STEPS;

		*index = steps ? level * HEAP_STEPS + (unsigned int)__builtin_ctz(steps) :
				 (level + 1) * HEAP_STEPS;
		if (steps)
			return &heap->bins[level][(*index)++ % HEAP_STEPS];
	}
	return NULL;
}

void heap_move(struct heap *from, struct heap *to, uint64_t epoch)
{
	unsigned int index = 0;

	for (struct list *bin; (bin = next_bin(from, &index));) {
		list_foreach (entry, bin) {
			struct block *block = block_of(entry);

			if (block->epoch > epoch)
				continue;
			heap_withdraw(block);
			block->epoch = 0;
			heap_put(to, block);
		}
	}
}

static bool is_in_either(const struct block *block, const struct heap *a, const struct heap *b)
{
	return block && (block->heap == a || block->heap == b);
}

static struct block *merge_run(struct heap *heap, struct heap *other, struct block *block,
			       size_t size)
{
	size_t sum = 0;

	while (is_in_either(block->before, heap, other))
		block = block->before;
	for (const struct block *next = block; is_in_either(next, heap, other); next = next->after)
		sum += next->size;
	if (sum < size)
		return NULL;
	heap_withdraw(block);
	while (is_in_either(block->after, heap, other)) {
		heap_withdraw(block->after);
		absorb_next(heap, block);
	}
	insert(heap, block);
	return block;
}

struct block *heap_borrow(struct heap *heap, struct heap *other, size_t size)
{
	unsigned int index = 0;

	if (!other->free_bytes || heap->free_bytes + other->free_bytes < size)
		return NULL;
	for (struct list *bin; (bin = next_bin(heap, &index));) {
		list_foreach (entry, bin) {
			struct block *merged = merge_run(heap, other, block_of(entry), size);

			if (merged)
				return merged;
		}
	}
	return NULL;
}

size_t heap_largest(const struct heap *heap)
{
	const struct list *bin;
	size_t largest = 0, samples = 0;
	int level;

	if (!heap->levels)
		return 0;
	level = 63 - __builtin_clzll(heap->levels);
	bin = &heap->bins[level][31 - __builtin_clz(heap->steps[level])];
	for (struct list *entry = bin->next; entry != bin && samples++ < LARGEST_SAMPLES;
	     entry = entry->next)
		largest = max_size(largest, block_of(entry)->size);
	return largest;
}
