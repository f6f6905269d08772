/* SPDX-License-Identifier: MIT */
/* The kinds of memory, what is guaranteed of them, and their limits. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/conformance/suites.h"

static void check_arrives(const char *from, size_t size, unsigned int flags)
{
	struct gputopo_buffer *buffer = new_buffer(size);
	AUTO_FREE char *back = malloc(size);

	OK(gputopo_upload(rig.queue, buffer, 0, from, size, flags, NULL));
	OK(gputopo_download(rig.queue, back, buffer, 0, size, 0, NULL));
	ck_assert(matches(back, 0, size, 1));
}

START_TEST(any_pointer_says_what_it_is)
{
	static const size_t sizes[] = { 1, 4097, 2 * MIB, 9 * MIB + 1 };
	char own = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		char *memory = new_pinned(sizes[i]);
		struct gputopo_pointer_info info = info_of(memory + sizes[i] - 1);

		ck_assert_ptr_eq(info.base, memory);
		ck_assert_uint_eq(info.size, sizes[i]);
		ck_assert(info.is_ours && info.kind == GPUTOPO_KIND_PINNED);
		ck_assert_int_ne(info.placement, GPUTOPO_PLACEMENT_FAR);
		OK(gputopo_host_free(rig.device, memory, NULL));
		FAILS(gputopo_pointer_get_info(rig.device, memory, &info, sizeof(info)), -EINVAL,
		      "freed");
	}
	ck_assert(!info_of(&own).is_ours && info_of(&own).kind == GPUTOPO_KIND_PAGEABLE);
}

START_TEST(a_shorter_struct_is_not_overrun)
{
	struct gputopo_pointer_info info = { .numa_node = 42 };

	OK(gputopo_pointer_get_info(rig.device, new_pinned(7), &info,
				    offsetof(struct gputopo_pointer_info, numa_node)));
	ck_assert_uint_eq(info.size, 7);
	ck_assert_int_eq(info.numa_node, 42);
}

START_TEST(write_combined_memory_is_given_or_its_lack_is_said)
{
	const enum gputopo_memory_kind kind = GPUTOPO_KIND_WRITE_COMBINED;
	bool has_it = is_backend("cuda");
	void *memory;

	if (!has_it)
		FAILS(gputopo_host_alloc_on(rig.device, kind, GPUTOPO_NODE_NEAR, MIB,
					    GPUTOPO_STRICT, &memory),
		      -ENOTSUP, "no write-combined");
	for (int i = 0; i < 2; i++)
		OK(gputopo_host_alloc_on(rig.device, kind, GPUTOPO_NODE_NEAR, MIB, 0, &memory));
	ck_assert_int_eq(info_of(memory).kind, has_it ? kind : GPUTOPO_KIND_PINNED);
	ck_assert_uint_eq(pool_stats_of(kind).fallbacks, has_it ? 0 : 2);
	ck_assert_int_eq(limit_of(kind, GPUTOPO_NODE_NEAR).available > 0, has_it);
	expect_warnings(!has_it, "");
	fill(memory, 0, MIB, 1);
	check_arrives(memory, MIB, GPUTOPO_STRICT);
}

START_TEST(a_zero_copy_buffer_is_the_same_bytes_on_both_sides)
{
	bool has_it = limit_of(GPUTOPO_KIND_ZERO_COPY, GPUTOPO_NODE_NEAR).available;
	struct gputopo_buffer *buffer;
	char *seen = new_pinned(MIB);

	OK(gputopo_buffer_new(rig.queue, MIB, GPUTOPO_ZERO_COPY, &buffer));
	ck_assert(has_it || is_backend("opencl"));
	expect_warnings(!has_it, has_it ? "" : "it is device memory");
	ck_assert_int_eq(gputopo_buffer_get_kind(buffer),
			 has_it ? GPUTOPO_KIND_ZERO_COPY : GPUTOPO_KIND_DEVICE);
	if (!has_it)
		return;
	fill(gputopo_buffer_get_host_pointer(buffer), 0, MIB, 1);
	OK(gputopo_download(rig.queue, seen, buffer, 0, MIB, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(seen, 0, MIB, 1));
}

START_TEST(a_kind_that_is_turned_off_is_refused_or_counted)
{
	struct gputopo_buffer *buffer;
	void *memory;

	rig_start("zero-copy=off");
	FAILS(gputopo_buffer_new(rig.queue, 8, GPUTOPO_ZERO_COPY | GPUTOPO_STRICT, &buffer),
	      -ENOTSUP, "zero-copy is off");
	OK(gputopo_buffer_new(rig.queue, 8, GPUTOPO_ZERO_COPY, &buffer));
	ck_assert_ptr_null(gputopo_buffer_get_host_pointer(buffer));
	ck_assert_uint_eq(pool_stats_of(GPUTOPO_KIND_ZERO_COPY).fallbacks, 1);
	expect_warnings(1, "zero-copy is off");

	rig_start("pinned-memory=off");
	new_pinned(8);
	ck_assert_int_eq(info_of(new_pinned(8)).kind, GPUTOPO_KIND_PAGEABLE);
	ck_assert_uint_eq(pool_stats_of(GPUTOPO_KIND_PINNED).fallbacks, 2);
	ck_assert_int_eq(limit_of(GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR).bound,
			 GPUTOPO_BOUND_SETTING);
	expect_warnings(1, "pinned-memory is off");

	rig_start("pinned-memory=off,strict=on");
	FAILS(gputopo_host_alloc(rig.device, 8, 0, &memory), -ENOTSUP, "pinned-memory is off");
}

START_TEST(the_applications_memory_is_pinned_and_unpinned)
{
	char *own = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	fill(own, 0, MIB, 1);
	OK(gputopo_host_pin(rig.device, own, MIB, GPUTOPO_STRICT));
	ck_assert_int_eq(info_of(own + 5).kind, GPUTOPO_KIND_PINNED);
	FAILS(gputopo_host_pin(rig.device, own + 8, 8, 0), -EBUSY, "overlaps");
	check_arrives(own, MIB, GPUTOPO_STRICT);
	OK(gputopo_host_unpin(rig.device, own, rig.queue));
	FAILS(gputopo_host_unpin(rig.device, own, NULL), -EINVAL, "unpinned already");
	ck_assert_int_eq(info_of(own).kind, GPUTOPO_KIND_PAGEABLE);
	check_arrives(own, MIB, 0);
}

START_TEST(an_empty_pool_serves_its_whole_cap_and_no_more)
{
	void *memory;

	rig_start("pinned-max=32M");
	OK(gputopo_host_free(rig.device, new_pinned(KIB), rig.queue));
	OK(gputopo_host_free(rig.device, new_pinned(20 * MIB), NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_uint_eq(limit_of(GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR).largest, 32 * MIB);
	OK(gputopo_host_alloc(rig.device, 32 * MIB, GPUTOPO_STRICT, &memory));
	ck_assert_uint_eq(limit_of(GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR).available, 0);
	ck_assert_int_eq(limit_of(GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR).bound, GPUTOPO_BOUND_CAP);
	FAILS(gputopo_host_alloc(rig.device, 1, GPUTOPO_STRICT, &memory), -ENOMEM, "pinned-max");
	ck_assert_int_eq(info_of(new_pinned(1)).kind, GPUTOPO_KIND_PAGEABLE);
	expect_warnings(1, "pinned-max");
}

START_TEST(too_much_is_an_error)
{
	static const size_t sizes[] = { (size_t)1 << 49, SIZE_MAX };
	struct gputopo_buffer *buffer;
	struct gputopo_region *region;
	void *memory;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		FAILS(gputopo_host_alloc(rig.device, sizes[i], 0, &memory), -ENOMEM, "left");
		FAILS(gputopo_region_new(rig.context, sizes[i], 0, &region), -ENOMEM, "left");
	}
	FAILS(gputopo_buffer_new(rig.queue, sizes[0], 0, &buffer), -ENOMEM, "512 TiB");
	FAILS(gputopo_host_alloc(rig.device, 0, 0, &memory), -EINVAL, "size is 0");
	FAILS(gputopo_buffer_new(rig.queue, 1, GPUTOPO_READ, &buffer), -EINVAL, "flags");
	FAILS(gputopo_host_alloc_on(rig.device, GPUTOPO_KIND_PINNED, 999, 1, 0, &memory), -EINVAL,
	      "node 999");
}

/* The fixture then finds no context, so the process ends with this one alive. */
START_TEST(fork_and_exit_with_pools_alive_are_safe)
{
	static struct gputopo *volatile left;
	char *memory = new_pinned(MIB);
	int status;

	fill(memory, 0, MIB, 1);
	OK(gputopo_buffer_free(new_buffer(MIB), rig.queue));
	if (fork() == 0)
		_exit(gputopo_host_free(rig.device, memory, NULL) != -ECHILD);
	ck_assert(wait(&status) > 0 && status == 0);
	check_arrives(memory, MIB, GPUTOPO_STRICT);
	left = steal(&rig.context);
	ck_assert_ptr_nonnull(left);
}

Suite *memory_suite(void)
{
	return SUITE("memory", rig_set_up, any_pointer_says_what_it_is,
		     a_shorter_struct_is_not_overrun,
		     write_combined_memory_is_given_or_its_lack_is_said,
		     a_zero_copy_buffer_is_the_same_bytes_on_both_sides,
		     a_kind_that_is_turned_off_is_refused_or_counted,
		     the_applications_memory_is_pinned_and_unpinned,
		     an_empty_pool_serves_its_whole_cap_and_no_more, too_much_is_an_error,
		     fork_and_exit_with_pools_alive_are_safe);
}
