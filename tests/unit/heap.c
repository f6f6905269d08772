/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/heap.h"

#include "tests/unit/suites.h"

#define UNITS 4096
#define UNIT 16
#define LIVE 64

/* The reference is a map of the units that are taken. */
static size_t longest_gap(const bool *taken)
{
	size_t longest = 0;

	for (size_t i = 0, run = 0; i < UNITS; i++)
		longest = max_size(longest, run = taken[i] ? 0 : run + 1);
	return longest;
}

static void mark(bool *taken, const struct block *block, bool value)
{
	for (size_t i = block->offset / UNIT; i < (block->offset + block->size) / UNIT; i++) {
		ck_assert(taken[i] != value);
		taken[i] = value;
	}
}

static struct block *take(struct heap *own, struct heap *other, size_t size)
{
	struct block *block = heap_find(own, size);
	struct heap *heap;

	block = block ? block : heap_find(other, size);
	block = block ? block : heap_borrow(own, other, size);
	if (block) {
		heap = block->heap;
		heap_withdraw(block);
		heap_cut(heap, block, size);
	}
	return block;
}

static void check_map(struct block_map *map, const struct block *first, size_t free_bytes)
{
	for (const struct block *block = first; block; block = block->after) {
		if (block_map_find(map, block->offset) != block ||
		    block_map_find(map, block->offset + block->size - 1) != block)
			ck_abort_msg("the block at %zu is not found", block->offset);
		free_bytes -= block->heap ? block->size : 0;
	}
	ck_assert_uint_eq(free_bytes, 0);
}

START_TEST(blocks_never_overlap_and_free_space_is_found_and_merged)
{
	static struct block records[4 * LIVE + 2], *live[LIVE];
	static bool taken[UNITS];
	static struct heap heaps[2];
	struct block_map map;
	unsigned int state = 1;
	struct list spares;

	list_init(&spares);
	heap_init(&heaps[0], &spares);
	heap_init(&heaps[1], &spares);
	for (size_t i = 1; i < ARRAY_SIZE(records); i++)
		list_append(&spares, &records[i].entry);
	OK(block_map_init(&map, (size_t)UNITS * UNIT));
	block_map_start(&map, records, 0, (size_t)UNITS * UNIT);
	heap_put(heaps, records);
	for (size_t step = 0; step < 2000 + LIVE; step++) {
		struct block **block =
			&live[step < 2000 ? (size_t)rand_r(&state) % LIVE : step % LIVE];
		size_t units = 1 + (size_t)rand_r(&state) % 160;

		if (*block) {
			mark(taken, *block, false);
			(*block)->epoch = step;
			heap_put(&heaps[rand_r(&state) % 2], *block);
		}
		if (step % 16 == 15)
			heap_move(&heaps[1], heaps, step - 8);
		*block = step < 2000 ? take(&heaps[1], heaps, units * UNIT) : NULL;
		if (*block)
			mark(taken, *block, true);
		else if (step < 2000)
			ck_assert_uint_lt(longest_gap(taken), units);
		/* The first look-up fills the map, and is to find many blocks there. */
		if (step >= LIVE)
			check_map(&map, records, heaps[0].free_bytes + heaps[1].free_bytes);
	}
	heap_move(&heaps[1], heaps, UINT64_MAX);
	ck_assert(block_is_whole_slab(records) && heap_largest(heaps) == (size_t)UNITS * UNIT);
	free(map.starts);
}

Suite *heap_suite(void)
{
	return SUITE("heap", NULL, blocks_never_overlap_and_free_space_is_found_and_merged);
}
