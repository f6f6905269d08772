/* SPDX-License-Identifier: MIT */
/* What is fetched ahead and what is evicted, and the application's say in both. */
#include "lib/base/clock.h"
#include "lib/mover/chunk/model.h"
#include "tests/conformance/suites.h"

static struct gputopo_region *region;

static void start(const char *settings, size_t chunks, size_t budget)
{
	rig_start(settings);
	region = new_region(chunks * CHUNK, budget, 1);
}

static void no_set_up(void)
{
}

/* Whether it had to be fetched on demand. */
static bool use(size_t chunk)
{
	uint64_t misses = stats_of(region).misses;

	check_chunk(region, rig.queue, chunk, 1);
	return stats_of(region).misses > misses;
}

static void prefetch(size_t first, size_t count, unsigned int flags)
{
	OK(gputopo_region_prefetch(region, rig.queue, first * CHUNK, count * CHUNK, flags));
	settle_prefetch();
}

#define CHUNKS 24
#define ROOM 16
#define DISTANCE 2
#define PERIODS 5

static size_t loop(size_t time)
{
	return time;
}

static size_t there_and_back(size_t time)
{
	return time < CHUNKS ? time : 2 * CHUNKS - 1 - time;
}

static size_t uneven(size_t time)
{
	return time % 3 ? time * time * 7 % 61 % CHUNKS : time / 3;
}

static const struct {
	size_t (*chunk_at)(size_t time);
	size_t period;
} traces[] = { { loop, CHUNKS }, { there_and_back, 2 * CHUNKS }, { uneven, 3 * CHUNKS } };

/* Fetches after the second period, by a cache that knows the future, which goes on for ever. */
static size_t belady(size_t (*chunk_at)(size_t), size_t period, size_t room)
{
	size_t held = 0, fetches = 0;
	bool has[CHUNKS] = { false };

	for (size_t time = 0; time < PERIODS * period; time++) {
		bool is_seen[CHUNKS] = { false };
		size_t last = 0;

		if (has[chunk_at(time % period)])
			continue;
		fetches += time >= 2 * period;
		for (size_t later = time + 1; later <= time + period; later++) {
			size_t chunk = chunk_at(later % period);

			last = has[chunk] && !is_seen[chunk] ? chunk : last;
			is_seen[chunk] = true;
		}
		if (held == room)
			has[last] = false;
		else
			held++;
		has[chunk_at(time % period)] = true;
	}
	return fetches;
}

static void check_against_belady(bool waits)
{
	for (size_t i = 0; i < ARRAY_SIZE(traces); i++) {
		size_t period = traces[i].period,
		       best = belady(traces[i].chunk_at, period, ROOM - DISTANCE), before = 0,
		       fetched;
		char *seen;

		start("prefetch=fixed", CHUNKS, ROOM);
		seen = new_pinned(8);
		for (size_t time = 0; time < PERIODS * period; time++) {
			before = time == 2 * period ? stats_of(region).bytes_uploaded : before;
			OK(device_read(region, rig.queue, traces[i].chunk_at(time % period) * CHUNK,
				       8, seen));
			OK(waits ? gputopo_queue_finish(rig.queue) : 0);
		}
		fetched = (stats_of(region).bytes_uploaded - before) / CHUNK;
		ck_assert_msg((double)fetched <= 1.15 * (double)best, "trace %zu: %zu against %zu",
			      i, fetched, best);
	}
}

START_TEST(on_a_loop_eviction_is_close_to_beladys)
{
	check_against_belady(true);
}

START_TEST(and_also_if_the_loop_never_waits)
{
	check_against_belady(false);
}

START_TEST(an_order_across_regions_is_fetched_ahead)
{
	static const size_t order[] = { 5, 2, 7, 3, 11, 0, 9, 6, 1, 10, 4, 8 };
	struct gputopo_region *regions[2];
	uint64_t misses = 0;

	start("", 6, 6);
	regions[0] = region;
	regions[1] = new_region(6 * CHUNK, 6, 1);
	for (size_t time = 0; time < 3 * ARRAY_SIZE(order); time++) {
		region = regions[order[time % 12] % 2];
		misses += use(order[time % 12] / 2) && time >= 2 * ARRAY_SIZE(order);
	}
	ck_assert_uint_eq(misses, 0);
	ck_assert(stats_of(region).patterns & GPUTOPO_PATTERN_REPEAT);
}

/* Half the budget holds three prefetches, and three that lie further on are there already. */
START_TEST(far_prefetches_do_not_crowd_out_the_next)
{
	start("prefetch=off,prefetch-distance=4", 12, 6);
	for (size_t chunk = 5; chunk < 8; chunk++)
		use(chunk);
	OK(gputopo_region_set_prefetch(region, GPUTOPO_PREFETCH_MODE_FIXED));
	for (size_t chunk = 0; chunk < 12; chunk++)
		ck_assert_msg(use(chunk) == (chunk == 0), "chunk %zu", chunk);
}

START_TEST(a_hit_is_counted_only_when_the_data_is_used)
{
	struct gputopo_region_stats stats;

	start("prefetch=off", 4, 4);
	prefetch(0, 3, 0);
	ck_assert(stats_of(region).prefetches_pending == 3 && !stats_of(region).prefetches_in_time);
	use(0);
	host_write(region, CHUNK, 1, 1);
	stats = stats_of(region);
	ck_assert(stats.prefetches_issued == 3 && stats.prefetches_in_time == 1 &&
		  stats.prefetches_unused == 1 && stats.prefetches_pending == 1 && !stats.misses);
}

static useconds_t compute_time;

static void compute_slowly(void *data)
{
	usleep(compute_time);
}

static size_t distance_with(const char *settings, bool is_slow)
{
	start(settings, 12, 8);
	for (size_t chunk = 0; chunk < 12; chunk++) {
		struct gputopo_view *view;

		OK(gputopo_region_acquire(region, rig.queue, chunk * CHUNK, CHUNK, GPUTOPO_READ,
					  &view));
		OK(is_slow ? gputopo_queue_call(rig.queue, compute_slowly, NULL) : 0);
		OK(gputopo_view_release(view));
		OK(gputopo_queue_finish(rig.queue));
		settle_prefetch();
	}
	return stats_of(region).distance;
}

START_TEST(the_distance_adapts_to_the_devices_times_unless_it_is_fixed)
{
	const double begun = seconds_now();

	ck_assert_uint_eq(distance_with("prefetch-max-distance=1", false), 1);
	/* As long as four of that run's twelve copies, however slow this machine is. */
	compute_time = 30000 + (useconds_t)((seconds_now() - begun) / 3 * 1e6);
	ck_assert_uint_le(distance_with("prefetch-distance=4", true), 2);
	ck_assert_uint_eq(distance_with("prefetch-distance=4,prefetch=fixed", true), 4);
	ck_assert_uint_eq(distance_with("prefetch-min-distance=3", true), 3);
}

START_TEST(recorded_accesses_teach_it_and_a_reanalysis_forgives)
{
	unsigned int state = 1;

	start("", 32, 32);
	for (int i = 0; i < 60; i++)
		OK(gputopo_region_note_access(region, rig.device,
					      (size_t)rand_r(&state) % (16 * CHUNK), 1,
					      GPUTOPO_READ));
	for (size_t chunk = 20; chunk <= 24; chunk += 2)
		OK(gputopo_region_note_access(region, rig.device, chunk * CHUNK, CHUNK,
					      GPUTOPO_READ));
	ck_assert_uint_eq(stats_of(region).patterns, 0);
	OK(gputopo_review_patterns(rig.context));
	settle_prefetch();
	ck_assert(!use(26));
}

START_TEST(each_strategy_fetches_its_own_way)
{
	start("prefetch=off", 12, 16);
	prefetch(0, 12, GPUTOPO_STRATEGY_ADAPTIVE);
	ck_assert_uint_eq(stats_of(region).prefetches_issued, 0);
	prefetch(0, 12, GPUTOPO_STRATEGY_RANDOM);
	ck_assert_uint_eq(stats_of(region).prefetches_issued, 12);

	/* With no strategy too, since it is over half the budget. */
	for (size_t budget = 8; budget <= 32; budget += 24) {
		start("prefetch=off", 12, budget);
		prefetch(0, 12, budget == 8 ? 0 : GPUTOPO_STRATEGY_SEQUENTIAL);
		ck_assert_uint_eq(stats_of(region).prefetches_issued, 4);
		for (size_t chunk = 0; chunk < 12; chunk++)
			ck_assert(!use(chunk));
	}

	start("prefetch=fixed,prefetch-distance=1", 16, 32);
	for (size_t chunk = 1; chunk <= 7; chunk += 3)
		use(chunk);
	prefetch(0, 16, GPUTOPO_STRATEGY_ADAPTIVE);
	ck_assert(!use(13) && use(12));
}

START_TEST(a_priority_says_what_may_be_evicted)
{
	start("prefetch=off", 8, 2);
	use(0);
	use(1);
	prefetch(2, 1, GPUTOPO_PRIORITY_LOW);
	ck_assert_uint_eq(stats_of(region).prefetches_issued, 0);
	prefetch(2, 3, GPUTOPO_STRATEGY_RANDOM);
	ck_assert_uint_eq(stats_of(region).prefetches_issued, 2);
	prefetch(5, 1, GPUTOPO_PRIORITY_HIGH);
	ck_assert(stats_of(region).prefetches_unused == 1 && !use(5) && !use(2));
}

START_TEST(a_hint_says_what_is_kept)
{
	start("prefetch=off", 8, 3);
	prefetch(0, 1, GPUTOPO_HINT_READ_MOSTLY);
	prefetch(2, 1, GPUTOPO_HINT_READ_ONCE);
	for (size_t chunk = 0; chunk < 4; chunk++)
		use(chunk);
	ck_assert(!use(1));
	use(4);
	use(5);
	ck_assert(!use(0));

	start("prefetch=off", 2, 1);
	use(0);
	prefetch(1, 1, GPUTOPO_HINT_WRITE_MOSTLY | GPUTOPO_STRATEGY_RANDOM);
	ck_assert(stats_of(region).evictions == 1 && stats_of(region).bytes_uploaded == CHUNK);
	ck_assert(use(1));
}

START_TEST(a_level_that_cannot_be_had_is_said)
{
	const int level = is_backend("cuda") ? GPUTOPO_LEVEL_L2 : GPUTOPO_LEVEL_GLOBAL;

	start("prefetch=off", 2, 2);
	FAILS(gputopo_region_prefetch(region, rig.queue, 0, 8, GPUTOPO_TO_L1 | GPUTOPO_STRICT),
	      -ENOTSUP, "fill");
	ck_assert_int_eq(gputopo_region_prefetch(region, rig.queue, 8, CHUNK, GPUTOPO_TO_L1),
			 level);
	ck_assert_int_eq(gputopo_buffer_prefetch(new_buffer(99), rig.queue, 1, 98, GPUTOPO_TO_L2),
			 level);
	expect_warnings(1, "the data goes to");
	ck_assert(!use(0));
	FAILS(gputopo_region_prefetch(region, rig.queue, 0, 8, GPUTOPO_TO_L1 | GPUTOPO_TO_L2),
	      -EINVAL, "at most one");
}

START_TEST(an_unused_request_does_not_keep_later_prefetches_from_expiring)
{
	struct gputopo_region *other;

	rig_start("");
	region = new_region(CHUNKS * CHUNK, ROOM, 1);
	other = new_region(CHUNK, ROOM, 2);
	OK(gputopo_region_set_prefetch(other, GPUTOPO_PREFETCH_MODE_OFF));
	prefetch(CHUNKS - 1, 1, GPUTOPO_PRIORITY_HIGH);
	for (size_t chunk = 0; chunk < 6; chunk++)
		use(chunk);
	settle_prefetch();
	ck_assert_uint_gt(scheduler_of(rig.device)->manager->own_group.caches->expected_bytes,
			  CHUNK);
	OK(gputopo_region_set_prefetch(region, GPUTOPO_PREFETCH_MODE_OFF));
	for (int i = 0; i < 40; i++)
		check_chunk(other, rig.queue, 0, 2);
	ck_assert_uint_eq(scheduler_of(rig.device)->manager->own_group.caches->expected_bytes,
			  CHUNK);
}

START_TEST(prediction_pauses_during_hits_and_resumes_at_a_miss)
{
	const struct region_manager *manager;
	size_t misses = 0;
	uint64_t paused_at;

	start("", CHUNKS, ROOM);
	manager = scheduler_of(rig.device)->manager;
	for (size_t i = 0; i < REPEATS_HISTORY + 10; i++) {
		struct gputopo_view *view;

		OK(gputopo_region_acquire(region, rig.queue, 0, 8, GPUTOPO_READ, &view));
		OK(gputopo_view_release(view));
	}
	paused_at = manager->clock;
	ck_assert(!use(0));
	ck_assert_uint_eq(manager->clock, paused_at);
	for (size_t chunk = 8; chunk < CHUNKS; chunk++)
		misses += use(chunk);
	ck_assert_uint_le(misses, 4);
}

Suite *prefetch_suite(void)
{
	return SUITE("prefetch", no_set_up, on_a_loop_eviction_is_close_to_beladys,
		     and_also_if_the_loop_never_waits, far_prefetches_do_not_crowd_out_the_next,
		     an_order_across_regions_is_fetched_ahead,
		     a_hit_is_counted_only_when_the_data_is_used,
		     the_distance_adapts_to_the_devices_times_unless_it_is_fixed,
		     recorded_accesses_teach_it_and_a_reanalysis_forgives,
		     each_strategy_fetches_its_own_way, a_priority_says_what_may_be_evicted,
		     a_hint_says_what_is_kept, a_level_that_cannot_be_had_is_said,
		     an_unused_request_does_not_keep_later_prefetches_from_expiring,
		     prediction_pauses_during_hits_and_resumes_at_a_miss);
}
