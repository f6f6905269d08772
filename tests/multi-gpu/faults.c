/* SPDX-License-Identifier: MIT */
/* A driver that refuses, or runs out. */
#include "tests/multi-gpu/suites.h"

static void set_up(void)
{
	setenv("FAKE_CUDA_MIB", "64", 1);
	rig_set_up();
}

START_TEST(memory_that_cannot_be_pinned_is_an_error_or_a_warning)
{
	struct gputopo_host_info info;
	void *memory;

	fake_cuda_fail("cuMemHostRegister", 1);
	FAILS(gputopo_host_alloc(rig.device, MIB, GPUTOPO_STRICT, &memory), -EIO, "would not pin");
	fake_cuda_fail("cuMemHostRegister", 1);
	OK(gputopo_host_alloc(rig.device, MIB, 0, &memory));
	OK(gputopo_host_get_info(rig.device, memory, &info, sizeof(info)));
	ck_assert(!info.pinned);
	ck_assert_int_eq(atomic_exchange(&rig.warnings, 0), 1);
	OK(gputopo_upload(rig.queue, new_buffer(MIB), 0, memory, MIB, 0, NULL));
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

/* Only one call fails, so whatever it broke must work the second time. */
#define TWICE(call)               \
	do {                      \
		if ((call) < 0)   \
			OK(call); \
	} while (0)

#define SIZE (3 * CHUNK)
#define PART 4096

static void work_despite_a_failure(char *pageable)
{
	struct gputopo_buffer *buffer;
	struct gputopo_region *region;
	struct gputopo_view *view;
	void *pinned;

	TWICE(gputopo_device_open_index(rig.context, "cuda", 0, &rig.device));
	TWICE(gputopo_queue_new(rig.device, &rig.queue));
	TWICE(gputopo_host_alloc(rig.device, PART, 0, &pinned));
	TWICE(gputopo_buffer_new(rig.queue, CHUNK, 0, &buffer));
	fill(pageable, 0, CHUNK, 1);
	TWICE(gputopo_upload(rig.queue, buffer, 0, pageable, CHUNK, 0, NULL));
	TWICE(gputopo_download(rig.queue, memset(pageable, 0, CHUNK), buffer, 0, CHUNK, 0, NULL));
	ck_assert(matches(pageable, 0, CHUNK, 1));

	TWICE(gputopo_region_new(rig.device, SIZE, 0, &region));
	fill(pinned, 0, PART, 2);
	for (size_t at = 0; at < SIZE; at += CHUNK)
		TWICE(device_write(region, rig.queue, at + CHUNK - PART, PART, pinned));
	TWICE(device_read(region, rig.queue, 0, CHUNK, pageable));
	ck_assert(matches(pageable + CHUNK - PART, 0, PART, 2));
	TWICE(gputopo_region_acquire(region, NULL, 0, SIZE, GPUTOPO_READ, &view));
	for (size_t at = CHUNK - PART; at < SIZE; at += CHUNK)
		ck_assert(matches((char *)gputopo_view_get_pointer(view) + at, 0, PART, 2));
}

START_TEST(whichever_call_fails_no_byte_is_lost_and_nothing_leaks)
{
	AUTO_FREE char *pageable = malloc(CHUNK);
	bool reached = true;
	long nth = 0;

	while (reached) {
		rig_new_context("threads=1,staging-chunk=1M,region-budget=4M");
		fake_cuda_fail(NULL, ++nth);
		work_despite_a_failure(pageable);
		reached = !fake_cuda_failure_is_pending();
		fake_cuda_fail(NULL, 0);
		gputopo_free(steal(&rig.context));
		ck_assert_msg(fake_cuda_objects() == 0, "a leak after call %ld failed", nth);
	}
	ck_assert_int_gt(nth, 50);
	rig.warnings = 0;
}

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

Suite *fault_suite(void)
{
	return SUITE("fault", set_up, memory_that_cannot_be_pinned_is_an_error_or_a_warning,
		     the_default_budget_is_half_of_what_is_free,
		     a_region_makes_do_when_the_device_fills_before_its_budget,
		     staging_memory_is_bounded,
		     whichever_call_fails_no_byte_is_lost_and_nothing_leaks,
		     a_failed_unmap_loses_nothing);
}
