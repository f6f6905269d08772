/* SPDX-License-Identifier: MIT */
#include <sys/mman.h>

#include "lib/base/pages.h"
#include "tests/conformance/suites.h"

#define LARGEST (21 * MIB + 13)
#define GUARD 64

/* Up and down again, at odd places, with guard bytes on both sides of the destination. */
static void check_round_trips(char *from, char *to)
{
	static const size_t sizes[] = { 1, 63, 4096, 128 * KIB + 1, MIB, 4 * MIB + 1, LARGEST };
	struct gputopo_buffer *buffer = new_buffer(LARGEST + GUARD);

	for (unsigned int i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i], offset = (size_t)i * 5;

		fill(from + i, 0, size, i);
		fill(to, 0, size + 2 * GUARD, 99);
		OK(gputopo_upload(rig.queue, buffer, offset, from + i, size, 0, NULL));
		OK(gputopo_download(rig.queue, to + 3, buffer, offset, size, 0, NULL));
		OK(gputopo_queue_finish(rig.queue));
		ck_assert_msg(matches(to + 3, 0, size, i), "%zu bytes", size);
		ck_assert(matches(to, 0, 3, 99) && matches(to + 3 + size, 3 + size, GUARD, 99));
	}
}

START_TEST(every_mix_of_pinned_and_pageable_arrives_whole)
{
	AUTO_FREE char *pageable = malloc(2 * (LARGEST + 2 * GUARD));
	char *from[] = { pageable, new_pinned(LARGEST + 2 * GUARD) };
	char *to[] = { pageable + LARGEST + 2 * GUARD, new_pinned(LARGEST + 2 * GUARD) };

	for (size_t mix = 0; mix < 4; mix++)
		check_round_trips(from[mix / 2], to[mix % 2]);
}

START_TEST(staging_works_with_any_threads_and_chunk)
{
	AUTO_FREE char *from = malloc(LARGEST + 2 * GUARD);
	AUTO_FREE char *to = malloc(LARGEST + 2 * GUARD);

	rig_start("threads=1,staging-chunk=64K");
	check_round_trips(from, to);
	rig_start("threads=256,staging-chunk=1M");
	check_round_trips(from, to);
}

/* Long enough for its pages to be made ahead of the copy. */
START_TEST(a_download_into_new_memory_touches_nothing_past_its_end)
{
	const size_t size = 37 * MIB + 5, room = 2 * size;
	char *to = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct gputopo_buffer *buffer = new_buffer(size);
	AUTO_FREE char *from = malloc(size);

	ck_assert_ptr_ne(to, MAP_FAILED);
	madvise(to, room, MADV_NOHUGEPAGE);
	fill(from, 0, size, 1);
	OK(gputopo_upload(rig.queue, buffer, 0, from, size, 0, NULL));
	OK(gputopo_download(rig.queue, to + 3, buffer, 0, size, 0, NULL));
	ck_assert(matches(to + 3, 0, size, 1));
	for (size_t at = round_up(3 + size, page_size()); at < room; at += page_size())
		if (page_is_resident(to + at))
			ck_abort_msg("it made the page at %zu", at);
	munmap(to, room);
}

START_TEST(a_pinned_copy_does_not_block)
{
	struct gputopo_buffer *buffer = new_buffer(MIB);
	char *from = new_pinned(MIB), *to = new_pinned(MIB);
	struct gputopo_event *arrived;
	atomic_bool go = false;

	fill(from, 0, MIB, 1);
	hold_until(rig.queue, &go);
	OK(gputopo_upload(rig.queue, buffer, 0, from, MIB, GPUTOPO_STRICT, NULL));
	OK(gputopo_download(rig.queue, to, buffer, 0, MIB, GPUTOPO_STRICT, &arrived));
	ck_assert_int_eq(gputopo_event_poll(arrived), 0);
	go = true;
	OK(gputopo_event_wait(arrived));
	ck_assert(matches(to, 0, MIB, 1));
}

START_TEST(a_small_copy_on_an_idle_queue_is_done_on_return)
{
	struct gputopo_buffer *buffer;
	atomic_bool go = false;
	char *from, *to;

	rig_start("async-threshold=8M");
	buffer = new_buffer(4 * MIB);
	fill(from = new_pinned(4 * MIB), 0, 4 * MIB, 1);
	to = new_pinned(4 * MIB);
	OK(gputopo_upload(rig.queue, buffer, 0, from, 4 * MIB, 0, NULL));
	OK(gputopo_download(rig.queue, to, buffer, 0, 4 * MIB, 0, NULL));
	ck_assert(matches(to + 4 * MIB - 64, 4 * MIB - 64, 64, 1));
	OK(gputopo_upload(rig.queue, buffer, 0, from + 8, 8, 0, NULL));
	OK(gputopo_download(rig.other_queue, to, buffer, 0, 8, 0, NULL));
	ck_assert(matches(to, 8, 8, 1));
	hold_until(rig.queue, &go);
	OK(gputopo_upload(rig.queue, buffer, 0, from, 8, 0, NULL));
	go = true;
	OK(gputopo_queue_finish(rig.queue));
}

/* To the library, a queue with 4 GiB to copy looks the same as an idle one on a loaded machine. */
START_TEST(a_small_copy_is_done_on_return_however_late_opencl_answers)
{
	struct gputopo_buffer *buffer;
	struct gputopo_event *uploaded;
	char *from, *to;

	rig_start("async-threshold=64K");
	buffer = new_buffer(64 * MIB);
	fill(from = new_pinned(64 * MIB), 0, 64 * MIB, 1);
	to = new_pinned(64);
	for (int on_other = 0; on_other < 2; on_other++) {
		struct gputopo_queue *queue = on_other ? rig.other_queue : rig.queue;

		memset(to, 0, 64);
		for (int i = 0; i < 64; i++)
			OK(gputopo_upload(queue, buffer, 0, from, 64 * MIB, 0, NULL));
		OK(gputopo_queue_record(queue, &uploaded));
		OK(gputopo_queue_wait_event(rig.queue, uploaded));
		gputopo_event_free(uploaded);
		OK(gputopo_download(rig.queue, to, buffer, 0, 64, 0, NULL));
		ck_assert(matches(to, 0, 64, 1));
	}
}

START_TEST(a_small_copy_follows_the_queue_that_its_own_waits_for)
{
	struct gputopo_buffer *buffer;
	struct gputopo_event *event;
	atomic_bool go = false;
	char *from, *small, *to;

	rig_start("async-threshold=64K");
	buffer = new_buffer(64 * MIB);
	fill(from = new_pinned(64 * MIB), 0, 64 * MIB, 1);
	small = new_pinned(64);
	to = new_pinned(64);
	/* The other queue is busy at first, and then held up until the small copy has returned. */
	for (unsigned int is_held = 0; is_held < 2; is_held++) {
		fill(small, 0, 64, 2 + is_held);
		OK(gputopo_upload(rig.queue, buffer, 0, from, 64, 0, NULL));
		if (is_held)
			hold_until(rig.other_queue, &go);
		OK(gputopo_upload(rig.other_queue, buffer, 0, from, 64 * MIB, 0, &event));
		OK(gputopo_queue_wait_event(rig.queue, event));
		gputopo_event_free(event);
		OK(gputopo_upload(rig.queue, buffer, 64 * MIB - 64, small, 64, 0, NULL));
		go = is_held;
		OK(gputopo_download(rig.queue, to, buffer, 64 * MIB - 64, 64, 0, NULL));
		OK(gputopo_queue_finish(rig.queue));
		ck_assert(matches(to, 0, 64, 2 + is_held));
	}
}

START_TEST(a_pageable_copy_keeps_its_place_in_the_queue)
{
	struct gputopo_buffer *buffer = new_buffer(4 * MIB);
	AUTO_FREE char *pageable = malloc(4 * MIB);
	char *pinned = new_pinned(4 * MIB);

	fill(pinned, 0, 4 * MIB, 1);
	stall(rig.queue);
	OK(gputopo_upload(rig.queue, buffer, 0, pinned, 4 * MIB, 0, NULL));
	OK(gputopo_download(rig.queue, pageable, buffer, 0, 4 * MIB, 0, NULL));
	ck_assert(matches(pageable, 0, 4 * MIB, 1));

	fill(pageable, 0, 4 * MIB, 2);
	stall(rig.queue);
	OK(gputopo_download(rig.queue, pinned, buffer, 0, 4 * MIB, 0, NULL));
	OK(gputopo_upload(rig.queue, buffer, 0, pageable, 4 * MIB, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(pinned, 0, 4 * MIB, 1));
}

START_TEST(bad_copies_are_refused)
{
	struct gputopo_buffer *buffer = new_buffer(16);
	char bytes[32] = "";

	FAILS(gputopo_upload(rig.queue, buffer, 0, bytes, 17, 0, NULL), -ERANGE, "17 bytes");
	FAILS(gputopo_download(rig.queue, bytes, buffer, 17, 0, 0, NULL), -ERANGE, "offset 17");
	FAILS(gputopo_upload(rig.queue, buffer, SIZE_MAX, bytes, 2, 0, NULL), -ERANGE, "fit");
	FAILS(gputopo_upload(rig.queue, buffer, 0, bytes, 1, GPUTOPO_STRICT, NULL), -ENOTSUP,
	      "pinned");
	FAILS(gputopo_upload(rig.queue, buffer, 0, bytes, 1, GPUTOPO_WRITE, NULL), -EINVAL,
	      "flags");
	OK(gputopo_upload(rig.queue, buffer, 16, NULL, 0, 0, NULL));
}

/* These take a short path on an idle queue. */
START_TEST(bad_small_uploads_are_refused)
{
	struct gputopo_buffer *buffer = new_buffer(16);
	char bytes[16] = "";
	const struct gputopo_place both = { buffer, bytes };

	OK(gputopo_queue_finish(rig.queue));
	FAILS(gputopo_upload(rig.queue, buffer, 0, NULL, 8, 0, NULL), -EINVAL, "NULL");
	FAILS(gputopo_upload(rig.queue, buffer, 0, (void *)(UINTPTR_MAX - 4), 8, 0, NULL), -ERANGE,
	      "end of memory");
	FAILS(gputopo_copy(rig.queue, both, gputopo_place_at(bytes), 8, 0, NULL), -EINVAL, "both");
	FAILS(gputopo_copy(rig.queue, gputopo_place_in(buffer, 0), both, 8, 0, NULL), -EINVAL,
	      "both");
	if (!is_backend("opencl"))
		FAILS(gputopo_upload(rig.queue, buffer, 4, gputopo_buffer_get_pointer(buffer), 8, 0,
				     NULL),
		      -EINVAL, "overlap");
	OK(gputopo_buffer_free(buffer, NULL));
	FAILS(gputopo_upload(rig.queue, buffer, 0, bytes, 8, 0, NULL), -EINVAL, "freed");
}

static void copy_repeatedly(unsigned int thread, void *data)
{
	const size_t size = 3 * MIB + thread;
	struct gputopo_buffer *buffer = new_buffer(size);
	AUTO_FREE char *host = malloc(size);
	struct gputopo_queue *queue = rig.queue;

	if (thread % 2)
		OK(gputopo_queue_new(rig.device, 0, &queue));
	for (unsigned int seed = thread * 8; seed < thread * 8 + 4; seed++) {
		fill(host, 0, size, seed);
		OK(gputopo_upload(queue, buffer, 0, host, size, 0, NULL));
		memset(host, 0, size);
		OK(gputopo_download(queue, host, buffer, 0, size, 0, NULL));
		ck_assert(matches(host, 0, size, seed));
	}
	OK(gputopo_buffer_free(buffer, queue));
}

START_TEST(threads_copy_at_once)
{
	rig_start("threads=3");
	in_threads(6, copy_repeatedly, NULL);
}

Suite *copy_suite(void)
{
	return SUITE("copy", rig_set_up, every_mix_of_pinned_and_pageable_arrives_whole,
		     staging_works_with_any_threads_and_chunk,
		     a_download_into_new_memory_touches_nothing_past_its_end,
		     a_pinned_copy_does_not_block, a_small_copy_on_an_idle_queue_is_done_on_return,
		     a_small_copy_follows_the_queue_that_its_own_waits_for,
		     a_pageable_copy_keeps_its_place_in_the_queue, bad_small_uploads_are_refused,
		     bad_copies_are_refused, threads_copy_at_once,
		     is_backend("opencl") ?
			     a_small_copy_is_done_on_return_however_late_opencl_answers :
			     NULL);
}
