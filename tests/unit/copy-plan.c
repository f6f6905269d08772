/* SPDX-License-Identifier: MIT */
/* How copies are planned, also for more CPUs than the machine of the tests has. */
#include "lib/mover/transfer/plan.h"
#include "tests/unit/suites.h"

/* One long segment, with the default settings, on a CPU that can demote. The CPUs come fourth. */
#define FACTS(from_end, to_end, bytes, ...)                                                   \
	(&(struct copy_facts){ to_end, from_end, bytes, 1, .threads = 16, .disk_threads = 16, \
			       .buffer_size = 4 * MIB, .can_demote = true, .cpus = __VA_ARGS__ })
#define PLAN(...) copy_plan_make(FACTS(__VA_ARGS__))

static void check_sound(const struct copy_facts *facts)
{
	const struct copy_plan plan = copy_plan_make(facts);
	const struct ring ring = plan.ring;

	ck_assert(plan.method == METHOD_PIPELINE && reason_text(plan.reason));
	ck_assert(plan.threads >= 1 && plan.threads <= facts->threads);
	ck_assert(ring.block_size * ring.blocks_in_buffer <= facts->buffer_size);
	ck_assert(ring.blocks_in_batch && ring.blocks_in_buffer % ring.blocks_in_batch == 0);
	ck_assert(ring.block_count % ring.blocks_in_buffer == 0);
	ck_assert(ring.block_count >= 2 * ring.blocks_in_buffer &&
		  ring.block_count <= STAGING_BLOCKS_MAX);
	if (facts->from == END_DEVICE && facts->to == END_DEVICE)
		return;
	ck_assert(ring.block_count >= plan.threads);
	ck_assert(ring.block_count / ring.blocks_in_buffer <= 2 * facts->threads);
	ck_assert(ring.workers_enough == SIZE_MAX || ring.workers_enough < facts->threads);
}

static void check_sizes(struct copy_facts facts)
{
	for (facts.buffer_size = 64 * KIB; facts.buffer_size <= 64 * MIB; facts.buffer_size *= 4)
		for (facts.size = 1; facts.size < GIB * 2; facts.size = facts.size * 9 + 1)
			check_sound(&facts);
}

START_TEST(every_ring_has_whole_buffers_and_a_block_for_each_thread)
{
	static const size_t threads[] = { 1, 2, 11, 12, 15, 16, 256 };

	for (unsigned int ends = 0; ends < 9; ends++)
		for (size_t i = 0; i < 6 * ARRAY_SIZE(threads); i++)
			check_sizes((struct copy_facts){
				ends / 3, ends % 3, .segments = 1, .can_demote = i % 2,
				.cache = i % 3, .cpus = threads[i / 6], .threads = threads[i / 6],
				.disk_threads = threads[i / 6] });
}

static void check_stages(enum copy_end from, enum copy_end to, enum stage first, enum stage second)
{
	const struct copy_plan plan = PLAN(from, to, GIB, 16);

	ck_assert(plan.stages[0] == first && plan.stages[1] == second && !plan.stages[2]);
}

START_TEST(the_ends_decide_the_stages)
{
	check_stages(END_HOST, END_DEVICE, STAGE_CPU_COPY, STAGE_DMA);
	check_stages(END_DEVICE, END_HOST, STAGE_DMA, STAGE_CPU_COPY);
	check_stages(END_FILE, END_DEVICE, STAGE_READ, STAGE_DMA);
	check_stages(END_DEVICE, END_FILE, STAGE_DMA, STAGE_WRITE);
	check_stages(END_FILE, END_FILE, STAGE_READ, STAGE_WRITE);
	check_stages(END_HOST, END_HOST, STAGE_CPU_COPY, STAGE_NONE);
	for (enum copy_reason reason = REASON_NONE + 1; reason < REASONS; reason++)
		ck_assert(reason_text(reason) && strlen(reason_text(reason)) < 256);
}

static enum copy_method method_of(enum copy_end to, size_t size, size_t cpus)
{
	return PLAN(to == END_HOST ? END_DEVICE : END_HOST, to, size, cpus, .is_single = true)
		.method;
}

START_TEST(the_driver_stages_what_it_does_as_quickly)
{
	ck_assert(method_of(END_DEVICE, 32 * KIB, 16) == METHOD_DRIVER);
	ck_assert(method_of(END_DEVICE, 64 * KIB, 16) == METHOD_PIPELINE);
	ck_assert(method_of(END_HOST, 64 * KIB, 16) == METHOD_ONE_BLOCK);
	ck_assert(method_of(END_HOST, MIB, 16) == METHOD_DRIVER);
	ck_assert(method_of(END_HOST, 2 * MIB, 2) == METHOD_PIPELINE);
	ck_assert(method_of(END_HOST, GIB, 1) == METHOD_DRIVER);
	ck_assert(method_of(END_DEVICE, 15 * MIB, 1) == METHOD_DRIVER);
	ck_assert(method_of(END_DEVICE, 16 * MIB, 1) == METHOD_PIPELINE);
	ck_assert(PLAN(END_HOST, END_DEVICE, MIB, 16, .is_single = true, .starts_pinned = true)
			  .method == METHOD_PIPELINE);
	ck_assert(!copy_plan_needs_cpus(FACTS(END_DEVICE, END_HOST, MIB, 0, .is_single = true)));
}

START_TEST(a_file_is_pinned_in_place_only_with_few_cpus)
{
	ck_assert(PLAN(END_FILE, END_DEVICE, GIB, 5, .can_pin_files = true).stages[0] == STAGE_PIN);
	ck_assert(PLAN(END_FILE, END_DEVICE, GIB, 6, .can_pin_files = true).stages[0] ==
		  STAGE_READ);
	ck_assert(PLAN(END_FILE, END_DEVICE, GIB, 2).method == METHOD_PIPELINE);
}

START_TEST(threads_follow_the_cpus_but_a_disk_gets_four)
{
	ck_assert_uint_eq(PLAN(END_HOST, END_DEVICE, GIB, 64).threads, 16);
	ck_assert_uint_eq(PLAN(END_HOST, END_DEVICE, GIB, 4, .leaves_a_cpu = true).threads, 3);
	ck_assert_uint_eq(PLAN(END_HOST, END_DEVICE, GIB, 1, .leaves_a_cpu = true).threads, 1);
	ck_assert_uint_eq(PLAN(END_FILE, END_HOST, GIB, 1).threads, 4);
}

START_TEST(a_regions_rows_need_no_staging)
{
	struct copy_facts tile = *FACTS(END_FILE, END_HOST, 4 * MIB, 16, .is_for_region = true);
	struct copy_plan plan = copy_plan_make(&tile);

	ck_assert(!plan.needs_staging && plan.threads == 1 && plan.ring.block_size == 4 * MIB);
	tile.segments = 1024;
	plan = copy_plan_make(&tile);
	ck_assert(!plan.needs_staging && plan.threads == 16 && plan.ring.block_size == 64 * KIB);
}

START_TEST(an_upload_demotes_only_with_threads_to_spare)
{
	struct copy_facts facts = *FACTS(END_HOST, END_DEVICE, GIB, 16);
	const struct ring many = copy_plan_make(&facts).ring;

	ck_assert_uint_eq(many.block_count * many.block_size, 32 * MIB);
	ck_assert_uint_eq(many.waiting_to_demote * many.block_size, 4 * MIB);
	ck_assert_uint_eq(PLAN(END_HOST, END_DEVICE, GIB, 8).ring.waiting_to_demote, SIZE_MAX);
	ck_assert_uint_eq(PLAN(END_DEVICE, END_HOST, GIB, 16).ring.waiting_to_demote, SIZE_MAX);
	facts.can_demote = false;
	ck_assert_uint_eq(copy_plan_make(&facts).ring.waiting_to_demote, SIZE_MAX);
}

static struct ring ring_to_read(size_t size, unsigned int cache)
{
	return PLAN(END_FILE, END_DEVICE, size, 16, .cache = cache).ring;
}

START_TEST(a_disk_gets_large_pieces_and_the_cache_small_ones)
{
	ck_assert_uint_eq(ring_to_read(128 * MIB, CACHE_COLD).block_size, 4 * MIB);
	ck_assert_uint_eq(ring_to_read(128 * MIB, CACHE_UNKNOWN).block_size, MIB);
	ck_assert_uint_eq(ring_to_read(128 * MIB, CACHE_WARM).block_size, 512 * KIB);
	ck_assert_uint_eq(ring_to_read(GIB, CACHE_WARM).demoted_tail, 32 * MIB);
	ck_assert_uint_eq(ring_to_read(GIB, CACHE_COLD).demoted_tail, 0);
	ck_assert_uint_eq(PLAN(END_DEVICE, END_FILE, GIB, 16, .is_durable = true).ring.block_size,
			  4 * MIB);
	ck_assert_uint_eq(PLAN(END_DEVICE, END_FILE, GIB, 16).ring.block_size, MIB);
}

START_TEST(many_short_segments_keep_their_large_pieces)
{
	struct copy_facts facts = *FACTS(END_HOST, END_DEVICE, 32 * MIB, 16);

	ck_assert_uint_eq(copy_plan_make(&facts).ring.block_size, 128 * KIB);
	facts.segments = 8192;
	ck_assert_uint_eq(copy_plan_make(&facts).ring.block_size, MIB);
}

Suite *copy_plan_suite(void)
{
	return SUITE("copy-plan", NULL, every_ring_has_whole_buffers_and_a_block_for_each_thread,
		     the_ends_decide_the_stages, the_driver_stages_what_it_does_as_quickly,
		     a_file_is_pinned_in_place_only_with_few_cpus,
		     threads_follow_the_cpus_but_a_disk_gets_four, a_regions_rows_need_no_staging,
		     an_upload_demotes_only_with_threads_to_spare,
		     a_disk_gets_large_pieces_and_the_cache_small_ones,
		     many_short_segments_keep_their_large_pieces);
}
