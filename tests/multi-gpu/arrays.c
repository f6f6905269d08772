/* SPDX-License-Identifier: MIT */
/* Arrays over several GPUs, and with a driver and a disk that fail. */
#include <stdio.h>

#include "tests/multi-gpu/suites.h"
#include "tests/support/array-mix.h"
#include "tests/support/file-faults.h"
#include "tests/support/matrices.h"

#define GPUS 4
#define SIDE ((size_t)512)

static struct gputopo_device *devices[GPUS];
static struct gputopo_queue *queues[GPUS];

/* The first has a link to the second, and needs a relay to the others. */
static void set_up(void)
{
	static const int indices[GPUS] = { 0, 1, 5, 6 };

	start_machine("dgx1.xml", "log-level=none");
	for (size_t i = 0; i < GPUS; i++) {
		devices[i] = gpu(indices[i]);
		OK(gputopo_queue_new(devices[i], 0, &queues[i]));
	}
	rig.device = *devices;
	rig.queue = *queues;
}

START_TEST(in_a_stencil_over_four_gpus_only_halos_move_and_none_through_the_hosts_copy)
{
	struct array *array = new_matrix(IN_LIBRARY, GPUS * SIDE, SIDE, SIDE, 0);
	struct gputopo_region_stats stats;

	for (unsigned int step = 0; step < 3; step++) {
		for (size_t i = 0; i < GPUS; i++)
			array_change(array, queues[i], tile_of(array, i),
				     step * GPUS + (unsigned int)i);
		for (size_t i = 0; i < GPUS; i++)
			ck_assert(array_matches(array, queues[i], with_halo(tile_of(array, i), 1)));
		stats = counted(array);
		ck_assert_uint_eq(stats.bytes_uploaded + stats.bytes_downloaded, 0);
		ck_assert_uint_eq(stats.bytes_from_peers, 2 * (GPUS - 1) * SIDE * sizeof(double));
	}
	ck_assert(all_matches(array));
}

START_TEST(gpus_write_parts_of_one_tile_at_once)
{
	struct array *array = new_matrix(IN_WRAPPED, SIDE, SIDE, 0, 0);
	const size_t width = SIDE / GPUS;
	struct gputopo_view *views[GPUS];
	struct gputopo_box boxes[GPUS];
	char *noise = new_pinned(array->size);

	fill_noise(noise, array->size, 1);
	ck_assert(array_matches(array, queues[1], tile_of(array, 0)));
	for (size_t i = 0; i < GPUS; i++) {
		boxes[i] = box_at(0, i * width, SIDE, width);
		views[i] = hold_box(array, queues[i], boxes[i], READ_WRITE);
	}
	FAILS(try_box(array, queues[0], with_halo(boxes[0], 1), GPUTOPO_READ), -EBUSY,
	      gputopo_device_get_id(devices[1]));
	for (size_t i = 0; i < GPUS; i++) {
		OK(view_write(views[i], queues[i], &array->shape, &boxes[i],
			      box_within(&array->shape, &boxes[i], noise)));
		OK(gputopo_view_release(views[i]));
	}
	memcpy(array->plain, noise, array->size);
	ck_assert(array_matches(array, queues[2], tile_of(array, 0)));
	free_array(array);
}

START_TEST(a_box_is_put_back_on_a_gpu_that_is_full)
{
	struct array *array = new_matrix(IN_WRAPPED, SIDE, SIDE, 0, 0);
	struct gputopo_buffer *buffer;
	struct gputopo_view *view;

	array_change(array, queues[1], tile_of(array, 0), 1);
	view = hold_box(array, queues[1], box_at(0, 0, 1, 1), GPUTOPO_READ);

	while (gputopo_buffer_new(queues[1], MIB, 0, &buffer) == 0)
		continue;
	array_change(array, queues[0], box_at(9, 9, 20, 20), 2);
	OK(gputopo_view_release(view));
	free_array(array);
}

/* The first GPU's queue is held up until the test's end, with guesses waiting behind it. */
START_TEST(a_gpu_that_is_held_up_keeps_no_other_from_fetching_ahead)
{
	struct array *stuck = new_matrix(IN_LIBRARY, 12 * SIDE, SIDE, SIDE, 0),
		     *moving = new_matrix(IN_FILE, 12 * SIDE, SIDE, SIDE, 0);
	atomic_bool go = false;

	for (size_t i = 0; i < 2; i++) {
		OK(gputopo_device_set_budget(devices[i], 4 * tile_bytes(stuck)));
		OK(gputopo_region_set_prefetch((i ? moving : stuck)->region,
					       GPUTOPO_PREFETCH_MODE_FIXED));
	}
	hold_until(queues[0], &go);
	for (size_t tile = 0; tile < 4; tile++)
		OK(try_box(stuck, queues[0], tile_of(stuck, tile), READ_WRITE));
	for (size_t tile = 0; tile < 12; tile++)
		ck_assert(array_matches(moving, queues[1], tile_of(moving, tile)));
	ck_assert_uint_ge(stats_of(moving->region).prefetches_issued, 8);
	go = true;
	OK(gputopo_queue_finish(queues[0]));
}

START_TEST(a_checkpoint_whose_poll_fails_keeps_its_memory_until_its_copies_end)
{
	struct array *array = new_matrix(IN_LIBRARY, SIDE, SIDE, SIDE, 0);
	struct gputopo_checkpoint *checkpoint;
	char folder[] = "/tmp/gputopo-XXXXXX", path[sizeof(folder) + sizeof("/saved")];
	atomic_bool go = false;
	int while_held;

	ck_assert_ptr_nonnull(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/saved", folder);
	OK(try_box(array, rig.queue, tile_of(array, 0), READ_WRITE));
	hold_until(rig.queue, &go);
	OK(try_box(array, rig.queue, tile_of(array, 0), READ_WRITE));
	OK(gputopo_region_checkpoint(array->region, path, 0, &checkpoint));
	fake_cuda_fail("cuEventQuery", 1);
	while (fake_cuda_failure_is_pending())
		usleep(1000);
	usleep(50000);
	while_held = gputopo_checkpoint_poll(checkpoint);
	go = true;
	ck_assert_int_eq(while_held, 0);
	ck_assert_int_lt(gputopo_checkpoint_free(checkpoint), 0);
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_int_eq(rmdir(folder), 0);
}

START_TEST(managed_memory_takes_no_shape_and_no_box)
{
	const struct gputopo_box box = { .count = { 8 } };
	struct gputopo_region *region;
	struct gputopo_view *view;
	char bytes[8];

	OK(gputopo_region_wrap(rig.context, fake_cuda_new_managed(CHUNK), CHUNK,
			       GPUTOPO_MANAGED | GPUTOPO_WRITE, &region));
	FAILS(gputopo_region_set_shape(
		      region, &(struct gputopo_shape){ 1, .element_size = 1, .extent = { CHUNK } }),
	      -ENOTSUP, "anaged");
	FAILS(gputopo_region_acquire_box(region, rig.queue, &box, GPUTOPO_READ, &view), -ENOTSUP,
	      "anaged");
	FAILS(gputopo_region_read_box(region, NULL, &box, gputopo_place_at(bytes), NULL, 0, NULL),
	      -ENOTSUP, "anaged");
	FAILS(gputopo_region_prefetch_box(region, rig.queue, &box, 0), -ENOTSUP, "anaged");
}

static void fail_driver_or_disk(unsigned int *state)
{
	sometimes_fail(state);
	if (rand_r(state) % 8 == 0)
		file_faults_fail_nth(1 + rand_r(state) % 20, rand_r(state) % 2 ? EIO : ENOSPC);
}

static void end_faults(void)
{
	fake_cuda_fail(NULL, 0);
	file_faults_fail_nth(0, 0);
}

START_TEST(a_random_mix_with_faults_matches_plain_arrays)
{
	fake_cuda_set_link(0, 1, FAKE_LINK_ZEROS);
	mix_arrays_in_rounds(&(struct array_mix){ rig.context, devices, GPUS, .threads = 3,
						  .steps = 30, .inject_fault = fail_driver_or_disk,
						  .end_faults = end_faults },
			     9 * FIRST_PACKED_SEED - (IS_SANITIZED ? 2 : 6), IS_SANITIZED ? 4 : 12);
	gputopo_free(steal(&rig.context));
	ck_assert_int_eq(fake_cuda_objects(), 0);
}

Suite *array_suite(void)
{
	return SUITE("array", set_up,
		     in_a_stencil_over_four_gpus_only_halos_move_and_none_through_the_hosts_copy,
		     gpus_write_parts_of_one_tile_at_once, a_box_is_put_back_on_a_gpu_that_is_full,
		     a_gpu_that_is_held_up_keeps_no_other_from_fetching_ahead,
		     a_checkpoint_whose_poll_fails_keeps_its_memory_until_its_copies_end,
		     managed_memory_takes_no_shape_and_no_box,
		     a_random_mix_with_faults_matches_plain_arrays);
}
