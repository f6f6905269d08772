/* SPDX-License-Identifier: MIT */
/* How views end: retired, flushed while they are held, and released whatever the budget. */
#include "lib/mover/chunk/model.h"
#include "lib/mover/file/file.h"
#include "tests/conformance/suites.h"
#include "tests/support/file-faults.h"
#include "tests/support/matrices.h"

#define PIECES ((size_t)6)

/* Its chunks are pieces of CHUNK bytes, with tiles or without. */
static struct array *new_line(enum storage storage, bool has_tiles)
{
	struct array *array = new_array(
		storage, (struct gputopo_shape){
				 has_tiles, GPUTOPO_ORDER_C, 1, { PIECES * CHUNK }, { CHUNK } });

	OK(gputopo_set_host_budget(rig.context, 3 * CHUNK));
	OK(gputopo_device_set_budget(rig.device, 3 * CHUNK));
	return array;
}

static struct gputopo_box span(size_t offset, size_t length)
{
	return (struct gputopo_box){ { offset }, { length } };
}

static struct gputopo_box piece(size_t index)
{
	return span(index * CHUNK, CHUNK);
}

static struct gputopo_view *hold_range(const struct array *array, struct gputopo_queue *queue,
				       struct gputopo_box box, unsigned int flags)
{
	struct gputopo_view *view;

	OK(gputopo_region_acquire(array->region, queue, box.start[0], box.count[0], flags, &view));
	return view;
}

/* Writes noise to a held view of the box, and to the plain array. */
static void scribble(struct array *array, const struct gputopo_view *view,
		     struct gputopo_queue *queue, struct gputopo_box box, unsigned int seed)
{
	const struct box_memory plain = box_within(&array->shape, &box, array->plain);

	fill_noise(array->plain + box.start[0], box.count[0], seed);
	OK(view_write(view, queue, &array->shape, &box, plain));
	if (queue)
		OK(gputopo_queue_finish(queue));
}

static bool shows(const struct array *array, const struct gputopo_view *view,
		  struct gputopo_queue *queue, struct gputopo_box box)
{
	AUTO_FREE char *seen = malloc(array->size);

	OK(view_read(view, queue, &array->shape, &box, box_within(&array->shape, &box, seen)));
	if (queue)
		OK(gputopo_queue_finish(queue));
	return array_agrees(array, &box, seen, array->plain);
}

static bool has_stored(const struct array *array, struct gputopo_box box)
{
	AUTO_FREE char *stored = array_stored(array);

	return array_agrees(array, &box, stored, array->plain);
}

static void retire_and_evict(struct array *array, struct gputopo_queue *queue,
			     struct gputopo_box box)
{
	struct gputopo_view *view = hold_range(array, queue, box, READ_WRITE), *others[3];

	scribble(array, view, queue, box, 2);
	OK(gputopo_view_retire(view));
	OK(gputopo_view_retire(view));
	OK(gputopo_region_flush(array->region));
	ck_assert(array->storage == IN_LIBRARY || has_stored(array, box));
	OK(try_box(array, queue ? NULL : rig.queue, box, READ_WRITE));
	/* A later write-back would land in the view's memory while this test reads it. */
	OK(gputopo_region_flush(array->region));
	/* These need all of the budget, so its chunks are evicted. */
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		others[i] = hold_range(array, queue, piece(3 + i), READ_WRITE);
		scribble(array, others[i], queue, piece(3 + i), 3);
	}
	ck_assert(shows(array, view, queue, box));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		OK(gputopo_view_release(others[i]));
	ck_assert(array_matches(array, queue, piece(1)));
	if (array->storage != IN_WRAPPED)
		OK(gputopo_region_free(steal(&array->region)));
	ck_assert(shows(array, view, queue, box));
	OK(gputopo_view_release(view));
	OK(gputopo_region_free(steal(&array->region)));
	array_end(array);
}

START_TEST(a_retired_view_blocks_nothing_and_keeps_its_bytes)
{
	const struct gputopo_box boxes[] = { piece(1), span(CHUNK - 1000, 3000) };

	for (enum storage storage = 0; storage < STORAGES; storage++)
		for (unsigned int kind = 0; kind < 8; kind++)
			retire_and_evict(new_line(storage, kind & 1), kind & 2 ? rig.queue : NULL,
					 boxes[kind / 4]);
	ck_assert_uint_eq(scheduler_of(rig.device)->manager->own_group.caches->resident_bytes, 0);
	ck_assert_uint_eq(pool_stats_of(GPUTOPO_KIND_DEVICE).bytes_allocated, 0);
}

START_TEST(a_retired_view_outlives_its_queue_and_goes_with_its_context)
{
	struct array *array = new_line(IN_FILE, true);
	struct gputopo_view *views[4];

	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		views[i] = hold_range(array, rig.other_queue, span(i % 2 * 100, CHUNK), READ_WRITE);
		OK(gputopo_view_retire(views[i]));
	}
	OK(gputopo_queue_free(rig.other_queue));
	ck_assert(shows(array, views[0], rig.queue, piece(0)));
	OK(gputopo_view_release(views[0]));
	OK(gputopo_view_release(views[1]));
	OK(gputopo_view_retire(hold_range(array, NULL, piece(2), GPUTOPO_READ)));
	free_array(array);
}

START_TEST(work_on_a_retired_view_ends_before_its_memory_is_reused)
{
	const struct gputopo_box box = piece(0);
	char *seen = new_pinned(CHUNK);

	for (unsigned int kind = 0; kind < 4; kind++) {
		struct array *array = new_line(IN_LIBRARY, kind & 1);
		struct gputopo_view *view = hold_range(array, rig.queue, box, GPUTOPO_READ);

		OK(gputopo_view_retire(view));
		OK(gputopo_device_set_budget(rig.device, CHUNK));
		if (kind & 2)
			array_change(array, rig.other_queue, piece(1), 2);
		stall(rig.queue);
		OK(view_read(view, rig.queue, &array->shape, &box,
			     box_within(&array->shape, &box, seen)));
		OK(gputopo_view_release(view));
		array_change(array, rig.other_queue, piece(2), 3);
		OK(gputopo_queue_finish(rig.queue));
		ck_assert(array_agrees(array, &box, seen, array->plain));
		free_array(array);
	}
}

START_TEST(a_flush_of_the_context_goes_around_held_views_and_they_lose_nothing)
{
	const struct gputopo_box held = span(0, 5000), beside = span(5000, PIECES * CHUNK - 5000);

	for (unsigned int kind = 0; kind < 4; kind++) {
		struct array *array = new_line(kind & 1 ? IN_FILE : IN_WRAPPED, false);
		struct gputopo_queue *queue = kind & 2 ? rig.queue : NULL;
		struct gputopo_view *view;

		for (size_t i = PIECES; i-- > 0;)
			array_change(array, rig.queue, piece(i), 2);
		view = hold_range(array, queue, held, READ_WRITE);
		OK(gputopo_flush(rig.context));
		ck_assert(has_stored(array, beside));
		scribble(array, view, queue, held, 3);
		OK(gputopo_view_release(view));
		free_array(array);
	}
}

START_TEST(a_flush_never_writes_what_a_view_has_discarded)
{
	struct array *array = new_line(IN_FILE, false);
	struct gputopo_view *views[2];

	for (size_t i = 0; i < PIECES; i++)
		ck_assert(array_matches(array, rig.queue, piece(i)));
	views[0] = hold_range(array, rig.queue, piece(0), GPUTOPO_WRITE | GPUTOPO_DISCARD);
	OK(gputopo_flush(rig.context));
	ck_assert(has_stored(array, piece(0)));
	array_change(array, NULL, piece(1), 2);
	views[1] = hold_range(array, rig.queue, piece(1), GPUTOPO_WRITE | GPUTOPO_DISCARD);
	FAILS(gputopo_flush(rig.context), -EBUSY, "is incomplete");
	expect_warnings(1, "discarded");
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		scribble(array, views[i], rig.queue, piece(i), 3);
		OK(gputopo_view_release(views[i]));
	}
	free_array(array);
}

START_TEST(a_flush_of_the_context_goes_on_past_a_failure_and_a_full_budget)
{
	struct array *failing = new_line(IN_FILE, false), *other = new_line(IN_FILE, false);
	struct gputopo_view *views[2];

	array_change(failing, NULL, piece(0), 2);
	array_change(other, rig.queue, piece(1), 3);
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		views[i] = hold_range(failing, NULL, piece(3 + i), GPUTOPO_READ);
	file_faults_fail_first_byte(EIO);
	FAILS(gputopo_flush(rig.context), -EIO, "is incomplete");
	ck_assert(strstr(gputopo_error_message(), failing->region->file->name));
	expect_warnings(1, "Input/output error");
	ck_assert(has_stored(other, piece(1)));
	file_faults_fail_first_byte(0);
	OK(gputopo_flush(rig.context));
	ck_assert(has_stored(failing, piece(0)));
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		OK(gputopo_view_release(views[i]));
	free_array(failing);
	free_array(other);
}

START_TEST(a_checkpoint_finishes_though_views_hold_all_the_host_budget)
{
	struct array *array = new_line(IN_FILE, false);
	struct gputopo_checkpoint *checkpoint;
	struct gputopo_view *views[3];
	char path[PATH_MAX];
	AUTO_CLOSE int fd = make_file(path, NULL);
	AUTO_FREE char *saved = NULL;

	array_change(array, rig.queue, piece(0), 2);
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		views[i] = hold_range(array, NULL, piece(3 + i), GPUTOPO_READ);
	OK(gputopo_region_checkpoint(array->region, path, 0, &checkpoint));
	OK(gputopo_checkpoint_free(checkpoint));
	saved = array_saved(array, path);
	ck_assert(remove_checkpoint(path) && saved &&
		  memcmp(saved, array->plain, array->size) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		OK(gputopo_view_release(views[i]));
	free_array(array);
}

static void write_through_both(struct array *array, struct gputopo_queue *queue,
			       struct gputopo_box first, struct gputopo_box second)
{
	const bool overlap = first.start[0] < second.start[0] + second.count[0] &&
			     second.start[0] < first.start[0] + first.count[0];
	struct gputopo_view *views[2] = { hold_range(array, queue, first, READ_WRITE) };
	int r = gputopo_region_acquire(array->region, queue, second.start[0], second.count[0],
				       READ_WRITE, &views[1]);

	ck_assert(r == 0 || (r == -EBUSY && overlap));
	/* The second writes nothing, so a copy of it would put the old bytes back. */
	scribble(array, views[0], queue, first, (unsigned int)second.start[0]);
	OK(gputopo_view_release(views[0]));
	OK(gputopo_view_release(views[1]));
	ck_assert(array_matches(array, NULL, span(0, 2 * CHUNK)));
}

START_TEST(overlapping_writers_are_refused_or_lose_nothing)
{
	const struct gputopo_box boxes[] = { span(CHUNK - 8, 16), piece(1), span(CHUNK - 4, 100),
					     span(CHUNK + 8, 8) };

	for (unsigned int kind = 0; kind < 8; kind++) {
		struct array *array = new_line(kind & 1 ? IN_FILE : IN_LIBRARY, kind & 2);

		OK(gputopo_set_host_budget(rig.context, 8 * CHUNK));
		OK(gputopo_device_set_budget(rig.device, 8 * CHUNK));
		for (size_t i = 0; i < 16; i++)
			write_through_both(array, kind & 4 ? rig.queue : NULL, boxes[i / 4],
					   boxes[i % 4]);
		free_array(array);
	}
}

START_TEST(copies_may_share_halos_and_rows_but_not_what_they_write)
{
	struct array *array = new_matrix(IN_FILE, 40, 40, 10, 10);
	struct gputopo_queue *const sides[] = { NULL, rig.queue };

	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		struct gputopo_view *view =
			hold_box(array, sides[i], with_halo(box_at(5, 5, 10, 10), 2), READ_WRITE);

		OK(try_box(array, sides[i], with_halo(box_at(15, 5, 10, 10), 2), READ_WRITE));
		OK(try_box(array, sides[i], box_at(5, 5, 10, 10), GPUTOPO_READ));
		FAILS(try_box(array, sides[i], box_at(14, 14, 2, 2), READ_WRITE), -EBUSY, "a copy");
		OK(gputopo_view_release(view));
		view = hold_range(array, sides[i], span(0, 400), READ_WRITE);
		OK(gputopo_view_release(hold_range(array, sides[i], span(400, 400), READ_WRITE)));
		OK(gputopo_view_release(view));
	}
	free_array(array);
}

START_TEST(a_view_that_was_admitted_is_released_though_views_hold_all_the_host_budget)
{
	for (unsigned int kind = 0; kind < 2; kind++) {
		struct array *array = new_line(IN_FILE, true);
		struct gputopo_queue *queue = kind ? rig.queue : NULL;
		const struct gputopo_box box = span(CHUNK / 2, 3 * CHUNK - 100);
		struct gputopo_view *view =
			hold_range(array, queue, box, GPUTOPO_WRITE | GPUTOPO_DISCARD);

		if (queue)
			OK(gputopo_set_host_budget(rig.context, CHUNK / 2));
		scribble(array, view, queue, box, 2);
		OK(gputopo_view_release(view));
		ck_assert_uint_le(array->region->group->host.resident_bytes, CHUNK);
		free_array(array);
	}
}

START_TEST(a_release_that_failed_succeeds_once_the_cause_is_gone)
{
	for (unsigned int kind = 0; kind < 4; kind++) {
		struct array *array = new_line(IN_FILE, true);
		struct gputopo_queue *queue = kind & 1 ? rig.queue : NULL;
		const struct gputopo_box box = span(CHUNK - 100, CHUNK + 200);
		struct gputopo_view *view = hold_range(array, queue, box, READ_WRITE);
		int (*const end)(struct gputopo_view *) =
			kind & 2 ? gputopo_view_retire : gputopo_view_release;

		scribble(array, view, queue, box, 2);
		file_faults_fail(CALL_WRITE, ENOSPC);
		FAILS(end(view), -ENOSPC, "No space left");
		FAILS(gputopo_region_flush(array->region), -EBUSY, "release");
		file_faults_fail(CALL_WRITE, 0);
		OK(end(view));
		free_array(array);
	}
}

START_TEST(pinned_max_bounds_the_regions_of_all_contexts)
{
	struct gputopo *contexts[2];
	size_t pinned = 0;

	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
		struct gputopo_region *region;

		rig_start("pinned-max=12M");
		region = new_region(4 * CHUNK, 4, 1);
		for (size_t chunk = 0; chunk < 4; chunk++) {
			OK(try_box(&(struct array){ .region = region }, rig.queue, piece(chunk),
				   GPUTOPO_READ));
			pinned += info_of(pages_of(region) + chunk * CHUNK).kind ==
				  GPUTOPO_KIND_PINNED;
		}
		ck_assert(host_matches(region, 0, 4 * CHUNK, 1));
		contexts[i] = steal(&rig.context);
	}
	ck_assert_uint_eq(pinned, 6);
	expect_warnings(1, "pinned-max");
	for (size_t i = 0; i < ARRAY_SIZE(contexts); i++)
		gputopo_free(contexts[i]);
	rig_start("pinned-max=12M");
	ck_assert_uint_eq(limit_of(GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR).available, 12 * MIB);
}

Suite *view_suite(void)
{
	return SUITE("view", rig_set_up, a_retired_view_blocks_nothing_and_keeps_its_bytes,
		     a_retired_view_outlives_its_queue_and_goes_with_its_context,
		     work_on_a_retired_view_ends_before_its_memory_is_reused,
		     a_flush_of_the_context_goes_around_held_views_and_they_lose_nothing,
		     a_flush_never_writes_what_a_view_has_discarded,
		     a_flush_of_the_context_goes_on_past_a_failure_and_a_full_budget,
		     a_checkpoint_finishes_though_views_hold_all_the_host_budget,
		     overlapping_writers_are_refused_or_lose_nothing,
		     copies_may_share_halos_and_rows_but_not_what_they_write,
		     a_view_that_was_admitted_is_released_though_views_hold_all_the_host_budget,
		     a_release_that_failed_succeeds_once_the_cause_is_gone,
		     pinned_max_bounds_the_regions_of_all_contexts);
}
