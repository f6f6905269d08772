/* SPDX-License-Identifier: MIT */
#include "tests/conformance/suites.h"

/* OpenCL's views across chunks are copies, which need room too. */
static size_t room_for_copies(size_t chunks)
{
	return is_backend("opencl") ? chunks : 0;
}

static void sweep(struct gputopo_region *region, size_t tile, unsigned int seed)
{
	size_t size = gputopo_region_get_size(region);
	char *seen = new_pinned(tile);

	for (size_t offset = 0; offset < size; offset += tile) {
		size_t length = min_size(tile, size - offset);

		OK(device_read(region, rig.queue, offset, length, seen));
		OK(gputopo_queue_finish(rig.queue));
		ck_assert_msg(matches(seen, offset, length, seed), "at %zu", offset);
	}
}

START_TEST(a_new_region_is_zeroed_and_pinned)
{
	struct gputopo_region *region;
	char *seen = new_pinned(100);

	OK(gputopo_region_new(rig.device, 100, 0, &region));
	ck_assert_int_eq(info_of(pages_of(region)).kind, GPUTOPO_KIND_PINNED);
	OK(device_read(region, rig.queue, 0, 100, memset(seen, 1, 100)));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_mem_eq(seen, (char[100]){ 0 }, 100);
}

START_TEST(a_sweep_is_prefetched_and_clean_data_is_not_written_back)
{
	struct gputopo_region *region = new_region(12 * CHUNK, 4, 1);
	struct gputopo_region_stats stats;

	sweep(region, CHUNK, 1);
	stats = stats_of(region);
	ck_assert_uint_eq(stats.misses, 1);
	ck_assert_uint_eq(stats.prefetches_used, 11);
	ck_assert_uint_eq(stats.evictions, 8);
	ck_assert_uint_eq(stats.bytes_uploaded, 12 * CHUNK);
	ck_assert_uint_eq(stats.bytes_downloaded, 0);
}

START_TEST(prefetch_can_be_turned_off)
{
	struct gputopo_region *region = new_region(6 * CHUNK, 4, 1);

	OK(gputopo_region_set_prefetch(region, 0));
	sweep(region, CHUNK, 1);
	ck_assert_uint_eq(stats_of(region).misses, 6);
	rig_start("prefetch=off");
	region = new_region(6 * CHUNK, 4, 1);
	sweep(region, CHUNK, 1);
	ck_assert_uint_eq(stats_of(region).prefetches, 0);
}

START_TEST(the_settings_give_distance_chunk_and_budget)
{
	struct gputopo_region *region;
	size_t budget;

	rig_start("prefetch-distance=3,region-chunk=4M,region-budget=32M");
	OK(gputopo_region_new(rig.device, 24 * MIB, 0, &region));
	OK(gputopo_device_get_budget(rig.device, &budget));
	OK(device_read(region, rig.queue, 0, 4 * MIB, new_pinned(4 * MIB)));
	ck_assert_uint_eq(budget, 32 * MIB);
	ck_assert_uint_eq(gputopo_region_get_chunk_size(region), 4 * MIB);
	ck_assert_uint_eq(stats_of(region).prefetches, 3);
}

START_TEST(views_are_contiguous_across_chunks_and_a_ragged_end)
{
	rig_start("region-chunk=4M");
	sweep(new_region(13 * CHUNK + 12345, 6 + room_for_copies(3), 1), 2 * CHUNK + 777, 1);
}

START_TEST(writes_survive_eviction)
{
	const size_t size = 9 * CHUNK + 5, tile = CHUNK + 1000;
	struct gputopo_region *region = new_region(size, 3 + room_for_copies(2), 1);
	char *written = new_pinned(size);

	fill(written, 0, size, 2);
	for (size_t offset = 0; offset < size; offset += tile)
		OK(device_write(region, rig.queue, offset, min_size(tile, size - offset),
				written + offset));
	sweep(region, CHUNK, 2);
	ck_assert(host_matches(region, 0, size, 2));
}

START_TEST(a_small_write_keeps_the_rest_of_its_chunk)
{
	struct gputopo_region *region = new_region(CHUNK, 1, 1);
	char *written = new_pinned(10);

	fill(written, 500, 10, 2);
	OK(device_write(region, rig.queue, 500, 10, written));
	ck_assert(host_matches(region, 0, 500, 1) && host_matches(region, 500, 10, 2) &&
		  host_matches(region, 510, CHUNK - 510, 1));
}

START_TEST(a_host_write_replaces_what_the_device_has)
{
	struct gputopo_region *region = new_region(3 * CHUNK, 4, 1);

	sweep(region, CHUNK, 1);
	host_write(region, 0, 3 * CHUNK, 2);
	sweep(region, CHUNK, 2);
}

START_TEST(a_held_view_stays_put_while_other_regions_pass)
{
	struct gputopo_region *held = new_region(CHUNK, 3, 1);
	struct gputopo_view *view;

	OK(gputopo_region_acquire(held, rig.queue, 0, CHUNK, GPUTOPO_READ, &view));
	sweep(new_region(8 * CHUNK, 3, 2), CHUNK, 2);
	sweep(held, CHUNK, 1);
	ck_assert_uint_eq(stats_of(held).bytes_uploaded, CHUNK);
	FAILS(gputopo_region_free(held), -EBUSY, "release");
	FAILS(gputopo_queue_free(rig.queue), -EBUSY, "release");
	OK(gputopo_region_release(view));
	OK(gputopo_region_free(held));
}

START_TEST(going_over_the_budget_is_an_error_that_loses_nothing)
{
	struct gputopo_region *region = new_region(4 * CHUNK, 2, 1);
	struct gputopo_view *first, *second;

	OK(gputopo_region_set_prefetch(region, 0));
	OK(gputopo_region_acquire(region, rig.queue, 0, CHUNK, GPUTOPO_WRITE, &first));
	OK(gputopo_region_acquire(region, rig.queue, CHUNK, CHUNK, GPUTOPO_WRITE, &second));
	FAILS(gputopo_region_acquire(region, rig.queue, 2 * CHUNK, 1, GPUTOPO_READ, &second),
	      -ENOSPC, "hold 6 MiB");
	FAILS(gputopo_device_set_budget(rig.device, CHUNK), -ENOSPC, "4 MiB");
	OK(gputopo_region_release(first));
	OK(gputopo_region_release(second));
	OK(gputopo_device_set_budget(rig.device, CHUNK));
	ck_assert_uint_eq(stats_of(region).evictions, 1);
	sweep(region, CHUNK, 1);
}

START_TEST(host_and_device_share_a_chunk_only_to_read)
{
	struct gputopo_region *region = new_region(2 * CHUNK, 2, 1);
	struct gputopo_view *device, *host, *refused;

	OK(gputopo_region_acquire(region, rig.queue, 0, 8, GPUTOPO_READ, &device));
	FAILS(gputopo_region_acquire(region, NULL, 8, 8, GPUTOPO_WRITE, &refused), -EBUSY,
	      "the device");
	OK(gputopo_region_acquire(region, NULL, 0, 8, GPUTOPO_READ, &host));
	FAILS(gputopo_region_acquire(region, rig.queue, 8, 8, GPUTOPO_WRITE, &refused), -EBUSY,
	      "the host");
	OK(gputopo_region_acquire(region, NULL, CHUNK, 8, GPUTOPO_WRITE, &host));
	FAILS(gputopo_region_acquire(region, rig.queue, CHUNK, 8, GPUTOPO_READ, &refused), -EBUSY,
	      "the host");
}

START_TEST(a_chunk_that_the_host_is_writing_is_not_prefetched)
{
	struct gputopo_region *region = new_region(2 * CHUNK, 4, 1);
	char *seen = new_pinned(CHUNK);
	struct gputopo_view *host;

	OK(gputopo_region_acquire(region, NULL, CHUNK, CHUNK, GPUTOPO_WRITE, &host));
	OK(device_read(region, rig.queue, 0, CHUNK, seen));
	ck_assert_uint_eq(stats_of(region).prefetches, 0);
}

/* A guess would save the one chunk and fetch the other, each behind the queue that is held up. */
START_TEST(a_queue_that_is_held_up_does_not_hold_up_other_regions)
{
	struct gputopo_region *held_up = new_region(4 * CHUNK, 4, 1),
			      *other = new_region(CHUNK, 4, 1);
	char *pinned = new_pinned(CHUNK), *seen = new_pinned(8);
	atomic_bool go = false;

	OK(device_read(held_up, rig.queue, CHUNK, 8, pinned));
	OK(gputopo_queue_finish(rig.queue));
	hold_until(rig.queue, &go);
	OK(device_read(held_up, rig.queue, CHUNK, 8, pinned));
	host_write(held_up, CHUNK, CHUNK, 2);
	OK(device_write(held_up, rig.queue, 0, CHUNK, pinned));

	fill(seen, 0, 8, 3);
	OK(gputopo_region_set_prefetch(other, 0));
	OK(device_write(other, rig.other_queue, 0, 8, seen));
	ck_assert(host_matches(other, 0, 8, 3));
	go = true;
	OK(gputopo_queue_finish(rig.queue));
}

static void sweep_or_shrink(unsigned int thread, void *region)
{
	static atomic_bool shrunk, filled;
	char *pinned = new_pinned(8);

	if (thread == 0) {
		while (!filled)
			usleep(100);
		OK(gputopo_device_set_budget(rig.device, 2 * CHUNK));
		shrunk = true;
	}
	for (size_t tile = 0; !shrunk; tile++) {
		OK(device_write(region, rig.queue, tile % 16 * CHUNK, 8, pinned));
		filled = tile >= 8;
		ck_assert_msg(tile < 2000, "the budget never shrank");
	}
}

START_TEST(the_budget_shrinks_while_another_thread_writes)
{
	in_threads(2, sweep_or_shrink, new_region(16 * CHUNK, 8, 1));
}

START_TEST(a_host_view_is_pinned_but_not_the_applications_to_free)
{
	struct gputopo_view *view;

	OK(gputopo_region_acquire(new_region(8, 1, 1), NULL, 0, 8, GPUTOPO_READ, &view));
	OK(gputopo_upload(rig.queue, new_buffer(8), 0, gputopo_view_get_pointer(view), 8,
			  GPUTOPO_STRICT, NULL));
	FAILS(gputopo_host_free(rig.device, gputopo_view_get_pointer(view), rig.queue), -EINVAL,
	      "not from");
}

START_TEST(bad_ranges_are_refused)
{
	struct gputopo_region *region = new_region(100, 1, 1);
	struct gputopo_view *view;

	FAILS(gputopo_region_acquire(region, NULL, 1, 100, GPUTOPO_READ, &view), -ERANGE, "of 100");
	FAILS(gputopo_region_acquire(region, NULL, SIZE_MAX, 2, GPUTOPO_READ, &view), -ERANGE,
	      "fit");
	FAILS(gputopo_region_acquire(region, NULL, 0, 0, GPUTOPO_READ, &view), -EINVAL, "length");
	FAILS(gputopo_region_acquire(region, NULL, 0, 1, 0, &view), -EINVAL, "GPUTOPO_READ");
	FAILS(gputopo_device_set_budget(rig.device, 1), -EINVAL, "too small");
}

#define THREADS 3
#define SHARE (3 * CHUNK)
#define STEPS 150
#define STEP_MAX (64 * KIB)

/* Seeded reads and writes from the host and two queues, against a plain copy of its share. */
static void use_at_random(unsigned int thread, void *region)
{
	const size_t base = thread * SHARE;
	char *transfers = new_pinned(STEPS * STEP_MAX);
	AUTO_FREE char *plain = malloc(SHARE);
	struct gputopo_queue *queues[2];
	unsigned int state = thread + 1;

	OK(gputopo_queue_new(rig.device, &queues[0]));
	OK(gputopo_queue_new(rig.device, &queues[1]));
	fill(plain, base, SHARE, 1);
	for (unsigned int step = 0; step < STEPS; step++) {
		size_t size = 1 + (size_t)rand_r(&state) % STEP_MAX;
		/* Near the edges of chunks, so that steps overlap and straddle. */
		size_t at = min_size((size_t)rand_r(&state) % 3 * CHUNK + CHUNK -
					     (size_t)rand_r(&state) % (2 * STEP_MAX),
				     SHARE - size);
		struct gputopo_queue *queue = queues[rand_r(&state) % 2];
		char *transfer = transfers + step * STEP_MAX;
		int action = rand_r(&state) % 5;

		if (action < 2) {
			fill(plain + at, base + at, size, step);
			OK(device_write(region, queue, base + at, size,
					memcpy(transfer, plain + at, size)));
		} else if (action < 3) {
			fill(plain + at, base + at, size, step);
			host_write(region, base + at, size, step);
		} else {
			OK(device_read(region, queue, base + at, size, transfer));
			OK(gputopo_queue_finish(queue));
			ck_assert_msg(memcmp(transfer, plain + at, size) == 0, "step %u", step);
		}
	}
}

START_TEST(threads_use_one_region_at_random)
{
	struct gputopo_region *region =
		new_region(THREADS * SHARE, (size_t)2 * THREADS + room_for_copies(1), 1);

	in_threads(THREADS, use_at_random, region);
	ck_assert_uint_gt(stats_of(region).evictions, 0);
}

Suite *region_suite(void)
{
	return SUITE("region", rig_set_up, a_new_region_is_zeroed_and_pinned,
		     a_sweep_is_prefetched_and_clean_data_is_not_written_back,
		     prefetch_can_be_turned_off, the_settings_give_distance_chunk_and_budget,
		     views_are_contiguous_across_chunks_and_a_ragged_end, writes_survive_eviction,
		     a_small_write_keeps_the_rest_of_its_chunk,
		     a_host_write_replaces_what_the_device_has,
		     a_held_view_stays_put_while_other_regions_pass,
		     going_over_the_budget_is_an_error_that_loses_nothing,
		     host_and_device_share_a_chunk_only_to_read,
		     a_chunk_that_the_host_is_writing_is_not_prefetched,
		     a_queue_that_is_held_up_does_not_hold_up_other_regions,
		     the_budget_shrinks_while_another_thread_writes,
		     a_host_view_is_pinned_but_not_the_applications_to_free, bad_ranges_are_refused,
		     threads_use_one_region_at_random);
}
