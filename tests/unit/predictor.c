/* SPDX-License-Identifier: MIT */
#include "lib/prefetch/predictor.h"

#include "tests/unit/suites.h"

#define SIZE 1000

static struct predictor predictor;

/* What two more accesses are expected to add, after this one. */
static void expect(size_t offset, size_t length, size_t next_offset, size_t next_length)
{
	struct range ahead;

	predictor_observe(&predictor, (struct range){ offset, length });
	ahead = predictor_ahead(&predictor, 2, 10, SIZE);
	ck_assert_uint_eq(ahead.length, next_length);
	if (next_length)
		ck_assert_uint_eq(ahead.offset, next_offset);
}

START_TEST(a_sweep_from_the_start_is_followed_at_once_and_to_the_end)
{
	expect(0, 400, 400, 600);
	expect(400, 400, 800, 200);
	expect(800, 200, 0, 0);
	expect(0, 100, 100, 200);
}

START_TEST(a_jump_is_no_sequence_until_it_continues)
{
	expect(500, 50, 0, 0);
	expect(100, 50, 0, 0);
	expect(150, 50, 200, 100);
}

START_TEST(halos_and_repeats_keep_the_step)
{
	expect(0, 110, 110, 220);
	expect(90, 120, 210, 200);
	expect(90, 120, 210, 200);
}

START_TEST(small_steps_look_whole_chunks_ahead)
{
	expect(0, 1, 1, 20);
}

Suite *predictor_suite(void)
{
	return SUITE("predictor", NULL, a_sweep_from_the_start_is_followed_at_once_and_to_the_end,
		     a_jump_is_no_sequence_until_it_continues, halos_and_repeats_keep_the_step,
		     small_steps_look_whole_chunks_ahead);
}
