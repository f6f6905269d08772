/* SPDX-License-Identifier: MIT */
/* Copies with GPUTOPO_ASYNC. */
#include "tests/conformance/suites.h"

#define SIZE (5 * MIB)

static struct gputopo_buffer *buffer;
static char from[SIZE], to[SIZE];
static atomic_bool go;

static void set_up(void)
{
	rig_set_up();
	buffer = new_buffer(SIZE);
	fill(from, 0, SIZE, 1);
}

static struct gputopo_event *start_upload(void)
{
	struct gputopo_event *event;

	OK(gputopo_upload(rig.queue, buffer, 0, from, SIZE, GPUTOPO_ASYNC, &event));
	return event;
}

START_TEST(it_returns_at_once_and_begins_after_the_queues_earlier_work)
{
	char *pinned = new_pinned(SIZE);
	struct gputopo_event *event;

	fill(pinned, 0, SIZE, 2);
	hold_until(rig.queue, &go);
	OK(gputopo_upload(rig.queue, buffer, 0, pinned, SIZE, 0, NULL));
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, &event));
	usleep(50000);
	ck_assert_int_eq(gputopo_event_poll(event), 0);
	go = true;
	while (gputopo_event_poll(event) == 0)
		usleep(100);
	ck_assert(matches(to, 0, SIZE, 2));
}

START_TEST(later_calls_on_the_queue_follow_it)
{
	char *pinned = new_pinned(8);

	stall(rig.queue);
	start_upload();
	OK(gputopo_download(rig.queue, pinned, buffer, SIZE - 8, 8, 0, NULL));
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(pinned, SIZE - 8, 8, 1) && matches(to, 0, SIZE, 1));
}

START_TEST(another_queue_follows_its_event_or_a_later_one)
{
	struct gputopo_event *event;

	for (unsigned int seed = 1; seed <= 2; seed++) {
		fill(from, 0, SIZE, seed);
		stall(rig.queue);
		event = start_upload();
		if (seed == 2)
			OK(gputopo_queue_record(rig.queue, &event));
		OK(gputopo_queue_wait_event(rig.other_queue, event));
		OK(gputopo_download(rig.other_queue, to, buffer, SIZE - 8, 8, 0, NULL));
		ck_assert(matches(to, SIZE - 8, 8, seed));
	}
}

START_TEST(one_that_is_held_up_holds_up_no_other_queue)
{
	struct gputopo_buffer *other;
	struct gputopo_event *event;

	rig_start("threads=1");
	buffer = new_buffer(SIZE);
	OK(gputopo_buffer_new(rig.other_queue, SIZE, 0, &other));
	OK(gputopo_upload(rig.other_queue, other, 0, to, SIZE, 0, NULL));
	hold_until(rig.queue, &go);
	for (int i = 0; i < 100; i++)
		OK(gputopo_upload(rig.queue, buffer, 0, from, 8, GPUTOPO_ASYNC, NULL));
	OK(gputopo_upload(rig.other_queue, other, 0, from, SIZE, GPUTOPO_ASYNC, NULL));
	OK(gputopo_download(rig.other_queue, to, other, 0, SIZE, GPUTOPO_ASYNC, &event));
	OK(gputopo_event_wait(event));
	ck_assert(matches(to, 0, SIZE, 1));
	go = true;
}

START_TEST(a_buffer_that_is_freed_behind_it_is_not_reused_early)
{
	struct gputopo_event *event;

	OK(gputopo_upload(rig.queue, buffer, 0, from, SIZE, 0, NULL));
	hold_until(rig.queue, &go);
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, &event));
	OK(gputopo_buffer_free(buffer, rig.queue));
	new_buffer(SIZE);
	ck_assert_uint_eq(pool_stats_of(GPUTOPO_KIND_DEVICE).bytes_held / SIZE, 2);
	go = true;
	OK(gputopo_queue_free(rig.queue));
	OK(gputopo_event_wait(event));
	ck_assert(matches(to, 0, SIZE, 1));
}

START_TEST(a_view_that_is_released_behind_it_has_its_data)
{
	struct gputopo_region *region = new_region(CHUNK, 2, 2);
	struct gputopo_view *view;

	OK(gputopo_region_acquire(region, rig.queue, 0, CHUNK, GPUTOPO_WRITE, &view));
	OK(gputopo_buffer_wrap(rig.device, gputopo_view_get_pointer(view), CHUNK, &buffer));
	hold_until(rig.queue, &go);
	OK(gputopo_upload(rig.queue, buffer, 0, from, CHUNK, GPUTOPO_ASYNC, NULL));
	OK(gputopo_view_release(view));
	go = true;
	OK(device_read(region, rig.other_queue, CHUNK - 8, 8, to));
	ck_assert(matches(to, CHUNK - 8, 8, 1) && host_matches(region, 0, CHUNK, 1));
}

START_TEST(batches_and_blocks_take_it_too)
{
	const struct gputopo_block block = { 1000, 4000, 1, 1000, 0, 1200, 0 };
	struct gputopo_piece pieces[] = {
		{ gputopo_place_at(to), gputopo_place_in(buffer, 0), 1000 },
		{ gputopo_place_at(to + 1000), gputopo_place_in(buffer, 3999000), 1000 }
	};

	hold_until(rig.queue, &go);
	OK(gputopo_copy_block(rig.queue, gputopo_place_in(buffer, 0), gputopo_place_at(from),
			      &block, GPUTOPO_ASYNC, NULL));
	OK(gputopo_copy_pieces(rig.queue, pieces, 2, GPUTOPO_ASYNC, NULL));
	memset(pieces, 0, sizeof(pieces));
	go = true;
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(to, 0, 1000, 1) && matches(to + 1000, 3999 * 1200, 1000, 1));
	if (is_backend("opencl"))
		expect_warnings(1, "piece by piece");
}

START_TEST(freeing_the_context_finishes_it)
{
	stall(rig.queue);
	start_upload();
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, NULL));
	gputopo_free(steal(&rig.context));
	ck_assert(matches(to, 0, SIZE, 1));
}

Suite *async_suite(void)
{
	return SUITE("async", set_up, it_returns_at_once_and_begins_after_the_queues_earlier_work,
		     later_calls_on_the_queue_follow_it,
		     another_queue_follows_its_event_or_a_later_one,
		     one_that_is_held_up_holds_up_no_other_queue,
		     a_buffer_that_is_freed_behind_it_is_not_reused_early,
		     a_view_that_is_released_behind_it_has_its_data, batches_and_blocks_take_it_too,
		     freeing_the_context_finishes_it);
}
