/* SPDX-License-Identifier: MIT */
/* Device memory that sleeps and wakes. */
#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/mover/memory/registry.h"
#include "lib/sleep/model.h"
#include "tests/conformance/kernel-rig.h"
#include "tests/support/file-faults.h"

#define PIECE SLEEP_PIECE
#define BLOCKS_MAX 24

enum data { ZEROS, WEIGHTS, NOISE, KINDS_OF_DATA };

/* An allocation, with what it must hold. */
struct block_of_data {
	char *address, *expected;
	size_t size;
};

static struct gputopo_sleep_group *group, *other;
static struct block_of_data blocks[BLOCKS_MAX];
static uint64_t random_state = 1;

static bool hashes(void)
{
	return !getenv("CUDA_DISABLE_PTX_JIT");
}

static void open_groups(const char *settings)
{
	gputopo_sleep_group_free(steal(&group));
	gputopo_sleep_group_free(steal(&other));
	if (!rig.context || *settings)
		rig_start(settings);
	OK(gputopo_sleep_group_new(rig.context, 0, &group));
	OK(gputopo_sleep_group_new(rig.context, 0, &other));
}

static void set_up(void)
{
	open_groups("");
}

/* The groups must be freed before the rig's context. */
static void finish(void)
{
	gputopo_sleep_group_free(steal(&group));
	gputopo_sleep_group_free(steal(&other));
	for (size_t i = 0; i < BLOCKS_MAX; i++)
		free(steal(&blocks[i].expected));
}

static struct gputopo_sleep_stats stats(struct gputopo_sleep_group *of)
{
	struct gputopo_sleep_stats result;

	OK(gputopo_sleep_group_get_stats(of, NULL, &result, sizeof(result)));
	return result;
}

static void move(enum direction direction, char *address, char *host, size_t size)
{
	OK(queue_copy(rig.queue, &(struct copy){ direction, address, 0, host, size }));
	OK(gputopo_queue_finish(rig.queue));
}

/* Weights are bf16 values with only four exponents. */
static void overwrite(struct block_of_data *block, size_t offset, size_t size, enum data data)
{
	static uint16_t samples[2][40009];
	const size_t period = sizeof(samples[0]) - 2;
	char *to = block->expected + offset;

	for (size_t i = 0; i < ARRAY_SIZE(samples[0]); i++) {
		samples[1][i] = (uint16_t)next_random(&random_state);
		samples[0][i] = (samples[1][i] & 0x81ff) | 0x3c00;
	}
	memset(to, 0, size);
	for (size_t at = 0; at < size && data != ZEROS; at += period)
		memcpy(to + at, samples[data == NOISE], min_size(period, size - at));
	move(UPLOAD, block->address + offset, to, size);
}

static struct block_of_data *allocate(struct gputopo_sleep_group *in, size_t size, enum data data)
{
	struct block_of_data *block = blocks;

	while (block->expected)
		block++;
	*block = (struct block_of_data){ NULL, malloc(size), size };
	OK(gputopo_sleep_group_alloc(in, rig.device, size, 0, (void **)&block->address));
	ck_assert_uint_eq((uintptr_t)block->address % 512, 0);
	overwrite(block, 0, size, data);
	return block;
}

static void release(struct gputopo_sleep_group *in, struct block_of_data *block)
{
	OK(gputopo_sleep_group_release(in, block->address));
	free(steal(&block->expected));
}

static bool is_in(struct gputopo_sleep_group *in, const struct block_of_data *block)
{
	return block->expected && gputopo_sleep_group_contains(in, block->address) == 1;
}

static void check(struct gputopo_sleep_group *in)
{
	ck_assert(!stats(in).is_asleep && !stats(in).bytes_asleep);
	for (struct block_of_data *block = blocks; block < blocks + BLOCKS_MAX; block++) {
		AUTO_FREE char *seen = is_in(in, block) ? malloc(block->size) : NULL;

		if (!seen)
			continue;
		move(DOWNLOAD, block->address, seen, block->size);
		ck_assert_msg(!memcmp(seen, block->expected, block->size), "block %td differs",
			      block - blocks);
	}
}

static void expect_zeros(struct gputopo_sleep_group *in)
{
	for (struct block_of_data *block = blocks; block < blocks + BLOCKS_MAX; block++)
		if (is_in(in, block))
			memset(block->expected, 0, block->size);
}

static void nap(unsigned int wake_flags)
{
	OK(gputopo_sleep_group_sleep(group, 0));
	ck_assert_uint_eq(stats(group).bytes_asleep, stats(group).bytes);
	OK(gputopo_sleep_group_wake(group, wake_flags));
	check(group);
}

static int open_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

START_TEST(bytes_come_back_packed_and_zeros_do_not_move)
{
	struct gputopo_sleep_stats after;
	size_t pinned;

	allocate(group, PIECE + 2 * MIB, WEIGHTS);
	allocate(group, 2 * PIECE, ZEROS);
	allocate(group, 2 * MIB, NOISE);
	nap(0);
	after = stats(group);
	ck_assert_uint_eq(after.bytes, 28 * MIB);
	ck_assert_uint_eq(after.bytes_zero, hashes() ? 16 * MIB : 0);
	ck_assert_uint_eq(after.bytes_saved + after.bytes_zero, after.bytes);
	ck_assert(!hashes() || after.bytes_downloaded < 9 * MIB + MIB / 2);
	ck_assert_uint_eq(after.bytes_uploaded, after.bytes_downloaded);
	ck_assert_uint_eq(after.host_bytes, 0);

	OK(gputopo_pool_trim(rig.device));
	pinned = registry_charged();
	OK(gputopo_sleep_group_sleep(group, 0));
	OK(gputopo_sleep_group_sleep(group, GPUTOPO_DISCARD));
	ck_assert_uint_ge(registry_charged(), pinned + after.bytes_downloaded);
	OK(gputopo_sleep_group_wake(group, 0));
	OK(gputopo_sleep_group_wake(group, 0));
	OK(gputopo_pool_trim(rig.device));
	ck_assert_uint_eq(registry_charged(), pinned);
	check(group);
	finish();
}

START_TEST(a_kept_copy_takes_only_what_changed)
{
	struct block_of_data *block = allocate(group, 3 * PIECE, WEIGHTS);

	nap(GPUTOPO_KEEP_COPY);
	nap(GPUTOPO_KEEP_COPY);
	ck_assert_uint_eq(stats(group).bytes_unchanged, hashes() ? 3 * PIECE : 0);
	block->expected[2 * PIECE - 1] ^= 1;
	move(UPLOAD, block->address + 2 * PIECE - 1, block->expected + 2 * PIECE - 1, 1);
	overwrite(block, 0, PIECE, ZEROS);
	nap(GPUTOPO_KEEP_COPY);
	ck_assert_uint_eq(stats(group).bytes_saved, hashes() ? PIECE : 3 * PIECE);
	ck_assert_uint_gt(stats(group).host_bytes, 0);
	OK(gputopo_sleep_group_drop_copy(group));
	ck_assert_uint_eq(stats(group).host_bytes, 0);
	nap(0);
	ck_assert_uint_eq(stats(group).bytes_unchanged, 0);
	finish();
}

START_TEST(discarded_memory_wakes_as_zeros)
{
	allocate(group, PIECE + MIB, NOISE);
	nap(GPUTOPO_KEEP_COPY);
	OK(gputopo_sleep_group_sleep(group, GPUTOPO_DISCARD));
	ck_assert(!stats(group).host_bytes && !stats(group).bytes_downloaded);
	OK(gputopo_sleep_group_wake(group, 0));
	expect_zeros(group);
	check(group);
	finish();
}

START_TEST(too_little_host_memory_refuses_the_sleep)
{
	allocate(group, 2 * PIECE, WEIGHTS);
	OK(gputopo_sleep_group_set_storage(group, PIECE, NULL));
	FAILS(gputopo_sleep_group_sleep(group, 0), -ENOMEM, "limit has 8");
	ck_assert_uint_eq(stats(group).host_bytes, 0);
	check(group);
	/* Only the packed bytes need to fit. */
	OK(gputopo_sleep_group_set_storage(group, hashes() ? 12 * MIB : 16 * MIB, NULL));
	nap(0);
	finish();
}

START_TEST(what_does_not_fit_goes_to_a_file_without_a_name)
{
	const char *folder = TREE("other=");
	const int files = open_files();
	struct block_of_data *block = allocate(group, 2 * PIECE + 2 * MIB, NOISE);
	struct dirent **names;

	OK(gputopo_sleep_group_set_storage(group, PIECE, folder));
	file_faults_fail(CALL_WRITE, ENOSPC);
	FAILS(gputopo_sleep_group_sleep(group, 0), -ENOSPC, "make room");
	file_faults_fail(0, 0);
	check(group);

	OK(gputopo_sleep_group_sleep(group, 0));
	ck_assert(stats(group).host_bytes == PIECE && stats(group).file_bytes == PIECE + 2 * MIB);
	ck_assert_int_eq(scandir(folder, &names, NULL, NULL), 3);
	for (int i = 0; i < 3; i++)
		free(names[i]);
	free(names);
	file_faults_fail(CALL_READ, EIO);
	FAILS(gputopo_sleep_group_wake(group, 0), -EIO, "cannot wake");
	file_faults_fail(0, 0);
	OK(gputopo_sleep_group_wake(group, GPUTOPO_KEEP_COPY));
	check(group);

	overwrite(block, PIECE, 100, WEIGHTS);
	nap(0);
	ck_assert_uint_eq(stats(group).file_bytes, 0);
	ck_assert(!is_backend("host") || open_files() == files);
	FAILS(gputopo_sleep_group_set_storage(group, 0, "/dev/null"), -ENOTDIR, "/dev/null");
	finish();
}

START_TEST(a_copy_past_the_cap_on_pinning_is_pageable)
{
	open_groups("pinned-max=2M");
	allocate(group, PIECE + 2 * MIB, WEIGHTS);
	nap(0);
	expect_warnings(1, "pinned-max");
	finish();
}

START_TEST(adopted_memory_is_saved_and_stays_mapped)
{
	struct gputopo_buffer *buffer = new_buffer(PIECE + 4096);
	struct block_of_data *block = blocks;

	*block = (struct block_of_data){ (char *)gputopo_buffer_get_pointer(buffer) + 16,
					 malloc(PIECE + 101), PIECE + 101 };
	overwrite(block, 0, block->size, WEIGHTS);
	FAILS(gputopo_sleep_group_adopt(group, rig.device, block->address + 1, 1), -EINVAL, "16");
	OK(gputopo_sleep_group_adopt(group, rig.device, block->address, block->size));
	FAILS(gputopo_sleep_group_adopt(group, rig.device, block->address - 16, 17), -EBUSY,
	      "overlaps");
	OK(gputopo_sleep_group_sleep(group, 0));
	OK(BACKEND(rig.device, stream_zero, rig.queue->stream, block->address, block->size));
	OK(gputopo_queue_finish(rig.queue));
	OK(gputopo_sleep_group_wake(group, 0));
	check(group);
	release(group, block);
	ck_assert_uint_eq(stats(group).bytes, 0);
	finish();
}

START_TEST(small_allocations_share_pages_and_misuse_is_refused)
{
	struct block_of_data *first = allocate(group, 1, NOISE),
			     *second = allocate(group, MIB, NOISE);
	void *pointer = first->address;

	ck_assert_uint_eq(stats(group).bytes, 2 * MIB);
	FAILS(gputopo_sleep_group_alloc(group, rig.device, 0, 0, &pointer), -EINVAL, "size is 0");
	FAILS(gputopo_sleep_group_alloc(group, rig.device, SIZE_MAX, 0, &pointer), -ENOMEM, "free");
	FAILS(gputopo_sleep_group_release(group, second->address + 1), -EINVAL, "not the start");
	FAILS(gputopo_sleep_group_release(other, pointer), -EINVAL, "not the start");
	FAILS(gputopo_sleep_group_sleep(group, GPUTOPO_KEEP_COPY), -EINVAL, "flags");
	FAILS(gputopo_sleep_group_swap(group, group, 0), -EINVAL, "two different");
	FAILS(gputopo_sleep_group_wake(NULL, 0), -EINVAL, "NULL");
	OK(gputopo_sleep_group_sleep(group, 0));
	FAILS(gputopo_sleep_group_alloc(group, rig.device, 1, 0, &pointer), -EBUSY, "asleep");
	FAILS(gputopo_sleep_group_drop_copy(group), -EBUSY, "asleep");
	release(group, first);
	FAILS(gputopo_sleep_group_release(group, pointer), -EINVAL, "released already");
	OK(gputopo_sleep_group_wake(group, 0));
	check(group);
	OK(gputopo_sleep_group_sleep(group, 0));
	release(group, second);
	ck_assert(!stats(group).bytes && !stats(group).host_bytes);
	finish();
}

static size_t free_memory(void)
{
	size_t bytes;

	OK(gputopo_device_get_free_memory(rig.device, &bytes));
	return bytes;
}

/* Takes all the device's memory but that much, without touching it, and gives what to free. */
static struct gputopo_sleep_group *fill_device(size_t left)
{
	struct gputopo_sleep_group *filler;
	void *spare = NULL, *pointer;

	OK(gputopo_sleep_group_new(rig.context, 0, &filler));
	if (left)
		OK(gputopo_sleep_group_alloc(filler, rig.device, left, 0, &spare));
	for (size_t size = 64 * GIB; size >= 2 * MIB; size /= 2)
		while (gputopo_sleep_group_alloc(filler, rig.device, size, 0, &pointer) == 0)
			continue;
	OK(gputopo_sleep_group_release(filler, spare));
	return filler;
}

START_TEST(a_full_device_sleeps_and_wakes)
{
	struct gputopo_sleep_group *filler, *thief;
	size_t before;

	allocate(group, 2 * PIECE, WEIGHTS);
	allocate(group, 2 * MIB, ZEROS);
	OK(gputopo_sleep_group_sleep(group, 0));
	filler = fill_device(18 * MIB);
	thief = fill_device(16 * MIB);
	before = free_memory();
	FAILS(gputopo_sleep_group_wake(group, 0), -ENOMEM, "cannot wake");
	ck_assert(stats(group).is_asleep && free_memory() == before);
	gputopo_sleep_group_free(thief);
	OK(gputopo_sleep_group_wake(group, 0));
	check(group);

	nap(0);
	ck_assert_uint_eq(stats(group).bytes_zero, hashes() ? 2 * MIB : 0);
	expect_warnings(hashes(), "without packing");
	gputopo_sleep_group_free(filler);
	finish();
}

START_TEST(a_swap_needs_room_for_only_one_group)
{
	struct gputopo_sleep_group *filler;

	for (int i = 0; i < 3; i++)
		allocate(other, PIECE + 2 * MIB, WEIGHTS);
	OK(gputopo_sleep_group_sleep(other, 0));
	allocate(group, PIECE, NOISE);
	allocate(group, PIECE, WEIGHTS);
	filler = fill_device(14 * MIB);
	OK(gputopo_sleep_group_set_storage(group, PIECE, NULL));
	FAILS(gputopo_sleep_group_swap(group, other, 0), -ENOMEM, "cannot sleep");
	check(group);
	OK(gputopo_sleep_group_set_storage(group, SIZE_MAX, NULL));
	OK(gputopo_sleep_group_swap(group, other, GPUTOPO_KEEP_COPY));
	check(other);
	ck_assert(stats(group).is_asleep);
	OK(gputopo_sleep_group_swap(other, group, 0));
	check(group);
	rig.warnings = 0; /* whether there is room to pack depends on the threads' timing */
	gputopo_sleep_group_free(filler);
	finish();
}

START_TEST(two_devices_wake_together_or_not_at_all)
{
	struct gputopo_sleep_group *filler;
	struct gputopo_sleep_stats of_peer;
	struct gputopo_device *peer;
	size_t before, after;
	void *pointer;

	if (gputopo_device_open_index(rig.context, rig.backend, !rig.index, &peer) < 0) {
		fprintf(stderr, "%s is skipped: it needs two GPUs\n", tcase_name());
		finish();
		return;
	}
	allocate(group, 4 * MIB, WEIGHTS);
	OK(gputopo_sleep_group_alloc(group, peer, 2 * MIB, 0, &pointer));
	OK(gputopo_sleep_group_sleep(group, 0));
	OK(gputopo_sleep_group_get_stats(group, peer, &of_peer, sizeof(of_peer)));
	ck_assert(of_peer.bytes_asleep == 2 * MIB && stats(group).bytes_asleep == 6 * MIB);
	OK(gputopo_device_get_free_memory(peer, &before));
	filler = fill_device(0);
	FAILS(gputopo_sleep_group_wake(group, 0), -ENOMEM, "it needs 4");
	OK(gputopo_device_get_free_memory(peer, &after));
	ck_assert_uint_eq(after, before);
	gputopo_sleep_group_free(filler);
	OK(gputopo_sleep_group_wake(group, 0));
	check(group);
	if (BACKEND(peer, peer_enable, rig.device->handle, &(bool){ false }) == 0)
		ck_assert_int_eq(BACKEND(peer, peer_reaches, blocks->address), 1);
	finish();
}

START_TEST(sleeping_memory_faults_on_the_cpu)
{
	const volatile char *address = allocate(group, 2 * MIB, NOISE)->address;
	int status;

	OK(gputopo_sleep_group_sleep(group, 0));
	if (fork() == 0) {
		signal(SIGSEGV, SIG_DFL);
		_exit(gputopo_sleep_group_wake(group, 0) == -ECHILD ? *address : 0);
	}
	ck_assert(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
	finish();
}

static void change_at_random(struct gputopo_sleep_group *in)
{
	struct block_of_data *block = &blocks[next_random(&random_state) % (BLOCKS_MAX / 3)];
	const enum data data = next_random(&random_state) % KINDS_OF_DATA;
	const size_t size = 1 + next_random(&random_state) %
					(next_random(&random_state) % 2 ? MIB : PIECE + 2 * MIB);

	if (!block->expected && !stats(in).is_asleep) {
		allocate(in, size, data);
	} else if (is_in(in, block) && (stats(in).is_asleep || size % 4 == 0)) {
		release(in, block);
	} else if (is_in(in, block)) {
		const size_t offset = size % 3 ? next_random(&random_state) % block->size : 0;

		overwrite(block, offset, min_size(size, block->size - offset), data);
	}
}

START_TEST(no_order_of_calls_loses_a_byte)
{
	const char *folder = TREE("other=");

	for (uint64_t seed = 1; seed <= (getenv("CONFORMANCE_EVERYTHING") ? 12 : 2); seed++) {
		random_state = seed * 0x9e3779b97f4a7c15;
		open_groups("");
		OK(gputopo_sleep_group_set_storage(other, seed % 2 ? 6 * MIB : SIZE_MAX, folder));
		for (int step = 0; step < 30; step++) {
			const uint32_t choice = next_random(&random_state);
			struct gputopo_sleep_group *one = choice & 1 ? group : other;
			struct gputopo_sleep_group *two = choice & 1 ? other : group;
			const unsigned int keep = choice & 6 ? GPUTOPO_KEEP_COPY : 0;
			const unsigned int discard = choice & 56 ? 0 : GPUTOPO_DISCARD;

			change_at_random(one);
			change_at_random(two);
			if (discard && !stats(one).is_asleep)
				expect_zeros(one);
			if (choice & 64 || discard) {
				OK(gputopo_sleep_group_swap(one, two, keep | discard));
			} else {
				OK(gputopo_sleep_group_wake(two, keep));
				OK(choice & 128 ? gputopo_sleep_group_sleep(one, 0) : 0);
			}
			check(two);
		}
		finish();
	}
}

static void allocate_and_nap(unsigned int thread, void *data)
{
	for (size_t i = 0; i < 20; i++) {
		void *pointer = NULL;
		int r = gputopo_sleep_group_alloc(group, rig.device, 1 + i * 100 * KIB, 0,
						  &pointer);

		ck_assert(r == 0 || r == -EBUSY);
		if (i % 5 == thread)
			OK(thread % 2 ? gputopo_sleep_group_swap(group, other, 0) :
					gputopo_sleep_group_swap(other, group, 0));
		OK(gputopo_sleep_group_release(group, pointer));
	}
}

START_TEST(threads_take_turns)
{
	allocate(group, 1000, NOISE);
	allocate(other, 1000, NOISE);
	in_threads(4, allocate_and_nap, NULL);
	OK(gputopo_sleep_group_wake(group, 0));
	OK(gputopo_sleep_group_wake(other, 0));
	check(group);
	check(other);
	finish();
}

/* It has several spans, and enough to save that memory is pinned ahead. */
START_TEST(a_large_allocation_is_swapped_span_by_span)
{
	allocate(other, 2 * SLEEP_SPAN + PIECE, WEIGHTS);
	OK(gputopo_sleep_group_sleep(other, 0));
	allocate(group, SLEEP_SPAN + 3 * PIECE, NOISE);
	OK(gputopo_sleep_group_swap(group, other, 0));
	check(other);
	OK(gputopo_sleep_group_swap(other, group, 0));
	check(group);
	finish();
}

START_TEST(opencl_says_that_it_cannot)
{
	void *pointer;

	FAILS(gputopo_sleep_group_alloc(group, rig.device, 1, 0, &pointer), -ENOTSUP, "CUDA");
	finish();
}

Suite *sleep_suite(void)
{
	if (is_backend("opencl"))
		return SUITE("sleep", set_up, opencl_says_that_it_cannot);
	return SUITE("sleep", set_up, bytes_come_back_packed_and_zeros_do_not_move,
		     a_kept_copy_takes_only_what_changed, discarded_memory_wakes_as_zeros,
		     too_little_host_memory_refuses_the_sleep,
		     what_does_not_fit_goes_to_a_file_without_a_name,
		     a_copy_past_the_cap_on_pinning_is_pageable,
		     adopted_memory_is_saved_and_stays_mapped,
		     small_allocations_share_pages_and_misuse_is_refused,
		     no_order_of_calls_loses_a_byte, threads_take_turns,
		     is_backend("host")		      ? sleeping_memory_faults_on_the_cpu :
		     getenv("CONFORMANCE_EVERYTHING") ? a_large_allocation_is_swapped_span_by_span :
							NULL);
}

/* These fill the GPU, which others may be using. So they run only if they are asked for by name. */
Suite *sleep_on_a_full_device_suite(void)
{
	if (!is_backend("cuda") || !getenv("CK_RUN_SUITE"))
		return suite_create("sleep-full");
	return SUITE("sleep-full", set_up, a_full_device_sleeps_and_wakes,
		     a_swap_needs_room_for_only_one_group, two_devices_wake_together_or_not_at_all);
}
