/* SPDX-License-Identifier: MIT */
/* What the pools reuse, when, and what they give back. */
#include "tests/conformance/suites.h"

#define ON_DEVICE pool_stats_of(GPUTOPO_KIND_DEVICE)
#define PINNED pool_stats_of(GPUTOPO_KIND_PINNED)

static void set_up(void)
{
	rig_start("statistics=on");
}

static void use_once(size_t size)
{
	OK(gputopo_host_free(rig.device, new_pinned(size), NULL));
}

START_TEST(a_little_over_a_power_of_two_does_not_hold_the_next)
{
	new_pinned(32 * MIB + 1);
	new_buffer(32 * MIB + 1);
	ck_assert_uint_le(PINNED.bytes_held, 33 * MIB);
	ck_assert_uint_le(ON_DEVICE.bytes_held, 33 * MIB);
}

START_TEST(a_double_free_or_a_foreign_pointer_is_refused)
{
	struct gputopo_buffer *buffer = new_buffer(KIB), *next;
	char *memory = new_pinned(MIB), *other;
	uint64_t own[64] = { 0 };

	FAILS(gputopo_host_free(rig.device, own, NULL), -EINVAL, "gputopo_host_alloc");
	FAILS(gputopo_host_free(rig.device, memory + 1, NULL), -EINVAL, "gputopo_host_alloc");
	FAILS(gputopo_buffer_free((void *)own, NULL), -EINVAL, "not a buffer");
	OK(gputopo_host_free(rig.device, memory, NULL));
	FAILS(gputopo_host_free(rig.device, memory, NULL), -EINVAL, "was freed");
	OK(gputopo_buffer_free(buffer, rig.queue));
	FAILS(gputopo_buffer_free(buffer, rig.queue), -EINVAL, "freed already");
	FAILS(gputopo_upload(rig.queue, buffer, 0, own, 1, 0, NULL), -EINVAL, "was freed");
	other = new_pinned(MIB);
	next = new_buffer(KIB);
	ck_assert(other != new_pinned(MIB) && next != new_buffer(KIB));
	ck_assert_uint_eq(PINNED.bytes_allocated, 2 * MIB);
}

START_TEST(a_device_block_is_reused_at_once_only_on_its_queue)
{
	struct gputopo_buffer *buffer = new_buffer(16 * MIB);
	atomic_bool go = false;

	hold_until(rig.queue, &go);
	OK(gputopo_buffer_free(buffer, rig.queue));
	OK(gputopo_buffer_free(new_buffer(16 * MIB), rig.queue));
	ck_assert_uint_eq(ON_DEVICE.hits, 1);
	OK(gputopo_buffer_new(rig.other_queue, 16 * MIB, 0, &buffer));
	ck_assert_uint_eq(ON_DEVICE.hits, 1);
	go = true;
	OK(gputopo_queue_finish(rig.queue));
	OK(gputopo_buffer_new(rig.other_queue, 16 * MIB, 0, &buffer));
	ck_assert_uint_eq(ON_DEVICE.hits, 2);
}

START_TEST(a_pinned_block_is_reused_only_after_its_last_use)
{
	char *memory = new_pinned(16 * MIB);
	atomic_bool go = false;

	hold_until(rig.queue, &go);
	OK(gputopo_host_free(rig.device, memory, rig.queue));
	ck_assert_ptr_ne(new_pinned(16 * MIB), memory);
	go = true;
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_ptr_eq(new_pinned(16 * MIB), memory);
}

START_TEST(trimming_waits_for_the_last_use_and_leaves_nothing)
{
	atomic_bool used = false;

	use_once(MIB);
	stall_then_set(rig.queue, &used);
	OK(gputopo_buffer_free(new_buffer(MIB), rig.queue));
	OK(gputopo_pool_trim(rig.device));
	ck_assert(used);
	ck_assert_uint_eq(PINNED.bytes_held + ON_DEVICE.bytes_held, 0);
}

START_TEST(the_maximum_bounds_idle_bytes_and_the_oldest_go)
{
	char *blocks[3];

	rig_start("pool-max=20M");
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = new_pinned((8 + i) * MIB);
	ck_assert_uint_eq(PINNED.bytes_held, 27 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		OK(gputopo_host_free(rig.device, blocks[i], NULL));
	ck_assert_uint_eq(PINNED.bytes_held, 19 * MIB);
	ck_assert_uint_eq(PINNED.bytes_idle, 19 * MIB);
}

START_TEST(idle_memory_goes_after_the_timeout)
{
	rig_start("idle-timeout=400ms");
	use_once(MIB);
	ck_assert_uint_gt(PINNED.bytes_held, 0);
	usleep(450000);
	OK(gputopo_buffer_free(new_buffer(1), NULL));
	ck_assert_uint_eq(PINNED.bytes_held, 0);
}

START_TEST(a_reserve_makes_the_first_request_a_hit)
{
	OK(gputopo_pool_reserve(rig.device, GPUTOPO_KIND_DEVICE, GPUTOPO_NODE_NEAR, 24 * MIB));
	for (int i = 0; i < 3; i++)
		new_buffer(8 * MIB);
	ck_assert(ON_DEVICE.hits == 3 && ON_DEVICE.misses == 0);
	FAILS(gputopo_pool_reserve(rig.device, GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR, 2 * GIB),
	      -EINVAL, "pool-max");
}

START_TEST(the_settings_decide_what_is_kept)
{
	static const struct {
		const char *settings;
		size_t size, held;
	} cases[] = {
		{ "", KIB, 256 * KIB },
		{ "", 5 * KIB, 2 * MIB },
		{ "", 65 * KIB, 8 * MIB },
		{ "", 3 * MIB, 3 * MIB },
		{ "small-threshold=8K", 5 * KIB, 512 * KIB },
		{ "medium-threshold=128K", 65 * KIB, 4 * MIB },
		{ "large-threshold=4M", 3 * MIB, 32 * MIB },
		{ "keep-oversize=off", MIB, 8 * MIB },
		{ "keep-oversize=off", 3 * MIB, 0 },
		{ "pooling=off", KIB, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		rig_start(cases[i].settings);
		use_once(cases[i].size);
		ck_assert_msg(PINNED.bytes_held == cases[i].held, "case %zu", i);
	}
}

START_TEST(blocks_have_the_alignment_that_is_set)
{
	rig_start("alignment=16K");
	for (int i = 0; i < 3; i++) {
		ck_assert_uint_eq((uintptr_t)new_pinned(1) % (16 * KIB), 0);
		ck_assert(is_backend("opencl") ||
			  (uintptr_t)gputopo_buffer_get_pointer(new_buffer(1)) % (16 * KIB) == 0);
	}
	/* A runtime refuses a part that starts short of its own. */
	rig_start("alignment=16");
	for (int i = 0; i < 3; i++)
		OK(gputopo_upload(rig.queue, new_buffer(1), 0, "", 1, 0, NULL));
}

START_TEST(statistics_are_kept_if_they_are_on)
{
	char *blocks[] = { new_pinned(MIB), new_pinned(MIB), new_pinned(MIB) };
	struct gputopo_pool_stats stats;

	OK(gputopo_host_free(rig.device, blocks[1], NULL));
	stats = PINNED;
	ck_assert(stats.bytes_allocated == 2 * MIB && stats.peak_allocated == 3 * MIB);
	ck_assert(stats.peak_held == 8 * MIB && stats.hits == 2 && stats.misses == 1);
	ck_assert_double_eq_tol(stats.utilisation, 0.25, 1e-9);
	ck_assert_double_eq_tol(stats.fragmentation, 1 / 6.0, 1e-9);
	rig_start("");
	new_pinned(MIB);
	ck_assert(PINNED.misses == 0 && PINNED.bytes_allocated == MIB);
	ck_assert_str_eq(rig.report, "");
}

START_TEST(a_report_is_logged_when_the_context_ends)
{
	rig_start("report=on");
	use_once(3 * MIB);
	gputopo_free(steal(&rig.context));
	ck_assert_ptr_nonnull(strstr(rig.report, "is bound to CPUs"));
	ck_assert_ptr_nonnull(
		strstr(rig.report, "peak 3 MiB, in 3 MiB held; 0 hits, 1 misses, 0 fallbacks"));
}

START_TEST(a_block_with_several_last_uses_waits_for_them_all)
{
	struct gputopo_queue *const uses[] = { rig.queue, NULL, rig.other_queue };

	for (size_t held = 0; held <= 2; held += 2) {
		struct gputopo_buffer *buffer = new_buffer(16 * MIB);
		char *memory = new_pinned(16 * MIB);
		const uint64_t hits = ON_DEVICE.hits;
		atomic_bool go = false;

		hold_until(uses[held], &go);
		OK(gputopo_host_free_after(rig.device, memory, uses, 3));
		OK(gputopo_buffer_free_after(buffer, uses, 3));
		OK(gputopo_queue_finish(uses[2 - held]));
		ck_assert_ptr_ne(new_pinned(16 * MIB), memory);
		OK(gputopo_buffer_new(uses[2 - held], 16 * MIB, 0, &buffer));
		ck_assert_uint_eq(ON_DEVICE.hits, hits);
		go = true;
		OK(gputopo_queue_finish(uses[held]));
		ck_assert_ptr_eq(new_pinned(16 * MIB), memory);
		new_buffer(16 * MIB);
		ck_assert_uint_eq(ON_DEVICE.hits, hits + 1);
	}
}

START_TEST(a_block_that_was_reused_unused_still_waits_for_its_first_use)
{
	struct gputopo_buffer *buffer = new_buffer(16 * MIB);
	atomic_bool go = false;

	hold_until(rig.queue, &go);
	OK(gputopo_buffer_free(buffer, rig.queue));
	OK(gputopo_buffer_free(new_buffer(16 * MIB), NULL));
	OK(gputopo_buffer_new(rig.other_queue, 16 * MIB, 0, &buffer));
	ck_assert_uint_eq(ON_DEVICE.bytes_held / MIB, 32);
	go = true;
	OK(gputopo_queue_finish(rig.queue));
}

START_TEST(a_buffer_is_freed_by_its_address)
{
	char *address = gputopo_buffer_get_pointer(new_buffer(KIB));

	if (is_backend("opencl")) {
		FAILS(gputopo_buffer_free_at(rig.device, address, NULL, 0), -ENOTSUP, "cl_mem");
		return;
	}
	FAILS(gputopo_buffer_free_at(rig.device, address + 1, NULL, 0), -EINVAL, "not the start");
	FAILS(gputopo_buffer_free_at(rig.device, new_pinned(8), NULL, 0), -EINVAL, "not the start");
	FAILS(gputopo_host_free(rig.device, address, NULL), -EINVAL, "gputopo_host_alloc");
	OK(gputopo_buffer_free_at(rig.device, address, &rig.queue, 1));
	ck_assert_uint_eq(ON_DEVICE.bytes_allocated, 0);
	FAILS(gputopo_buffer_free_at(rig.device, address, NULL, 0), -EINVAL, "was freed");
}

#define MANY_QUEUES 128
#define CHURN_BLOCKS 1000
#define CHURN_TRIES 8

/* Returns by how much the pool's peak has exceeded its bound. */
static size_t churn_on_many_queues(void)
{
	struct gputopo_queue *many[MANY_QUEUES];
	struct gputopo_buffer *buffers[CHURN_BLOCKS] = { 0 };
	struct gputopo_pool_stats stats;
	unsigned int state = 1;

	for (size_t i = 0; i < MANY_QUEUES; i++) {
		OK(gputopo_queue_new(rig.device, 0, &many[i]));
		OK(gputopo_buffer_new(many[i], 50 * KIB, 0, &buffers[i]));
	}
	ck_assert_uint_le(ON_DEVICE.bytes_held, 9 * MIB);
	for (size_t step = 0; step < 10 * CHURN_BLOCKS; step++) {
		const size_t slot = (size_t)rand_r(&state) % CHURN_BLOCKS;
		struct gputopo_queue *queue = many[slot % MANY_QUEUES];

		if (gputopo_buffer_free(buffers[slot], queue) < 0 ||
		    gputopo_buffer_new(queue,
				       1 + (size_t)rand_r(&state) % (KIB << rand_r(&state) % 12), 0,
				       &buffers[slot]) < 0)
			ck_abort_msg("%s", gputopo_error_message());
	}
	stats = ON_DEVICE;
	return stats.peak_held -
	       min_size(stats.peak_held, stats.peak_allocated / 10 * 16 + 8 * MIB);
}

/*
 * An OpenCL queue cannot say that it is idle, and the pool grows rather than wait long for a fence.
 * A driver thread that is kept off its CPU can so spoil a try, but can never improve one.
 */
START_TEST(many_queues_share_what_the_pool_holds)
{
	size_t excess = churn_on_many_queues();

	for (int tries = 1; excess && is_backend("opencl") && tries < CHURN_TRIES; tries++) {
		set_up();
		excess = churn_on_many_queues();
	}
	ck_assert_uint_eq(excess, 0);
}

START_TEST(any_byte_of_many_blocks_finds_its_own)
{
	static char *blocks[5000];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = new_pinned(1 + i * 37 % 9000);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i += 3)
		OK(gputopo_host_free(rig.device, blocks[i], NULL));
	for (size_t i = 1; i < ARRAY_SIZE(blocks); i += 3)
		ck_assert_ptr_eq(info_of(blocks[i] + i * 37 % 9000).base, blocks[i]);
}

#define THREADS 4
#define SLOTS 12
#define STEPS 300

struct live {
	struct gputopo_buffer *buffer;
	char *host;
	size_t size;
	unsigned int seed;
};

static struct live lives[THREADS][SLOTS];
static struct gputopo_queue *queues[THREADS];

/* The block is freed with a copy into it still queued, which would spoil an early heir. */
static void check_and_free(struct live *live, struct gputopo_queue *queue, const char *rubbish)
{
	OK(gputopo_queue_finish(queue));
	ck_assert(matches(live->host, 0, live->size, live->seed));
	OK(gputopo_download(queue, memset(live->host, 0, live->size), live->buffer, 0, live->size,
			    0, NULL));
	OK(gputopo_queue_finish(queue));
	ck_assert(matches(live->host, 0, live->size, live->seed));
	OK(gputopo_upload(queue, live->buffer, 0, rubbish, live->size, 0, NULL));
	OK(gputopo_download(queue, live->host, live->buffer, 0, live->size, 0, NULL));
	OK(gputopo_buffer_free(live->buffer, queue));
	OK(gputopo_host_free(rig.device, live->host, queue));
}

static void play(unsigned int thread, void *rubbish)
{
	struct gputopo_queue *own = queues[thread];
	unsigned int state = thread + 1;

	for (unsigned int step = 0; step < STEPS; step++) {
		struct live *live = &lives[thread][rand_r(&state) % SLOTS];

		OK(live->size ? gputopo_queue_finish(own) : 0);
		if (live->size)
			check_and_free(live,
				       rand_r(&state) % 3 ? own : queues[rand_r(&state) % THREADS],
				       rubbish);
		live->size = 1 + (size_t)rand_r(&state) % ((size_t)64 << rand_r(&state) % 13);
		live->seed = step + thread * STEPS;
		fill(live->host = new_pinned(live->size), 0, live->size, live->seed);
		OK(gputopo_buffer_new(own, live->size, 0, &live->buffer));
		OK(gputopo_upload(own, live->buffer, 0, live->host, live->size, 0, NULL));
		OK(rand_r(&state) % 64 ? 0 : gputopo_pool_trim(rig.device));
	}
}

START_TEST(threads_agree_with_a_plain_list_of_what_is_live)
{
	size_t bytes = 256 * KIB;

	rig_start("pool-max=1M,medium-threshold=8K,large-threshold=32K,statistics=on");
	for (size_t i = 0; i < THREADS; i++)
		OK(gputopo_queue_new(rig.device, 0, &queues[i]));
	in_threads(THREADS, play, memset(new_pinned(bytes), 0xee, bytes));
	for (size_t thread = 0; thread < THREADS; thread++) {
		OK(gputopo_queue_finish(queues[thread]));
		for (size_t slot = 0; slot < SLOTS; slot++)
			bytes += lives[thread][slot].size;
	}
	ck_assert_uint_eq(PINNED.bytes_allocated, bytes);
	ck_assert_uint_eq(ON_DEVICE.bytes_allocated, bytes - 256 * KIB);
	ck_assert_uint_le(PINNED.bytes_idle, MIB);
}

Suite *pool_suite(void)
{
	return SUITE("pool", set_up, a_little_over_a_power_of_two_does_not_hold_the_next,
		     a_double_free_or_a_foreign_pointer_is_refused,
		     a_device_block_is_reused_at_once_only_on_its_queue,
		     a_pinned_block_is_reused_only_after_its_last_use,
		     trimming_waits_for_the_last_use_and_leaves_nothing,
		     the_maximum_bounds_idle_bytes_and_the_oldest_go,
		     idle_memory_goes_after_the_timeout, a_reserve_makes_the_first_request_a_hit,
		     the_settings_decide_what_is_kept, blocks_have_the_alignment_that_is_set,
		     statistics_are_kept_if_they_are_on, a_report_is_logged_when_the_context_ends,
		     a_block_with_several_last_uses_waits_for_them_all,
		     a_block_that_was_reused_unused_still_waits_for_its_first_use,
		     a_buffer_is_freed_by_its_address, many_queues_share_what_the_pool_holds,
		     any_byte_of_many_blocks_finds_its_own,
		     threads_agree_with_a_plain_list_of_what_is_live);
}
