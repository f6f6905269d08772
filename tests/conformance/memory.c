/* SPDX-License-Identifier: MIT */
#include "tests/conformance/suites.h"

START_TEST(host_memory_is_zeroed_aligned_and_pinned)
{
	static const size_t sizes[] = { 1, 4097, 2 * MIB, 9 * MIB + 1 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		char *memory = new_pinned(sizes[i]);
		struct gputopo_host_info info;

		ck_assert_uint_eq((uintptr_t)memory % page_size(), 0);
		ck_assert(!*memory && memcmp(memory, memory + 1, sizes[i] - 1) == 0);
		OK(gputopo_host_get_info(rig.device, memory + sizes[i] - 1, &info, sizeof(info)));
		ck_assert_ptr_eq(info.base, memory);
		ck_assert_uint_eq(info.size, sizes[i]);
		ck_assert(info.pinned);
		ck_assert_int_ne(info.placement, GPUTOPO_PLACEMENT_FAR);
		OK(gputopo_host_free(rig.device, memory, NULL));
	}
}

START_TEST(a_shorter_struct_is_not_overrun)
{
	struct gputopo_host_info info = { .pinned = 42 };

	OK(gputopo_host_get_info(rig.device, new_pinned(7), &info,
				 offsetof(struct gputopo_host_info, pinned)));
	ck_assert_uint_eq(info.size, 7);
	ck_assert_int_eq(info.pinned, 42);
}

START_TEST(only_the_start_of_a_live_block_can_be_freed)
{
	char *memory = new_pinned(MIB), own;

	FAILS(gputopo_host_free(rig.device, &own, NULL), -EINVAL, "gputopo_host_alloc");
	FAILS(gputopo_host_free(rig.device, memory + 1, NULL), -EINVAL, "gputopo_host_alloc");
	OK(gputopo_host_free(rig.device, memory, NULL));
	FAILS(gputopo_host_free(rig.device, memory, NULL), -EINVAL, "was freed");
}

START_TEST(freeing_waits_for_the_last_use)
{
	struct gputopo_buffer *buffer = new_buffer(MIB);
	char *host = new_pinned(MIB);
	atomic_bool first = false, second = false;

	stall_then_set(rig.queue, &first);
	OK(gputopo_download(rig.queue, host, buffer, 0, MIB, 0, NULL));
	OK(gputopo_host_free(rig.device, host, rig.queue));
	ck_assert(first);
	stall_then_set(rig.queue, &second);
	OK(gputopo_buffer_free(buffer, rig.queue));
	ck_assert(second);
}

START_TEST(too_much_is_an_error)
{
	static const size_t sizes[] = { (size_t)1 << 50, SIZE_MAX };
	struct gputopo_buffer *buffer;
	struct gputopo_region *region;
	void *memory;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		FAILS(gputopo_host_alloc(rig.device, sizes[i], 0, &memory), -ENOMEM, "left");
		FAILS(gputopo_region_new(rig.device, sizes[i], 0, &region), -ENOMEM, "left");
	}
	FAILS(gputopo_buffer_new(rig.queue, sizes[0], 0, &buffer), -ENOMEM, "1 PiB");
	FAILS(gputopo_host_alloc(rig.device, 0, 0, &memory), -EINVAL, "size is 0");
	FAILS(gputopo_buffer_new(rig.queue, 1, GPUTOPO_READ, &buffer), -EINVAL, "flags");
}

Suite *memory_suite(void)
{
	return SUITE("memory", rig_set_up, host_memory_is_zeroed_aligned_and_pinned,
		     a_shorter_struct_is_not_overrun, only_the_start_of_a_live_block_can_be_freed,
		     freeing_waits_for_the_last_use, too_much_is_an_error);
}
