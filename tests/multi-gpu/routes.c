/* SPDX-License-Identifier: MIT */
/* Copies between GPUs, on recorded machines. */
#include "backends/cuda/driver.h"
#include "tests/multi-gpu/suites.h"
#include "tests/support/mix.h"

#define SIZE (3 * MIB + 5)

static struct gputopo_buffer *buffers[16];
static struct gputopo_queue *queue;

static void set_up(void)
{
	start_machine("dgx1.xml", "");
}

static struct gputopo_route route(int from, int to)
{
	struct gputopo_route found;

	OK(gputopo_device_get_route(gpu(from), gpu(to), SIZE, &found, sizeof(found)));
	return found;
}

static struct gputopo_copy_stats stats(int from)
{
	struct gputopo_copy_stats found;

	OK(gputopo_device_get_copy_stats(gpu(from), &found, sizeof(found)));
	return found;
}

static int copy(int from, int to, unsigned int flags)
{
	return gputopo_copy(queue, gputopo_place_in(buffers[to], 0),
			    gputopo_place_in(buffers[from], 0), SIZE, flags, NULL);
}

/* Leaves the queue on the destination. */
static void prepare(int from, int to)
{
	for (int i = 0; i < 2; i++) {
		OK(gputopo_queue_new(gpu(i ? to : from), 0, &queue));
		OK(gputopo_buffer_new(queue, SIZE, 0, &buffers[i ? to : from]));
	}
}

/* The source is filled late, so that a copy which does not keep its place shows. */
static void check_copy(int from, int to)
{
	static unsigned int seed;
	void *host;

	prepare(from, to);
	OK(gputopo_host_alloc(gpu(from), SIZE, 0, &host));
	fill(host, 0, SIZE, ++seed);
	stall(queue);
	OK(gputopo_upload(queue, buffers[from], 0, host, SIZE, 0, NULL));
	OK(copy(from, to, 0));
	OK(gputopo_host_alloc(gpu(from), SIZE, 0, &host));
	OK(gputopo_download(queue, host, buffers[to], 0, SIZE, 0, NULL));
	OK(gputopo_queue_finish(queue));
	ck_assert(matches(host, 0, SIZE, seed));
}

START_TEST(neighbours_copy_direct_and_others_through_a_relay)
{
	check_copy(0, 1);
	ck_assert_uint_eq(stats(0).bytes_direct, SIZE);
	check_copy(0, 5);
	ck_assert_str_eq(gputopo_accel_get_id(route(0, 5).via), "gpu1");
	ck_assert_uint_eq(stats(0).bytes_relayed, SIZE);
	ck_assert(fake_cuda_peer_bytes(1, 5) > SIZE && !fake_cuda_peer_bytes(0, 5));
}

START_TEST(wrapped_memory_that_is_closed_to_peers_is_staged)
{
	struct gputopo_region *region;
	struct gputopo_view *view;

	check_copy(0, 1);
	OK(gputopo_buffer_wrap(gpu(1), gputopo_buffer_get_pointer(buffers[1]), SIZE, &buffers[1]));
	OK(copy(0, 1, GPUTOPO_STRICT));
	OK(gputopo_region_new(rig.context, SIZE, 0, &region));
	OK(gputopo_region_acquire(region, queue, 0, SIZE, GPUTOPO_WRITE | GPUTOPO_DISCARD, &view));
	OK(gputopo_buffer_wrap(gpu(1), gputopo_view_get_pointer(view), SIZE, &buffers[1]));
	FAILS(copy(0, 1, GPUTOPO_STRICT), -ENOTSUP, "closed to gpu0");
	OK(copy(0, 1, 0));
	OK(gputopo_view_release(view));
	OK(gputopo_region_acquire(region, NULL, 0, SIZE, GPUTOPO_READ, &view));
	ck_assert(matches(gputopo_view_get_pointer(view), 0, SIZE, 1));
	ck_assert_uint_eq(stats(0).bytes_staged, SIZE);
	expect_warnings(rig.warnings, "staged instead");
}

START_TEST(a_relay_that_is_hidden_or_full_is_passed_over)
{
	struct gputopo_buffer *all;

	setenv("FAKE_CUDA_GPUS", "0000:06:00.0,0000:85:00.0,0000:86:00.0", 1);
	check_copy(0, 2);
	ck_assert_str_eq(gputopo_accel_get_id(route(0, 2).via), "gpu4");
	OK(gputopo_queue_new(gpu(1), 0, &queue));
	while (gputopo_buffer_new(queue, 2 * MIB, 0, &all) == 0)
		continue;
	check_copy(0, 2);
	ck_assert_uint_eq(stats(0).bytes_staged, SIZE);
	/* The machine under the test may lack the node too, which is one more. */
	expect_warnings(rig.warnings, "staged instead");
}

START_TEST(a_link_that_delivers_zeros_is_never_used)
{
	start_machine("pcie-only.xml", "report=on");
	fake_cuda_set_link(0, 1, FAKE_LINK_ZEROS);
	check_copy(0, 1);
	expect_warnings(1, "wrong data");
	ck_assert(route(0, 1).kind == GPUTOPO_ROUTE_STAGED &&
		  strstr(route(0, 1).reason, "wrong data"));
	ck_assert(stats(0).peers_corrupt == 1 && stats(0).bytes_staged == SIZE &&
		  !fake_cuda_has_peer(0, 1));
	FAILS(copy(0, 1, GPUTOPO_STRICT), -ENOTSUP, "wrong data");
	ck_assert_int_eq(route(1, 0).kind, GPUTOPO_ROUTE_DIRECT);
	gputopo_free(steal(&rig.context));
	ck_assert_ptr_nonnull(
		strstr(rig.report, "gpu0 could not copy straight to gpu1: a test copy"));
}

START_TEST(a_refusal_at_any_time_gives_another_route)
{
	fake_cuda_set_link(0, 1, FAKE_LINK_NONE);
	check_copy(0, 1);
	ck_assert_int_eq(route(0, 1).kind, GPUTOPO_ROUTE_RELAYED);
	expect_warnings(1, "no peer access");
	route(2, 7);
	fake_cuda_fail("cuMemcpyPeerAsync", 4);
	check_copy(2, 7);
	ck_assert(!fake_cuda_failure_is_pending());
	ck_assert_uint_eq(stats(0).peers_refused, 1);
}

START_TEST(the_applications_peer_access_is_left_alone)
{
	struct cuda_device *first = gpu(0)->handle;

	{
		CUDA_SCOPE(first);

		OK(CUDA_IN_SCOPE(cuCtxEnablePeerAccess,
				 ((struct cuda_device *)gpu(1)->handle)->context, 0));
	}
	fake_cuda_set_link(0, 1, FAKE_LINK_ZEROS);
	check_copy(0, 1);
	expect_warnings(1, "wrong data");
	ck_assert(fake_cuda_has_peer(0, 1));
}

START_TEST(the_settings_can_forbid_a_route)
{
	start_machine("dgx1.xml", "peer-to-peer=off");
	check_copy(0, 1);
	ck_assert(route(0, 5).kind == GPUTOPO_ROUTE_STAGED && route(0, 5).numa_node == 1);
	ck_assert_uint_eq(fake_cuda_peer_bytes(0, 1), 0);
	start_machine("dgx1.xml", "peer-to-peer=off,strict=on");
	prepare(0, 1);
	FAILS(copy(0, 1, 0), -ENOTSUP, "peer-to-peer is off");
}

START_TEST(a_ninth_peer_is_staged)
{
	start_machine("pcie-only.xml", "");
	for (int to = 1; to <= 8; to++)
		ck_assert_int_eq(route(0, to).kind, GPUTOPO_ROUTE_DIRECT);
	check_copy(0, 9);
	ck_assert_ptr_nonnull(strstr(route(9, 0).reason, "eight peers"));
}

START_TEST(staging_is_asynchronous_and_bounded)
{
	atomic_bool go = false;

	start_machine("pcie-only.xml", "staging-chunk=256K");
	prepare(0, 1);
	hold_until(queue, &go);
	for (int i = 0; i < 20; i++)
		OK(copy(0, 1, GPUTOPO_STAGED));
	ck_assert_uint_eq(fake_cuda_registered_bytes(), MIB);
	go = true;
	OK(gputopo_queue_finish(queue));
}

START_TEST(a_failure_on_the_source_reaches_whoever_waits_on_the_destination)
{
	struct gputopo_event *event;
	atomic_bool go = false;

	prepare(0, 5);
	route(0, 5);
	hold_until(queue, &go);
	OK(copy(0, 5, 0));
	OK(gputopo_queue_record(queue, &event));
	fake_cuda_break(0, 2);
	go = true;
	FAILS(gputopo_event_wait(event), -EIO, "on gpu0");
	FAILS(gputopo_queue_finish(queue), -EIO, "on gpu0");
	gputopo_free(steal(&rig.context));
	ck_assert_int_eq(fake_cuda_objects(), 0);
	rig.warnings = 0;
}

START_TEST(a_halo_between_gpus_is_two_kernels_and_one_copy)
{
	const struct gputopo_block face = { 8, 40, 50, 512, 512 * 40, 512, 512 * 40 };
	size_t proof;

	prepare(0, 1);
	route(0, 1);
	proof = fake_cuda_peer_bytes(0, 1);
	OK(gputopo_copy_block(queue, gputopo_place_in(buffers[1], 0),
			      gputopo_place_in(buffers[0], 504), &face, GPUTOPO_STRICT, NULL));
	ck_assert_int_eq(fake_cuda_launches(), 2);
	ck_assert_uint_eq(fake_cuda_peer_bytes(0, 1) - proof, 16 * 40 * 50);
}

static void check_mix(const char *machine)
{
	struct mix mix = {
		.device_count = 8, .threads = 3, .steps = 200, .before_step = sometimes_fail
	};

	start_machine(machine, "staging-chunk=64K,async-threshold=1K");
	for (int i = 0; i < 8; i++)
		mix.devices[i] = gpu(i);
	fake_cuda_set_link(3, 4, FAKE_LINK_ZEROS);
	fake_cuda_set_link(6, 7, FAKE_LINK_ZEROS);
	fake_cuda_set_link(5, 6, FAKE_LINK_NONE);
	mix_copies(&mix);
	fake_cuda_fail(NULL, 0);
	gputopo_free(steal(&rig.context));
	ck_assert_int_eq(fake_cuda_objects(), 0);
}

START_TEST(a_random_mix_with_faults_matches_a_plain_model_on_a_dgx1)
{
	check_mix("dgx1.xml");
}

START_TEST(and_with_pcie_alone)
{
	check_mix("pcie-only.xml");
}

Suite *route_suite(void)
{
	return SUITE("route", set_up, neighbours_copy_direct_and_others_through_a_relay,
		     wrapped_memory_that_is_closed_to_peers_is_staged,
		     a_relay_that_is_hidden_or_full_is_passed_over,
		     a_link_that_delivers_zeros_is_never_used,
		     a_refusal_at_any_time_gives_another_route,
		     the_applications_peer_access_is_left_alone, the_settings_can_forbid_a_route,
		     a_ninth_peer_is_staged, staging_is_asynchronous_and_bounded,
		     a_failure_on_the_source_reaches_whoever_waits_on_the_destination,
		     a_halo_between_gpus_is_two_kernels_and_one_copy,
		     a_random_mix_with_faults_matches_a_plain_model_on_a_dgx1, and_with_pcie_alone);
}
