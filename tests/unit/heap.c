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

START_TEST(blocks_never_overlap_and_free_space_is_found_and_merged)
{
	static struct block records[2 * LIVE + 2], *live[LIVE];
	static bool taken[UNITS];
	static struct heap heap;
	unsigned int state = 1;

	heap_init(&heap);
	for (size_t i = 1; i < ARRAY_SIZE(records); i++)
		heap_add_spare(&heap, &records[i]);
	records[0] = (struct block){ .size = (size_t)UNITS * UNIT, .state = BLOCK_TAKEN };
	heap_put(&heap, records);
	for (size_t step = 0; step < 2000 + LIVE; step++) {
		struct block **block =
			&live[step < 2000 ? (size_t)rand_r(&state) % LIVE : step % LIVE];
		size_t units = 1 + (size_t)rand_r(&state) % 160;

		if (*block) {
			mark(taken, *block, false);
			heap_put(&heap, *block);
		}
		*block = step < 2000 ? heap_take(&heap, units * UNIT) : NULL;
		if (*block)
			mark(taken, *block, true);
		else if (step < 2000)
			ck_assert_uint_lt(longest_gap(taken), units + units / HEAP_STEPS + 1);
	}
	ck_assert(block_is_whole_slab(records) && records->size == (size_t)UNITS * UNIT);
}

Suite *heap_suite(void)
{
	return SUITE("heap", NULL, blocks_never_overlap_and_free_space_is_found_and_merged);
}
