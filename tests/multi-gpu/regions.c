/* SPDX-License-Identifier: MIT */
/* Regions over several GPUs, and what only the fake can show of one. */
#include <signal.h>
#include <sys/mman.h>

#include "tests/multi-gpu/suites.h"
#include "tests/support/mix.h"

#define TILES 12

static struct gputopo_queue *queues[8];

static void start(const char *settings)
{
	start_machine("dgx1.xml", settings);
	rig.device = gpu(0);
	for (int i = 0; i < 8; i++)
		OK(gputopo_queue_new(gpu(i), 0, &queues[i]));
	rig.queue = queues[0];
}

static void set_up(void)
{
	start("log-level=none");
}

START_TEST(a_missing_chunk_comes_from_the_nearest_good_copy)
{
	struct gputopo_region *region = new_region(CHUNK, 4, 1);
	char *written = new_pinned(CHUNK);

	check_chunk(region, queues[0], 0, 1);
	check_chunk(region, queues[1], 0, 1);
	ck_assert(stats_of(region).bytes_uploaded == CHUNK &&
		  stats_of(region).bytes_from_peers == CHUNK);
	fill(written, 0, CHUNK, 2);
	OK(device_write(region, queues[7], 0, CHUNK, written));
	check_chunk(region, queues[0], 0, 2);
	check_chunk(region, queues[1], 0, 2);
	ck_assert(stats_of(region).bytes_uploaded == CHUNK && !stats_of(region).bytes_downloaded);
	ck_assert_uint_gt(fake_cuda_peer_bytes(0, 1), 2 * CHUNK);
	ck_assert(host_matches(region, 0, CHUNK, 2));
}

static void compute(void *data)
{
	usleep(5000);
}

START_TEST(in_a_pipeline_over_two_sockets_each_range_gets_there_before_it_is_asked_for)
{
	struct gputopo_region *region = new_region(TILES * CHUNK, 8, 1);
	char *written = new_pinned(TILES * CHUNK);
	struct gputopo_region_stats before = { 0 };

	fill(written, 0, TILES * CHUNK, 2);
	for (size_t tile = 0; tile < TILES; tile++) {
		before = tile == 4 ? stats_of(region) : before;
		OK(gputopo_queue_call(queues[0], compute, NULL));
		OK(device_write(region, queues[0], tile * CHUNK, CHUNK, written + tile * CHUNK));
		check_chunk(region, queues[5], tile, 2);
	}
	ck_assert_uint_eq(stats_of(region).misses, before.misses);
	ck_assert_uint_eq(stats_of(region).prefetches_in_time - before.prefetches_in_time,
			  TILES - 4);
}

START_TEST(a_demand_or_a_high_priority_does_not_wait_behind_a_long_queue_of_guesses)
{
	struct gputopo_region *region = new_region(40 * CHUNK, 48, 1);
	char *seen = new_pinned(8);

	OK(gputopo_region_set_prefetch(region, GPUTOPO_PREFETCH_MODE_OFF));
	fake_cuda_slow_down(UPLOAD, 100);
	OK(gputopo_region_prefetch(region, rig.queue, 0, 39 * CHUNK, GPUTOPO_STRATEGY_RANDOM));
	OK(gputopo_region_prefetch(region, rig.queue, 39 * CHUNK, CHUNK, GPUTOPO_PRIORITY_HIGH));
	OK(device_read(region, rig.queue, 38 * CHUNK, 8, seen));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(seen, 38 * CHUNK, 8, 1));
	while (stats_of(region).prefetches_issued < 12)
		usleep(1000);
	OK(device_read(region, rig.queue, 39 * CHUNK, 8, seen));
	ck_assert_uint_lt(stats_of(region).prefetches_issued, 30);
	ck_assert_uint_eq(stats_of(region).misses, 1);
	fake_cuda_slow_down(UPLOAD, 0);
}

START_TEST(a_light_kernel_lengthens_the_distance_and_a_busy_link_shortens_it)
{
	struct gputopo_region *region = new_region(64 * CHUNK, 16, 1);
	size_t chunk = 0;

	fake_cuda_slow_down(UPLOAD, 25);
	/* A stream's thread that loses its CPU looks like a busy link for a few copies. */
	while (chunk < 12 || (chunk < 48 && stats_of(region).distance != 4))
		check_chunk(region, rig.queue, chunk++, 1);
	ck_assert_uint_eq(stats_of(region).distance, 4);
	fake_cuda_slow_down(UPLOAD, 125);
	for (size_t i = 0; i < 12; i++)
		check_chunk(region, rig.queue, chunk++, 1);
	ck_assert_uint_eq(stats_of(region).distance, 1);
}

START_TEST(regions_give_way_to_a_buffer_and_lose_nothing)
{
	struct gputopo_region *region = new_region(48 * CHUNK, 48, 1);
	char *written = new_pinned(8);

	fill(written, 0, 8, 2);
	for (size_t chunk = 0; chunk < 48; chunk++)
		OK(device_write(region, rig.queue, chunk * CHUNK, 8, written));
	OK(gputopo_buffer_free(new_buffer(128 * MIB), rig.queue));
	check_chunk(new_region(CHUNK, 48, 3), rig.queue, 0, 3);
	for (size_t chunk = 0; chunk < 48; chunk++)
		ck_assert(memcmp(pages_of(region) + chunk * CHUNK, written, 8) == 0);
}

START_TEST(managed_memory_is_sent_ahead_and_advised)
{
	char *memory = fake_cuda_new_managed(TILES * CHUNK), own[8];
	struct gputopo_region *region;
	struct gputopo_view *view;

	OK(gputopo_region_wrap(rig.context, memory, TILES * CHUNK, GPUTOPO_MANAGED | GPUTOPO_WRITE,
			       &region));
	for (size_t chunk = 0; chunk < 4; chunk++)
		OK(gputopo_region_note_access(region, gpu(2), chunk * CHUNK, CHUNK, GPUTOPO_READ));
	OK(gputopo_region_acquire(region, queues[2], 4 * CHUNK, CHUNK,
				  GPUTOPO_WRITE | GPUTOPO_DISCARD, &view));
	ck_assert_ptr_eq(gputopo_view_get_pointer(view), memory + 4 * CHUNK);
	OK(gputopo_view_release(view));
	ck_assert(fake_cuda_managed_page(memory + 5 * CHUNK).sent_to == 2 &&
		  fake_cuda_managed_page(memory + 11 * CHUNK).sent_to < 0);
	ck_assert(!stats_of(region).misses && stats_of(region).prefetches_late == 4);
	OK(gputopo_region_prefetch(region, queues[3], 10 * CHUNK, CHUNK, GPUTOPO_HINT_READ_MOSTLY));
	OK(gputopo_region_prefetch(region, queues[3], 11 * CHUNK, CHUNK,
				   GPUTOPO_HINT_WRITE_MOSTLY));
	ck_assert(fake_cuda_managed_page(memory + 10 * CHUNK).is_read_mostly &&
		  fake_cuda_managed_page(memory + 11 * CHUNK).home == 3);

	OK(gputopo_region_wrap(rig.context, own, sizeof(own), GPUTOPO_MANAGED, &region));
	FAILS(gputopo_region_acquire(region, rig.queue, 0, 8, GPUTOPO_READ, &view), -EIO,
	      "must be managed");
}

START_TEST(a_random_mix_of_packed_regions_with_faults_matches_a_plain_array)
{
	mix_packed_regions(&(struct mix){ { gpu(0), gpu(1), gpu(5) },
					  3,
					  .threads = 3,
					  .steps = 150,
					  .before_step = sometimes_fail });
	fake_cuda_fail(NULL, 0);
}

START_TEST(a_random_mix_with_faults_matches_a_plain_array)
{
	fake_cuda_set_link(0, 1, FAKE_LINK_ZEROS);
	mix_regions(&(struct mix){ { gpu(0), gpu(1), gpu(5), gpu(6) },
				   4,
				   .threads = 3,
				   .steps = 300,
				   .before_step = sometimes_fail });
	fake_cuda_fail(NULL, 0);
	gputopo_free(steal(&rig.context));
	ck_assert_int_eq(fake_cuda_objects(), 0);
}

static char *stuck_pages;
static atomic_bool is_stuck, go;

/* Whoever touches the pages waits, as for a slow disk under a mapped file. */
static void wait_in_fault(int signal)
{
	is_stuck = true;
	wait_for_flag(&go);
	mprotect(stuck_pages, CHUNK, PROT_READ | PROT_WRITE);
}

static void free_or_go_on(unsigned int thread, void *regions)
{
	struct gputopo_region *wrapped = ((void **)regions)[0], *other = ((void **)regions)[1];
	char *seen = new_pinned(8);

	if (thread == 0) {
		OK(gputopo_region_free(wrapped));
		return;
	}
	wait_for_flag(&is_stuck);
	for (size_t i = 0; i < 2; i++) {
		OK(device_read(other, queues[i], 0, 8, memset(seen, 0, 8)));
		OK(gputopo_queue_finish(queues[i]));
		ck_assert(matches(seen, 0, 8, 1));
	}
	go = true;
}

START_TEST(a_slow_write_back_holds_up_no_other_region)
{
	struct gputopo_region *regions[2] = { NULL, new_region(CHUNK, 4, 1) };
	char *written = new_pinned(CHUNK);

	stuck_pages = mmap(NULL, CHUNK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = wait_in_fault }, NULL);
	fill(written, 0, CHUNK, 2);
	OK(gputopo_region_wrap(rig.context, stuck_pages, CHUNK, GPUTOPO_WRITE, regions));
	OK(device_write(*regions, queues[0], 0, CHUNK, written));
	in_threads(2, free_or_go_on, regions);
	ck_assert(matches(stuck_pages, 0, CHUNK, 2));
}

static void prove_or_go_on(unsigned int thread, void *region)
{
	struct gputopo_route route;

	if (thread == 0) {
		OK(gputopo_device_get_route(gpu(0), gpu(1), MIB, &route, sizeof(route)));
		ck_assert(go && route.kind == GPUTOPO_ROUTE_DIRECT);
		return;
	}
	while (!fake_cuda_has_peer(0, 1))
		usleep(100);
	check_chunk(region, queues[2], 0, 1);
	check_chunk(region, queues[3], 0, 1);
	ck_assert_uint_eq(stats_of(region).bytes_from_peers, CHUNK);
	go = true;
}

/* The proof needs memory, all of which a queue that is held up has yet to let go. */
START_TEST(a_slow_proof_holds_up_no_other_pair)
{
	struct gputopo_buffer *buffer;

	OK(gputopo_buffer_new(queues[1], 128 * MIB, 0, &buffer));
	hold_until(queues[1], &go);
	OK(gputopo_buffer_free(buffer, queues[1]));
	in_threads(2, prove_or_go_on, new_region(CHUNK, 4, 1));
}

Suite *region_suite(void)
{
	return SUITE("region", set_up, a_missing_chunk_comes_from_the_nearest_good_copy,
		     in_a_pipeline_over_two_sockets_each_range_gets_there_before_it_is_asked_for,
		     a_demand_or_a_high_priority_does_not_wait_behind_a_long_queue_of_guesses,
		     a_light_kernel_lengthens_the_distance_and_a_busy_link_shortens_it,
		     regions_give_way_to_a_buffer_and_lose_nothing,
		     managed_memory_is_sent_ahead_and_advised,
		     a_slow_write_back_holds_up_no_other_region,
		     a_slow_proof_holds_up_no_other_pair,
		     a_random_mix_of_packed_regions_with_faults_matches_a_plain_array,
		     a_random_mix_with_faults_matches_a_plain_array);
}
