/* SPDX-License-Identifier: MIT */
/* A driver that refuses, or runs out. */
#include "tests/multi-gpu/suites.h"

static void set_up(void)
{
	setenv("FAKE_CUDA_MIB", "64", 1);
	setenv("FAKE_CUDA_GPUS", "fa4e:01:00.0,fa4e:02:00.0", 1);
	rig_set_up();
}

START_TEST(memory_that_cannot_be_pinned_is_an_error_or_a_warning)
{
	void *memory;

	fake_cuda_fail("cuMemHostRegister", 1);
	FAILS(gputopo_host_alloc(rig.device, MIB, GPUTOPO_STRICT, &memory), -EIO, "would not pin");
	fake_cuda_fail("cuMemHostRegister", 1);
	memory = new_pinned(MIB);
	ck_assert_int_eq(info_of(memory).kind, GPUTOPO_KIND_PAGEABLE);
	expect_warnings(1, "stays pageable");
	OK(gputopo_upload(rig.queue, new_buffer(MIB), 0, memory, MIB, 0, NULL));
	OK(gputopo_host_free(rig.device, memory, NULL));
	ck_assert_int_eq(info_of(new_pinned(MIB)).kind, GPUTOPO_KIND_PINNED);
}

START_TEST(memory_freed_on_a_busy_queue_is_found_before_the_device_is_full)
{
	struct gputopo_buffer *buffer = new_buffer(60 * MIB);
	atomic_bool used = false;

	stall_then_set(rig.queue, &used);
	OK(gputopo_buffer_free(buffer, rig.queue));
	OK(gputopo_buffer_new(rig.other_queue, 40 * MIB, 0, &buffer));
	ck_assert(used);
	OK(gputopo_buffer_free(buffer, rig.other_queue));
	OK(gputopo_buffer_new(rig.other_queue, 64 * MIB, 0, &buffer));
	FAILS(gputopo_buffer_new(rig.queue, 1, 0, &buffer), -ENOMEM, "out of memory");
}

START_TEST(freeing_needs_no_memory_and_no_event)
{
	struct gputopo_buffer *buffer = new_buffer(64 * MIB);
	char *host = new_pinned(MIB);
	size_t registered = fake_cuda_registered_bytes();
	atomic_bool used = false;

	stall_then_set(rig.other_queue, &used);
	fake_cuda_fail("cuEventCreate", 1);
	OK(gputopo_buffer_free(buffer, rig.other_queue));
	ck_assert(used);
	fake_cuda_fail("cuMemAlloc", 1);
	OK(gputopo_host_free(rig.device, host, rig.queue));
	ck_assert(fake_cuda_failure_is_pending());
	ck_assert_uint_eq(fake_cuda_registered_bytes(), registered);
}

START_TEST(the_devices_limit_counts_what_is_idle_and_can_be_had)
{
	struct gputopo_buffer *buffer = new_buffer(16 * MIB);
	struct gputopo_limit limit = limit_of(GPUTOPO_KIND_DEVICE, GPUTOPO_NODE_NEAR);

	ck_assert_uint_eq(limit.available, 48 * MIB);
	ck_assert_int_eq(limit.bound, GPUTOPO_BOUND_DEVICE);
	OK(gputopo_buffer_free(buffer, rig.queue));
	limit = limit_of(GPUTOPO_KIND_DEVICE, GPUTOPO_NODE_NEAR);
	ck_assert_uint_eq(limit.available, 64 * MIB);
	new_buffer(limit.largest);
}

START_TEST(a_block_in_use_by_one_gpu_is_not_handed_out_for_another)
{
	struct gputopo_queue *far_queue;
	struct gputopo_device *far;
	atomic_bool go = false;
	char *host = new_pinned(16 * MIB);

	OK(gputopo_device_open_index(rig.context, "cuda", 1, &far));
	OK(gputopo_queue_new(far, 0, &far_queue));
	hold_until(far_queue, &go);
	OK(gputopo_host_free(rig.device, host, far_queue));
	ck_assert_ptr_ne(new_pinned(16 * MIB), host);
	go = true;
	OK(gputopo_queue_free(far_queue));
	ck_assert_ptr_eq(new_pinned(16 * MIB), host);
}

START_TEST(the_default_budget_is_half_of_what_is_free)
{
	size_t budget;

	new_buffer(24 * MIB);
	OK(gputopo_device_get_budget(rig.device, &budget));
	ck_assert_uint_eq(budget, 20 * MIB);
}

START_TEST(a_region_makes_do_when_the_device_fills_before_its_budget)
{
	struct gputopo_region *region = new_region(6 * CHUNK, 16, 1);
	char *seen = new_pinned(6 * CHUNK);

	new_buffer(64 * MIB - 2 * CHUNK);
	for (size_t at = 0; at < 6 * CHUNK; at += CHUNK)
		OK(device_read(region, rig.queue, at, CHUNK, seen + at));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(seen, 0, 6 * CHUNK, 1));
	FAILS(device_read(region, rig.queue, 0, 3 * CHUNK, seen), -ENOMEM, "is full");
}

START_TEST(staging_memory_is_bounded)
{
	AUTO_FREE char *pageable = calloc(48, MIB);

	rig_start("threads=2,staging-chunk=1M");
	OK(gputopo_upload(rig.queue, new_buffer(48 * MIB), 0, pageable, 48 * MIB, 0, NULL));
	ck_assert_uint_le(fake_cuda_registered_bytes(), 4 * MIB);
}

START_TEST(a_copy_that_does_not_block_never_waits_for_a_free_behind_it)
{
	struct gputopo_buffer *from = new_buffer(60 * MIB), *rest = new_buffer(4 * MIB), *to;
	struct gputopo_queue *far;
	atomic_bool go = false;

	OK(gputopo_queue_new(gpu(1), 0, &far));
	OK(gputopo_buffer_new(far, MIB, 0, &to));
	hold_until(rig.queue, &go);
	/* A batch between GPUs needs memory on both. */
	OK(gputopo_copy_pieces(
		rig.queue,
		&(struct gputopo_piece){ gputopo_place_in(to, 0), gputopo_place_in(from, 0), MIB },
		1, GPUTOPO_ASYNC, NULL));
	OK(gputopo_buffer_free(rest, rig.queue));
	go = true;
	FAILS(gputopo_queue_finish(rig.queue), -ENOMEM, "out of memory");
}

START_TEST(copies_that_do_not_block_never_wait_for_each_others_frees)
{
	struct gputopo_queue *queues[] = { rig.queue, rig.other_queue }, *far;
	struct gputopo_buffer *from[] = { new_buffer(32 * MIB), new_buffer(32 * MIB) }, *to;
	atomic_bool go = false;

	OK(gputopo_queue_new(gpu(1), 0, &far));
	OK(gputopo_buffer_new(far, 2 * MIB, 0, &to));
	for (size_t i = 0; i < 2; i++) {
		hold_until(queues[i], &go);
		OK(gputopo_copy(queues[i], gputopo_place_in(to, i * MIB),
				gputopo_place_in(from[i], 0), MIB, GPUTOPO_ASYNC, NULL));
		OK(gputopo_buffer_free(from[i], queues[i]));
	}
	go = true;
	for (size_t i = 0; i < 2; i++)
		OK(gputopo_queue_finish(queues[i]));
	expect_warnings(1, "a slower way");
}

START_TEST(what_waits_for_an_idle_moment_is_used_again_and_goes_at_the_first)
{
	struct gputopo_buffer *large, *small;
	size_t registered = 0, free_bytes;
	atomic_bool go = false;

	rig_start("pool-max=1M");
	large = new_buffer(48 * MIB), small = new_buffer(2 * KIB);
	hold_until(rig.other_queue, &go);
	OK(gputopo_buffer_free(large, NULL));
	for (int i = 0; i < 4; i++) {
		struct gputopo_queue *queue;

		OK(gputopo_queue_new(rig.device, 0, &queue));
		OK(gputopo_copy(queue, gputopo_place_in(small, 0), gputopo_place_in(small, KIB),
				KIB, GPUTOPO_STAGED, NULL));
		OK(gputopo_queue_free(queue));
		registered = i ? registered : fake_cuda_registered_bytes();
		ck_assert_uint_eq(fake_cuda_registered_bytes(), registered);
	}
	go = true;
	OK(gputopo_queue_finish(rig.other_queue));
	/* The reaper's thread does it, with no further call. */
	while (fake_cuda_registered_bytes() || device_free_memory(rig.device, &free_bytes) < 0 ||
	       free_bytes < 60 * MIB)
		usleep(1000);
}

#define PART 4096

START_TEST(a_failed_unmap_loses_nothing)
{
	struct gputopo_region *region = new_region(2 * CHUNK, 1, 1);
	char *pinned = new_pinned(PART);

	fill(pinned, 0, PART, 2);
	OK(device_write(region, rig.queue, 0, PART, pinned));
	fake_cuda_fail("cuMemUnmap", 1);
	FAILS(device_read(region, rig.queue, CHUNK, PART, pinned), -EIO, "cuMemUnmap");
	OK(device_read(region, rig.queue, CHUNK, PART, pinned));
	ck_assert(host_matches(region, 0, PART, 2));
}

/* The driver fails the copy after it has begun, and then that many waits. */
static int download_with_failures(long waits)
{
	struct gputopo_buffer *buffer = new_buffer(MIB);
	static char pageable[MIB], expected[MIB];
	int r;

	fake_cuda_slow_down(DOWNLOAD, 200);
	fake_cuda_fail("cuStreamSynchronize", 2);
	fake_cuda_fail_again(waits);
	r = gputopo_download(rig.queue, pageable, buffer, 0, MIB, 0, NULL);
	memset(pageable, 7, MIB);
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(memcmp(pageable, memset(expected, 7, MIB), MIB) == 0);
	return r;
}

START_TEST(a_failed_copy_writes_nothing_after_it_returns)
{
	ck_assert_int_eq(download_with_failures(0), 0);
	ck_assert_int_eq(download_with_failures(3), -EIO);
}

Suite *fault_suite(void)
{
	return SUITE("fault", set_up, memory_that_cannot_be_pinned_is_an_error_or_a_warning,
		     memory_freed_on_a_busy_queue_is_found_before_the_device_is_full,
		     freeing_needs_no_memory_and_no_event,
		     the_devices_limit_counts_what_is_idle_and_can_be_had,
		     a_block_in_use_by_one_gpu_is_not_handed_out_for_another,
		     the_default_budget_is_half_of_what_is_free,
		     a_region_makes_do_when_the_device_fills_before_its_budget,
		     staging_memory_is_bounded, a_failed_unmap_loses_nothing,
		     a_failed_copy_writes_nothing_after_it_returns,
		     copies_that_do_not_block_never_wait_for_each_others_frees,
		     what_waits_for_an_idle_moment_is_used_again_and_goes_at_the_first,
		     a_copy_that_does_not_block_never_waits_for_a_free_behind_it);
}
