/* SPDX-License-Identifier: MIT */
#include "lib/mover/predict/predictor.h"

#include "lib/mover/predict/distance.h"
#include "tests/unit/suites.h"

#define UNIT MIB

static struct predictor predictor;
static char regions[3], devices[2];
static size_t guesses;

static struct access at(size_t region, size_t unit)
{
	return (struct access){ &regions[region], devices, unit * UNIT, UNIT, UNIT, GPUTOPO_READ };
}

/* The share of the accesses, after the first few, that were predicted that many steps before. */
static double foreseen(struct access (*trace)(size_t time), size_t few, size_t count, size_t steps)
{
	size_t right = 0;

	guesses = 0;
	for (size_t time = 0; time < count; time++) {
		struct access access = trace(time), guess;

		predictor_observe(&predictor, &access);
		access = trace(time + steps);
		if (time < few || !predictor_ahead(&predictor, steps, &guess))
			continue;
		guesses++;
		right += guess.region == access.region && guess.device == access.device &&
			 guess.offset == access.offset;
	}
	return (double)right / (double)(count - few);
}

static size_t shuffled(size_t value, size_t limit)
{
	uint64_t hash = value + 1;

	for (int round = 0; round < 3; round++)
		hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15U;
	return (hash >> 32) % limit;
}

static struct access forward(size_t time)
{
	return at(0, time);
}

static struct access backward(size_t time)
{
	return at(0, 100000 - 7 * time);
}

/* Down each column of tiles, 10 high and 500 wide. */
static struct access columns(size_t time)
{
	return at(0, time % 10 * 500 + time / 10);
}

static struct access in_turn(size_t time)
{
	return time % 3 == 2 ? at(1, 5) : at(0, time % 3 * 9000 + time / 3 * (1 + time % 3));
}

static struct access pipeline(size_t time)
{
	struct access access = at(0, time / 2 + !(time % 2));

	access.device = &devices[time % 2];
	return access;
}

static struct access layers(size_t time)
{
	size_t layer = time % 40 < 20 ? time % 40 : 39 - time % 40;

	return at(layer % 3, shuffled(layer, 1000));
}

/* Short parts of it recur all the time, with different things after them. */
static struct access ambiguous(size_t time)
{
	return at(0, shuffled(time % 200, 6) * 2 + time % 2);
}

static size_t choices;

static struct access at_random(size_t time)
{
	return at(0, shuffled(time, choices));
}

static void set_up(void)
{
	predictor_reconsider(&predictor);
}

START_TEST(each_pattern_is_learnt_in_turn_and_named)
{
	ck_assert_double_eq(foreseen(forward, 0, 50, 3), 1);
	ck_assert_uint_eq(predictor_patterns(&predictor), GPUTOPO_PATTERN_FORWARD);
	ck_assert_double_eq(foreseen(backward, 3, 50, 3), 1);
	ck_assert_uint_eq(predictor_patterns(&predictor), GPUTOPO_PATTERN_BACKWARD);
	ck_assert_double_eq(foreseen(columns, 30, 300, 4), 1);
	ck_assert(predictor_patterns(&predictor) & GPUTOPO_PATTERN_TILED);
	ck_assert_double_eq(foreseen(in_turn, 12, 100, 4), 1);
	ck_assert_double_eq(foreseen(pipeline, 8, 100, 2), 1);
}

START_TEST(any_order_that_repeats_is_known_from_its_second_pass)
{
	ck_assert_double_eq(foreseen(ambiguous, 220, 600, 4), 1);
	ck_assert(predictor_patterns(&predictor) & GPUTOPO_PATTERN_REPEAT);
	/* The turning points are each one access to it, so it is a step ahead there. */
	ck_assert_double_ge(foreseen(layers, 48, 200, 1), 0.94);
}

START_TEST(streams_are_followed_in_whatever_order_they_come)
{
	size_t next[3] = { 0, 5000, 9000 }, right = 0;

	for (size_t time = 0; time < 300; time++) {
		size_t stream = shuffled(time, 3);
		struct access access = at(0, next[stream] += stream + 1);
		const struct stream *current;

		predictor_observe(&predictor, &access);
		current = streams_current(&predictor.streams);
		right += current && current->stride == (stream + 1) * UNIT;
	}
	ck_assert_uint_gt(right, 280);
}

START_TEST(it_goes_quiet_on_random_access_and_recovers)
{
	for (choices = 8; choices < 5000; choices *= 4) {
		predictor_forget(&predictor, regions);
		foreseen(at_random, 20, 2000, 1);
		ck_assert_msg(guesses < (choices == 8 ? 80 : 20), "%zu guesses among %zu", guesses,
			      choices);
	}
	ck_assert_double_eq(foreseen(backward, 8, 50, 1), 1);
}

START_TEST(small_steps_look_whole_units_ahead)
{
	struct access access = at(0, 0), guess;

	for (access.length = 8; access.offset < 80; access.offset += 8)
		predictor_observe(&predictor, &access);
	ck_assert(predictor_ahead(&predictor, 2, &guess));
	ck_assert_uint_eq(guess.offset, UNIT + 80);
	predictor_forget(&predictor, regions);
	ck_assert(predictor_ahead(&predictor, 1, &guess) && !guess.region);
}

START_TEST(a_new_region_at_the_address_of_a_freed_one_is_predicted)
{
	struct access guess;

	for (size_t life = 0; life < 3; life++) {
		for (size_t i = 0; i < 32; i++) {
			const struct access access = at(0, i);

			predictor_observe(&predictor, &access);
			if (i < 4)
				continue;
			ck_assert(predictor_ahead(&predictor, 1, &guess));
			ck_assert_ptr_eq(guess.region, access.region);
			ck_assert_uint_eq(guess.offset, (i + 1) * UNIT);
		}
		predictor_forget(&predictor, regions);
	}
}

START_TEST(the_distance_follows_the_times_and_backs_off_on_a_busy_link)
{
	const struct settings settings = { .prefetch_distance = 3,
					   .prefetch_min_distance = 1,
					   .prefetch_max_distance = 9 };
	struct distance distance = { 0 };

	ck_assert_uint_eq(distance_choose(&distance, &settings), 3);
	distance_note_copy(&distance, 1e-3, MIB);
	distance_note_compute(&distance, 4e-3, MIB);
	ck_assert_uint_eq(distance_choose(&distance, &settings), 2);
	for (int i = 0; i < 20; i++)
		distance_note_compute(&distance, 0.22e-3, MIB);
	ck_assert_uint_eq(distance_choose(&distance, &settings), 6);
	distance_note_copy(&distance, 5e-3, MIB);
	ck_assert_uint_eq(distance_choose(&distance, &settings), 1);
}

Suite *predictor_suite(void)
{
	return SUITE("predictor", set_up, each_pattern_is_learnt_in_turn_and_named,
		     any_order_that_repeats_is_known_from_its_second_pass,
		     streams_are_followed_in_whatever_order_they_come,
		     it_goes_quiet_on_random_access_and_recovers,
		     small_steps_look_whole_units_ahead,
		     a_new_region_at_the_address_of_a_freed_one_is_predicted,
		     the_distance_follows_the_times_and_backs_off_on_a_busy_link);
}
