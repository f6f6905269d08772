/* SPDX-License-Identifier: MIT */
/* Groups of regions with budgets of their own, chunks that stay resident, and fixed addresses. */
#include "lib/mover/chunk/model.h"
#include "tests/conformance/suites.h"
#include "tests/support/matrices.h"

#define CHUNKS ((size_t)24)
#define ROOM ((size_t)16)

static struct gputopo_group *group;

static void set_up(void)
{
	rig_set_up();
	OK(gputopo_group_new(rig.context, &group));
	OK(gputopo_group_set_budget(group, rig.device, ROOM * CHUNK));
}

static bool has_virtual_memory(void)
{
	MANAGER_LOCKED(group->manager);

	return device_has_spaces(rig.device);
}

static struct gputopo_region *new_member(size_t chunks, unsigned int seed)
{
	struct gputopo_region *region;

	OK(gputopo_region_new(rig.context, chunks * CHUNK, 0, &region));
	OK(gputopo_region_set_group(region, group));
	host_write(region, 0, chunks * CHUNK, seed);
	return region;
}

/* Returns the chunks that crossed the link. */
static size_t sweep(struct gputopo_region *region, size_t first, size_t count, unsigned int seed)
{
	const uint64_t before = stats_of(region).bytes_uploaded;
	char seen[256];
	const struct gputopo_shape shape = { 1, GPUTOPO_ORDER_C, 1, { sizeof(seen) } };
	const struct gputopo_box box = shape_whole(&shape);

	for (size_t i = first; i < first + count; i++) {
		struct gputopo_view *view;

		settle_prefetch();
		OK(gputopo_region_acquire(region, rig.queue, i * CHUNK, CHUNK, GPUTOPO_READ,
					  &view));
		OK(view_read(view, rig.queue, &shape, &box, box_within(&shape, &box, seen)));
		OK(gputopo_view_release(view));
		OK(gputopo_queue_finish(rig.queue));
		ck_assert(matches(seen, i * CHUNK, sizeof(seen), seed));
	}
	return (stats_of(region).bytes_uploaded - before) / CHUNK;
}

static bool is_chosen(struct gputopo_region *region, size_t index)
{
	MANAGER_LOCKED(region->manager);

	return region->mappings->replicas[index].is_chosen;
}

START_TEST(a_group_has_a_budget_that_other_regions_cannot_take)
{
	struct gputopo_region *member = new_member(4, 1), *other = new_region(6 * CHUNK, 2, 2);
	size_t budget;

	ck_assert_uint_eq(sweep(member, 0, 4, 1), 4);
	sweep(other, 0, 6, 2);
	ck_assert_uint_eq(sweep(member, 0, 4, 1), 0);
	OK(gputopo_group_get_budget(group, rig.device, &budget));
	ck_assert_uint_eq(budget, ROOM * CHUNK);
	OK(gputopo_group_set_budget(group, rig.device, CHUNK));
	ck_assert_uint_eq(stats_of(member).evictions, 3);
	FAILS(gputopo_region_set_group(other, group), -EBUSY, "has been used");
	FAILS(gputopo_group_set_budget(NULL, rig.device, CHUNK), -EINVAL, "NULL");
	gputopo_group_free(group);
	ck_assert_uint_ge(sweep(member, 0, 4, 1), 3);
	OK(gputopo_region_free(member));
}

START_TEST(a_group_has_a_host_budget_of_its_own)
{
	struct array *array = new_matrix(IN_FILE, 800, 100, 100, 0);
	size_t own, contexts;

	OK(gputopo_region_set_group(array->region, group));
	OK(gputopo_group_set_budget(group, NULL, 256 * KIB));
	for (size_t tile = 0; tile < 8; tile++) {
		array_change(array, NULL, tile_of(array, tile), 3);
		ck_assert_uint_le(group->host.resident_bytes, 256 * KIB);
	}
	ck_assert_uint_ge(stats_of(array->region).file_bytes_written, 5 * tile_bytes(array));
	OK(gputopo_group_get_budget(group, NULL, &own));
	OK(gputopo_get_host_budget(rig.context, &contexts));
	ck_assert(own == 256 * KIB && contexts > own);
	free_array(array);
}

START_TEST(the_resident_chunks_are_spread_over_the_loop)
{
	struct gputopo_region *region = new_member(CHUNKS, 1);
	size_t chosen = 0, run = 0;

	OK(gputopo_group_keep_resident(group, rig.device, CHUNK));
	for (size_t i = 0; i < CHUNKS; i++) {
		chosen += is_chosen(region, i);
		run = i && is_chosen(region, i) == is_chosen(region, i - 1) ? run + 1 : 1;
		ck_assert_uint_le(run, 2);
	}
	ck_assert_uint_eq(chosen, ROOM - 4);
	ck_assert_uint_eq(stats_of(region).bytes_uploaded, chosen * CHUNK);
	for (int pass = 0; pass < 3; pass++)
		sweep(region, 0, CHUNKS, 1);
	chosen = stats_of(region).misses;
	ck_assert_uint_le(sweep(region, 0, CHUNKS, 1), CHUNKS - (ROOM - 4));
	ck_assert_uint_eq(stats_of(region).misses, chosen);
}

START_TEST(a_chunk_is_not_evicted_between_the_views_of_its_parts)
{
	struct gputopo_region *region = new_member(CHUNKS, 1);
	struct gputopo_region_stats before = { 0 };

	OK(gputopo_group_keep_resident(group, rig.device, 0));
	for (size_t i = 0; i < 3 * CHUNKS * 3; i++) {
		struct gputopo_view *view;

		before = i == 2 * CHUNKS * 3 ? stats_of(region) : before;
		OK(gputopo_region_acquire(region, rig.queue,
					  i / 3 % CHUNKS * CHUNK + i % 3 * CHUNK / 4,
					  i % 3 < 2 ? CHUNK / 4 : CHUNK / 2, GPUTOPO_READ, &view));
		OK(gputopo_view_release(view));
		OK(gputopo_queue_finish(rig.queue));
		settle_prefetch();
	}
	ck_assert_uint_le(stats_of(region).bytes_uploaded - before.bytes_uploaded,
			  (CHUNKS - (ROOM - 4) + 1) * CHUNK);
}

START_TEST(the_window_is_refilled_when_the_device_catches_up)
{
	struct gputopo_region *region = new_member(CHUNKS, 1);
	size_t streamed = 0;
	uint64_t pending;

	OK(gputopo_group_keep_resident(group, rig.device, 0));
	for (int pass = 0; pass < 3; pass++)
		sweep(region, 0, CHUNKS, 1);
	settle_prefetch();
	stall(rig.queue);
	for (size_t i = 0; streamed < 2; i++) {
		struct gputopo_view *view;

		OK(gputopo_region_acquire(region, rig.queue, i * CHUNK, CHUNK, GPUTOPO_READ,
					  &view));
		OK(gputopo_view_release(view));
		streamed += !is_chosen(region, i);
	}
	OK(gputopo_queue_finish(rig.queue));
	/* The test's time limit ends this if nothing looks ahead again. */
	while ((pending = stats_of(region).prefetches_pending) < 4)
		usleep(1000);
	ck_assert_uint_eq(pending, 4);
}

START_TEST(the_choice_follows_the_use_and_the_budget)
{
	struct gputopo_region *region = new_member(CHUNKS, 1);
	struct gputopo_view *view;

	OK(gputopo_group_keep_resident(group, rig.device, 0));
	for (int pass = 0; pass < 11; pass++)
		sweep(region, 10, 10, 1);
	ck_assert_uint_eq(sweep(region, 10, 10, 1), 0);
	/* Views may take all of the budget, and so the room of chosen chunks. */
	if (has_virtual_memory()) {
		OK(gputopo_region_acquire(region, rig.queue, 0, ROOM * CHUNK, GPUTOPO_READ, &view));
		OK(gputopo_view_release(view));
		ck_assert(!is_chosen(region, ROOM));
	}
	OK(gputopo_group_set_budget(group, rig.device, CHUNKS * CHUNK));
	sweep(region, 0, CHUNKS, 1);
	ck_assert_uint_eq(sweep(region, 0, CHUNKS, 1), 0);
}

static void *keep_resident(void *unused)
{
	OK(gputopo_group_keep_resident(group, rig.device, 0));
	return NULL;
}

START_TEST(a_region_may_be_freed_while_its_group_is_made_resident)
{
	for (unsigned int round = 0; round < 24; round++) {
		struct gputopo_region *region = new_member(8, 1);
		pthread_t thread;

		ck_assert_int_eq(pthread_create(&thread, NULL, keep_resident, NULL), 0);
		usleep(round * 50);
		OK(gputopo_region_free(region));
		pthread_join(thread, NULL);
	}
	ck_assert_uint_eq(group->caches->resident_bytes, 0);
}

START_TEST(a_fixed_address_outlasts_eviction_or_is_refused)
{
	struct gputopo_region *region = new_region(4 * CHUNK, 2, 1);
	struct array *tiled = new_matrix(IN_LIBRARY, 200, 100, 100, 0);
	void *address;

	FAILS(gputopo_region_get_address(tiled->region, rig.device, &address), -ENOTSUP, "shape");
	free_array(tiled);
	if (!has_virtual_memory()) {
		FAILS(gputopo_region_get_address(region, rig.device, &address), -ENOTSUP,
		      "no virtual memory calls");
		return;
	}
	OK(gputopo_region_get_address(region, rig.device, &address));
	for (size_t i = 0; i < 6; i++) {
		const size_t offset = i % 3 * CHUNK + 100;
		struct gputopo_view *view;

		OK(gputopo_region_acquire(region, rig.queue, offset, CHUNK, GPUTOPO_READ, &view));
		ck_assert_ptr_eq(gputopo_view_get_pointer(view), (char *)address + offset);
		OK(gputopo_view_release(view));
	}
}

Suite *group_suite(void)
{
	return SUITE("group", set_up, a_group_has_a_budget_that_other_regions_cannot_take,
		     a_group_has_a_host_budget_of_its_own,
		     the_resident_chunks_are_spread_over_the_loop,
		     a_chunk_is_not_evicted_between_the_views_of_its_parts,
		     the_window_is_refilled_when_the_device_catches_up,
		     the_choice_follows_the_use_and_the_budget,
		     a_region_may_be_freed_while_its_group_is_made_resident,
		     a_fixed_address_outlasts_eviction_or_is_refused);
}
