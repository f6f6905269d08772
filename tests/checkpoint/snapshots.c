/* SPDX-License-Identifier: MIT */
/* When the sources may change, and what memory that takes. */
#include <fcntl.h>
#include <stdio.h>

#include "lib/checkpoint/checkpoint.h"
#include "tests/checkpoint/suites.h"
#include "tests/support/file-faults.h"

#define SMALL (3 * MIB)
#define LARGE (2 * WINDOW_SIZE + 12345)

static struct gputopo_array line_on_device(size_t size, unsigned int seed)
{
	struct gputopo_buffer *buffer = new_buffer(size);
	AUTO_FREE char *bytes = malloc(size);

	fill(bytes, 0, size, seed);
	OK(gputopo_upload(rig.queue, buffer, 0, bytes, size, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	return line_at("line", size, 0, size, gputopo_place_in(buffer, 0));
}

static void queue_overwrite(const struct gputopo_array *array, unsigned int seed)
{
	char *bytes = new_pinned(SMALL);

	fill(bytes, 0, SMALL, seed);
	OK(gputopo_copy(rig.queue, array->memory, gputopo_place_at(bytes), SMALL, 0, NULL));
}

START_TEST(with_spare_device_memory_the_call_waits_for_neither_the_queue_nor_the_disk)
{
	const struct gputopo_array array = line_on_device(SMALL, 1);
	struct gputopo_checkpoint *checkpoint = begin_with(0, 0, 1, array, 0);
	char *second = new_pinned(SMALL), *third = new_pinned(SMALL);
	struct gputopo_event *event;
	atomic_bool go = false;

	fill(second, 0, SMALL, 2);
	fill(third, 0, SMALL, 3);
	file_faults_hold(CALL_GROW);
	hold_until(rig.queue, &go);
	OK(gputopo_copy(rig.queue, array.memory, gputopo_place_at(second), SMALL, 0, NULL));
	OK(gputopo_checkpoint_start(checkpoint, rig.queue, 0, &event));
	OK(gputopo_copy(rig.queue, array.memory, gputopo_place_at(third), SMALL, 0, NULL));
	ck_assert_int_eq(gputopo_event_poll(event), 0);
	go = true;
	OK(gputopo_event_wait(event));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert_ptr_eq(checkpoint->entry.holds_memory_of, rig.device);
	file_faults_hold(0);
	OK(gputopo_checkpoint_wait(checkpoint));
	ck_assert(!checkpoint->entry.holds_memory_of && line_matches(0, SMALL, 2));
}

START_TEST(a_region_that_is_newest_on_the_device_is_set_aside_there)
{
	struct gputopo_region *region = new_region(2 * CHUNK, 4, 1);
	struct gputopo_checkpoint *checkpoint;
	char *bytes = new_pinned(2 * CHUNK);

	fill(bytes, 0, 2 * CHUNK, 2);
	OK(device_write(region, rig.queue, 0, 2 * CHUNK, bytes));
	OK(gputopo_queue_finish(rig.queue));
	file_faults_hold(CALL_GROW);
	OK(gputopo_region_checkpoint(region, "saved", 0, &checkpoint));
	fill(bytes, 0, 2 * CHUNK, 3);
	OK(device_write(region, rig.queue, 0, 2 * CHUNK, bytes));
	ck_assert_uint_eq(stats_of(region).bytes_downloaded, 0);
	file_faults_hold(0);
	OK(gputopo_checkpoint_free(checkpoint));
	OK(gputopo_region_restore(region, "saved"));
	ck_assert(host_matches(region, 0, 2 * CHUNK, 2));
}

static void allocate_or_free_the_disk(unsigned int thread, void *size)
{
	if (thread == 0) {
		new_buffer(*(size_t *)size);
		return;
	}
	usleep(50000);
	file_faults_hold(0);
}

/* Only the fake driver's memory is small enough to fill. */
START_TEST(the_snapshot_makes_way_for_a_buffer)
{
	struct gputopo_checkpoint *checkpoint = begin_with(0, 0, 1, line_on_device(16 * MIB, 1), 0);
	size_t size, spare;

	OK(gputopo_device_get_free_memory(rig.device, &size));
	OK(gputopo_checkpoint_get_spare_memory(rig.device, 2 * MIB, &spare));
	ck_assert_uint_eq(spare, size / 2 - MIB);
	OK(gputopo_checkpoint_get_spare_memory(rig.device, SIZE_MAX, &spare));
	ck_assert_uint_eq(spare, 0);
	size -= 4 * MIB;
	file_faults_hold(CALL_GROW);
	OK(gputopo_checkpoint_start(checkpoint, rig.queue, 0, NULL));
	ck_assert_ptr_nonnull(checkpoint->entry.holds_memory_of);
	in_threads(2, allocate_or_free_the_disk, &size);
	OK(gputopo_checkpoint_free(checkpoint));
	ck_assert(line_matches(0, 16 * MIB, 1));
}

START_TEST(without_device_memory_the_sources_wait_for_the_link_and_not_for_the_disk)
{
	for (unsigned int flags = 0, step = 0; step < 2; flags = GPUTOPO_ASYNC, step++) {
		const struct gputopo_array array = line_on_device(SMALL, step + 1);
		struct gputopo_checkpoint *checkpoint = begin_with(step, 0, 1, array, flags);
		struct gputopo_event *event;
		atomic_bool go = !flags;

		OK(gputopo_checkpoint_set_budget(checkpoint, rig.device, 0));
		file_faults_hold(CALL_GROW);
		hold_until(rig.queue, &go);
		OK(gputopo_checkpoint_start(checkpoint, rig.queue, 0, &event));
		if (flags) {
			ck_assert_int_eq(gputopo_event_poll(event), 0);
			go = true;
			OK(gputopo_queue_wait_event(rig.queue, event));
		}
		queue_overwrite(&array, 9);
		OK(gputopo_queue_finish(rig.queue));
		ck_assert(!checkpoint->entry.holds_memory_of &&
			  gputopo_checkpoint_poll(checkpoint) == 0);
		file_faults_hold(0);
		OK(gputopo_checkpoint_free(checkpoint));
		ck_assert(line_matches(step, SMALL, step + 1));
	}
}

/* It is large enough for a device to check its checksums. */
START_TEST(past_the_host_budget_the_copy_waits_for_the_disk)
{
	const struct gputopo_array array = line_on_device(LARGE, 1);
	struct gputopo_checkpoint *checkpoint = begin_with(0, 0, 1, array, GPUTOPO_ASYNC);
	AUTO_FREE char *bytes = malloc(LARGE);
	struct gputopo_event *event;
	char path[100];
	int fd;

	OK(gputopo_checkpoint_set_budget(checkpoint, rig.device, 0));
	OK(gputopo_checkpoint_set_budget(checkpoint, NULL, WINDOW_SIZE));
	snprintf(path, sizeof(path), FOLDER "/%s", gputopo_checkpoint_get_file(checkpoint));
	file_faults_hold(CALL_WRITE);
	OK(gputopo_checkpoint_start(checkpoint, rig.queue, 0, &event));
	file_faults_wait_until_held();
	ck_assert_int_eq(gputopo_event_wait_for(event, 0.05), 0);
	file_faults_hold(0);
	OK(gputopo_event_wait(event));
	queue_overwrite(&array, 2);
	OK(gputopo_checkpoint_wait(checkpoint));
	ck_assert_uint_eq(checkpoint->copier.windows, 1);
	ck_assert_uint_eq(windows_kept_size(checkpoint->manager),
			  is_backend("host") ? 0 : WINDOW_SIZE);
	OK(gputopo_checkpoint_trim(rig.context));
	ck_assert_uint_eq(windows_kept_size(checkpoint->manager), 0);

	OK(restore_array(0, array));
	OK(gputopo_download(rig.queue, bytes, array.memory.buffer, 0, LARGE, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(bytes, 0, LARGE, 1));
	fd = open(path, O_WRONLY);
	bytes[LARGE - 1] ^= 1;
	ck_assert_int_eq(pwrite(fd, bytes + LARGE - 1, 1, LARGE - 1), 1);
	close(fd);
	FAILS(restore_array(0, array), -EBADMSG, "in array \"line\"");
}

START_TEST(host_memory_may_change_once_the_call_returns)
{
	AUTO_FREE char *bytes = malloc(SMALL);

	for (size_t step = 0, size = 100; step < 2; step++, size = SMALL) {
		struct gputopo_checkpoint *checkpoint =
			begin_with((int64_t)step, 0, 1,
				   line_at("line", size, 0, size, gputopo_place_at(bytes)), 0);

		fill(bytes, 0, size, 1);
		file_faults_hold(CALL_GROW);
		OK(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL));
		fill(bytes, 0, size, 2);
		file_faults_hold(0);
		OK(gputopo_flush(rig.context));
		ck_assert(gputopo_checkpoint_poll(checkpoint) == 1 &&
			  line_matches((int64_t)step, size, 1));
	}
}

Suite *snapshot_suite(void)
{
	const TTest *tests[8] = {
		without_device_memory_the_sources_wait_for_the_link_and_not_for_the_disk,
		past_the_host_budget_the_copy_waits_for_the_disk,
		host_memory_may_change_once_the_call_returns
	};

	if (is_backend("cuda")) {
		tests[3] =
			with_spare_device_memory_the_call_waits_for_neither_the_queue_nor_the_disk;
		tests[4] = a_region_that_is_newest_on_the_device_is_set_aside_there;
		tests[5] = getenv("FAKE_CUDA_MIB") ? the_snapshot_makes_way_for_a_buffer : NULL;
	}
	return suite_of("snapshot", set_up, tests);
}
