/* SPDX-License-Identifier: MIT */
/* Copies with GPUTOPO_ASYNC, and what the executor tells of its work. */
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/trace.h"
#include "tests/conformance/suites.h"
#include "tests/support/file-faults.h"

#define SIZE (5 * MIB)

static struct gputopo_buffer *buffer;
static char from[SIZE], to[SIZE];
static atomic_bool go;

static void set_up(void)
{
	rig_set_up();
	buffer = new_buffer(SIZE);
	fill(from, 0, SIZE, 1);
}

static struct gputopo_event *start_upload(void)
{
	struct gputopo_event *event;

	OK(gputopo_upload(rig.queue, buffer, 0, from, SIZE, GPUTOPO_ASYNC, &event));
	return event;
}

START_TEST(it_returns_at_once_and_begins_after_the_queues_earlier_work)
{
	char *pinned = new_pinned(SIZE);
	struct gputopo_event *event;

	fill(pinned, 0, SIZE, 2);
	hold_until(rig.queue, &go);
	OK(gputopo_upload(rig.queue, buffer, 0, pinned, SIZE, 0, NULL));
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, &event));
	usleep(50000);
	ck_assert_int_eq(gputopo_event_poll(event), 0);
	go = true;
	while (gputopo_event_poll(event) == 0)
		usleep(100);
	ck_assert(matches(to, 0, SIZE, 2));
}

START_TEST(a_thread_that_waits_for_it_keeps_that_order_too)
{
	char *pinned = new_pinned(SIZE);
	struct gputopo_event *event;

	fill(pinned, 0, SIZE, 2);
	stall(rig.queue);
	OK(gputopo_upload(rig.queue, buffer, 0, pinned, SIZE, 0, NULL));
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, &event));
	OK(gputopo_event_wait(event));
	ck_assert(matches(to, 0, SIZE, 2));
}

START_TEST(later_calls_on_the_queue_follow_it)
{
	char *pinned = new_pinned(8);

	stall(rig.queue);
	start_upload();
	OK(gputopo_download(rig.queue, pinned, buffer, SIZE - 8, 8, 0, NULL));
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(pinned, SIZE - 8, 8, 1) && matches(to, 0, SIZE, 1));
}

START_TEST(another_queue_follows_its_event_or_a_later_one)
{
	struct gputopo_event *event;

	for (unsigned int seed = 1; seed <= 2; seed++) {
		fill(from, 0, SIZE, seed);
		stall(rig.queue);
		event = start_upload();
		if (seed == 2)
			OK(gputopo_queue_record(rig.queue, &event));
		OK(gputopo_queue_wait_event(rig.other_queue, event));
		OK(gputopo_download(rig.other_queue, to, buffer, SIZE - 8, 8, 0, NULL));
		ck_assert(matches(to, SIZE - 8, 8, seed));
	}
}

START_TEST(one_that_is_held_up_holds_up_no_other_queue)
{
	struct gputopo_buffer *other;
	struct gputopo_event *event;

	rig_start("threads=1");
	buffer = new_buffer(SIZE);
	OK(gputopo_buffer_new(rig.other_queue, SIZE, 0, &other));
	OK(gputopo_upload(rig.other_queue, other, 0, to, SIZE, 0, NULL));
	hold_until(rig.queue, &go);
	for (int i = 0; i < 100; i++)
		OK(gputopo_upload(rig.queue, buffer, 0, from, 8, GPUTOPO_ASYNC, NULL));
	OK(gputopo_upload(rig.other_queue, other, 0, from, SIZE, GPUTOPO_ASYNC, NULL));
	OK(gputopo_download(rig.other_queue, to, other, 0, SIZE, GPUTOPO_ASYNC, &event));
	OK(gputopo_event_wait(event));
	ck_assert(matches(to, 0, SIZE, 1));
	go = true;
}

START_TEST(a_buffer_that_is_freed_behind_it_is_not_reused_early)
{
	struct gputopo_event *event;

	OK(gputopo_upload(rig.queue, buffer, 0, from, SIZE, 0, NULL));
	hold_until(rig.queue, &go);
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, &event));
	OK(gputopo_buffer_free(buffer, rig.queue));
	new_buffer(SIZE);
	ck_assert_uint_eq(pool_stats_of(GPUTOPO_KIND_DEVICE).bytes_held / SIZE, 2);
	go = true;
	OK(gputopo_queue_free(rig.queue));
	OK(gputopo_event_wait(event));
	ck_assert(matches(to, 0, SIZE, 1));
}

START_TEST(a_view_that_is_released_behind_it_has_its_data)
{
	struct gputopo_region *region = new_region(CHUNK, 2, 2);
	struct gputopo_view *view;

	OK(gputopo_region_acquire(region, rig.queue, 0, CHUNK, GPUTOPO_WRITE, &view));
	OK(gputopo_buffer_wrap(rig.device, gputopo_view_get_pointer(view), CHUNK, &buffer));
	hold_until(rig.queue, &go);
	OK(gputopo_upload(rig.queue, buffer, 0, from, CHUNK, GPUTOPO_ASYNC, NULL));
	OK(gputopo_view_release(view));
	go = true;
	OK(device_read(region, rig.other_queue, CHUNK - 8, 8, to));
	ck_assert(matches(to, CHUNK - 8, 8, 1) && host_matches(region, 0, CHUNK, 1));
}

START_TEST(batches_and_blocks_take_it_too)
{
	const struct gputopo_block block = { 1000, 4000, 1, 1000, 0, 1200, 0 };
	struct gputopo_piece pieces[] = {
		{ gputopo_place_at(to), gputopo_place_in(buffer, 0), 1000 },
		{ gputopo_place_at(to + 1000), gputopo_place_in(buffer, 3999000), 1000 }
	};

	hold_until(rig.queue, &go);
	OK(gputopo_copy_block(rig.queue, gputopo_place_in(buffer, 0), gputopo_place_at(from),
			      &block, GPUTOPO_ASYNC, NULL));
	OK(gputopo_copy_pieces(rig.queue, pieces, 2, GPUTOPO_ASYNC, NULL));
	memset(pieces, 0, sizeof(pieces));
	go = true;
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(to, 0, 1000, 1) && matches(to + 1000, 3999 * 1200, 1000, 1));
	if (is_backend("opencl"))
		expect_warnings(1, "piece by piece");
}

START_TEST(freeing_the_context_finishes_it)
{
	stall(rig.queue);
	start_upload();
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, NULL));
	gputopo_free(steal(&rig.context));
	ck_assert(matches(to, 0, SIZE, 1));
}

static size_t progress_of(struct gputopo_event *event, size_t expected_total)
{
	size_t done, total;

	OK(gputopo_event_get_progress(event, &done, &total));
	ck_assert_uint_eq(total, expected_total);
	return done;
}

START_TEST(one_that_is_cancelled_before_it_begins_touches_nothing)
{
	struct gputopo_event *first, *second, *marker;

	OK(gputopo_upload(rig.queue, buffer, 0, from, SIZE, 0, NULL));
	fill(to, 0, SIZE, 2);
	hold_until(rig.queue, &go);
	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC, &first));
	OK(gputopo_download(rig.queue, to, buffer, 0, 8, GPUTOPO_ASYNC, &second));
	OK(gputopo_queue_record(rig.queue, &marker));
	FAILS(gputopo_event_cancel(marker), -ENOTSUP, "GPUTOPO_ASYNC");
	OK(gputopo_event_cancel(first));
	ck_assert_int_eq(gputopo_event_wait_for(first, 0.01), 0);
	FAILS(gputopo_event_wait_for(first, -1), -EINVAL, "seconds");
	go = true;
	FAILS(gputopo_event_wait_for(first, 100), -ECANCELED, "cancelled");
	FAILS(gputopo_event_wait(second), -ECANCELED, "cancelled");
	FAILS(gputopo_event_wait(marker), -ECANCELED, "cancelled");
	ck_assert(progress_of(first, SIZE) == 0 && matches(to, 0, SIZE, 2));

	OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, GPUTOPO_ASYNC | GPUTOPO_ALL_CPUS,
			    &first));
	ck_assert_int_eq(gputopo_event_wait_for(first, 100), 1);
	OK(gputopo_event_cancel(first));
	OK(gputopo_event_wait(first));
	ck_assert(progress_of(first, SIZE) == SIZE && matches(to, 0, SIZE, 1));
}

static struct gputopo_file *new_file(void)
{
	FILE *stream = tmpfile();
	struct gputopo_file *file;

	ck_assert(stream);
	OK(gputopo_file_wrap(rig.context, fileno(stream), &file));
	fclose(stream);
	return file;
}

START_TEST(one_that_is_cancelled_on_its_way_stops_early)
{
	struct gputopo_file_range range = { .size = SIZE };
	struct gputopo_event *event;
	struct gputopo_file *file;

	rig_start("threads=1,staging-chunk=64K");
	file = new_file();
	range.memory = gputopo_place_in(new_buffer(SIZE), 0);
	file_faults_hold(CALL_WRITE);
	OK(gputopo_file_write(file, rig.queue, &range, 1, GPUTOPO_ASYNC, &event));
	file_faults_wait_until_held();
	OK(gputopo_event_cancel(event));
	file_faults_hold(0);
	FAILS(gputopo_event_wait(event), -ECANCELED, "cancelled");
	ck_assert_uint_eq(progress_of(event, SIZE), 64 * KIB);
	ck_assert_int_eq(gputopo_file_get_size(file), 64 * KIB);
	OK(gputopo_queue_finish(rig.queue));
}

START_TEST(a_long_pinned_one_arrives_whole_in_its_slices)
{
	const size_t size = 33 * MIB + 5;
	struct gputopo_event *event;
	char *pinned;

	rig_start("staging-chunk=64K");
	pinned = new_pinned(size);
	buffer = new_buffer(size);
	fill(pinned, 0, size, 1);
	OK(gputopo_upload(rig.queue, buffer, 0, pinned, size, GPUTOPO_ASYNC, &event));
	OK(gputopo_event_wait(event));
	memset(pinned, 0, size);
	OK(gputopo_download(rig.queue, pinned, buffer, 0, size, GPUTOPO_ASYNC, &event));
	OK(gputopo_event_wait(event));
	ck_assert(progress_of(event, size) == size && matches(pinned, 0, size, 1));
}

static void check_explanation(const char *stages, const char *reason)
{
	struct gputopo_explanation why;

	OK(gputopo_queue_explain(rig.queue, &why, sizeof(why)));
	ck_assert_str_eq(why.stages, stages);
	ck_assert_msg(strstr(why.reason, reason), "the reason is: %s", why.reason);
}

START_TEST(a_queue_explains_its_latest_copy)
{
	struct gputopo_explanation why;

	FAILS(gputopo_queue_explain(rig.queue, &why, sizeof(why)), -ENODATA, "no copy");
	OK(gputopo_upload(rig.queue, buffer, 0, new_pinned(SIZE), SIZE, 0, NULL));
	check_explanation("DMA", "is pinned");
	OK(gputopo_upload(rig.queue, buffer, 0, from, 100 * KIB, GPUTOPO_ASYNC, NULL));
	OK(gputopo_queue_finish(rig.queue));
	if (is_backend("host"))
		check_explanation("CPU copy", "host memory");
	else
		check_explanation("CPU copy, DMA", "not all pinned");
	OK(gputopo_copy(rig.queue, gputopo_place_in(buffer, MIB), gputopo_place_in(buffer, 0), MIB,
			0, NULL));
	check_explanation("DMA", "one device");
}

static atomic_int ranges_open, cpu_copies_seen;

static int push_range(const char *name)
{
	cpu_copies_seen += strcmp(name, "gputopo: CPU copy") == 0;
	return ranges_open++;
}

static int pop_range(void)
{
	return --ranges_open;
}

/* It does as NVTX's tools do: export table 1 gives module 1, whose ninth function pushes a range.
 */
static int attach_profiler(const void *(*get_export_table)(uint32_t id))
{
	const struct {
		size_t size;
		int (*get_module)(int module, void (****table)(void), unsigned int *size);
	} *callbacks = get_export_table(1);
	void (***table)(void);
	unsigned int size;

	ck_assert(callbacks->size == sizeof(*callbacks) && callbacks->get_module(1, &table, &size));
	ck_assert_uint_gt(size, 11);
	*table[9] = (void (*)(void))push_range;
	*table[11] = (void (*)(void))pop_range;
	return 1;
}

START_TEST(a_profiler_sees_a_range_for_each_piece)
{
	struct gputopo_explanation why;

	trace_attach(attach_profiler);
	OK(gputopo_copy(rig.queue, gputopo_place_at(to), gputopo_place_at(from), SIZE, 0, NULL));
	OK(gputopo_queue_explain(rig.queue, &why, sizeof(why)));
	ck_assert_uint_eq((size_t)cpu_copies_seen, SIZE / why.piece_size);
	ck_assert_int_eq(ranges_open, 0);
}

/* The threads of the host and OpenCL back ends stand in for a driver's, so they do not count. */
static size_t count_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	size_t count = 0;

	for (const struct dirent *task; (task = readdir(tasks));) {
		char path[300], name[32] = "";
		FILE *file;

		snprintf(path, sizeof(path), "/proc/self/task/%s/comm", task->d_name);
		file = fopen(path, "r");
		if (!file)
			continue;
		count += fgets(name, sizeof(name), file) && strstr(name, "gputopo-") &&
			 !strstr(name, "-queue") && !strstr(name, "-call");
		fclose(file);
	}
	closedir(tasks);
	return count;
}

/*
 * A back end's new thread has the name of the worker that starts it, until it is given its own.
 * A worker lasts as long as its context, so one too many is still there after the wait.
 */
static void expect_threads_within(size_t most)
{
	size_t count = count_threads();

	for (int tries = 0; count > most && tries < 200; tries++) {
		usleep(10000);
		count = count_threads();
	}
	ck_assert_uint_ge(count, 1);
	ck_assert_uint_le(count, most);
}

static struct gputopo_queue *new_queue(void)
{
	struct gputopo_queue *queue;

	OK(gputopo_queue_new(rig.device, 0, &queue));
	return queue;
}

static struct gputopo_event *start_write(struct gputopo_file *file, size_t size)
{
	const struct gputopo_file_range range = { .memory = gputopo_place_at(from), .size = size };
	struct gputopo_event *event;

	OK(gputopo_file_write(file, new_queue(), &range, 1, GPUTOPO_ASYNC, &event));
	return event;
}

/* Unlike a wait, this leaves the work to the library's threads. */
static void expect_done(struct gputopo_event *event)
{
	ck_assert_int_eq(gputopo_event_wait_for(event, 100), 1);
}

/* Everything that needs a thread goes on at once: a checkpoint, copies, a file region and frees. */
static void run_mixed_load(size_t most)
{
	enum { CHUNKS = 6, COPIES = 4 };
	const size_t part = SIZE / COPIES;
	struct gputopo_event *events[2 * COPIES];
	struct gputopo_checkpoint *checkpoint;
	struct gputopo_region *in_file;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/checkpoint", TREE("other=text"));
	memset(to, 0, SIZE);
	OK(gputopo_set_host_budget(rig.context, 3 * CHUNK));
	OK(gputopo_region_open(new_file(), 0, CHUNKS * CHUNK, GPUTOPO_WRITE, &in_file));
	OK(gputopo_region_checkpoint(new_region(CHUNKS * CHUNK, 3, 2), path, 0, &checkpoint));
	for (size_t i = 0; i < COPIES; i++) {
		events[i] = start_write(new_file(), SIZE);
		OK(gputopo_copy(new_queue(), gputopo_place_at(to + i * part),
				gputopo_place_at(from + i * part), part, GPUTOPO_ASYNC,
				&events[COPIES + i]));
		OK(gputopo_buffer_free(new_buffer(SIZE), NULL));
	}
	for (size_t i = 0; i < CHUNKS; i++)
		host_write(in_file, i * CHUNK, CHUNK, 3);
	for (size_t i = 0; i < CHUNKS; i++) {
		check_chunk(in_file, rig.queue, i, 3);
		expect_threads_within(most);
	}
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		expect_done(events[i]);
	while (gputopo_checkpoint_poll(checkpoint) == 0)
		usleep(100);
	OK(gputopo_checkpoint_free(checkpoint));
	ck_assert(matches(to, 0, SIZE, 1));
	expect_threads_within(most);
}

START_TEST(the_setting_bounds_all_threads_under_a_mixed_load)
{
	rig_start("threads=1,pooling=off");
	run_mixed_load(2);
	rig_start("threads=3,pooling=off");
	run_mixed_load(3);
}

START_TEST(a_disk_that_hangs_stops_no_other_copy)
{
	const struct gputopo_file_range range = { .memory = gputopo_place_at(to), .size = MIB };
	AUTO_CLOSE int other_disk = memfd_create("other", 0);
	struct gputopo_event *hung[5], *event;
	struct gputopo_file *file;

	rig_start("threads=4");
	ck_assert_int_eq(write(other_disk, from, MIB), MIB);
	OK(gputopo_file_wrap(rig.context, other_disk, &file));
	file_faults_hold(CALL_WRITE);
	for (size_t i = 0; i < ARRAY_SIZE(hung); i++)
		hung[i] = start_write(new_file(), SIZE);
	file_faults_wait_until_held();
	usleep(20000);
	OK(gputopo_file_read(file, rig.queue, &range, 1, GPUTOPO_ASYNC, &event));
	expect_done(event);
	ck_assert(matches(to, 0, MIB, 1));
	buffer = new_buffer(SIZE);
	expect_done(start_upload());
	ck_assert_int_eq(gputopo_event_poll(hung[0]), 0);
	file_faults_hold(0);
	for (size_t i = 0; i < ARRAY_SIZE(hung); i++)
		expect_done(hung[i]);
}

START_TEST(many_queues_that_are_held_up_share_the_settings_threads)
{
	struct gputopo_event *held[6], *event;

	rig_start("threads=2");
	buffer = new_buffer(SIZE);
	OK(gputopo_upload(rig.queue, buffer, 0, from, SIZE, 0, NULL));
	memset(to, 0, SIZE);
	hold_until(rig.other_queue, &go);
	OK(gputopo_queue_record(rig.other_queue, &event));
	for (size_t i = 0; i < ARRAY_SIZE(held); i++) {
		struct gputopo_queue *queue = new_queue();

		OK(gputopo_queue_wait_event(queue, event));
		OK(gputopo_copy(queue, gputopo_place_at(to + i * 8), gputopo_place_at(from + i * 8),
				8, GPUTOPO_ASYNC, &held[i]));
	}
	OK(gputopo_copy(rig.queue, gputopo_place_at(to + MIB), gputopo_place_at(from + MIB), 8,
			GPUTOPO_ASYNC, &event));
	expect_done(event);
	ck_assert_int_eq(gputopo_event_poll(held[0]), 0);
	go = true;
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		expect_done(held[i]);
	ck_assert(matches(to, 0, 8 * ARRAY_SIZE(held), 1) && matches(to + MIB, MIB, 8, 1));
	expect_threads_within(2);
}

START_TEST(a_block_without_kernels_has_the_same_rows)
{
	static const struct gputopo_block blocks[] = { { 300, 5000, 1, 512, 0, 301, 0 },
						       { 260, 3, 2000, 300, 1200, 260, 1000 },
						       { 700, 900, 3, 701, 700000, 800, 720000 },
						       { 300000, 7, 1, 300001, 0, 400000, 0 } };
	static char expected[SIZE], back[SIZE];

	for (const struct gputopo_block *up = blocks; up < blocks + ARRAY_SIZE(blocks); up++) {
		const struct gputopo_block down = { up->width,
						    up->rows,
						    up->planes,
						    up->from_row_stride,
						    up->from_plane_stride,
						    up->to_row_stride,
						    up->to_plane_stride };

		memset(expected, 0, SIZE);
		memset(back, 0, SIZE);
		OK(gputopo_upload(rig.queue, buffer, 0, back, SIZE, 0, NULL));
		OK(gputopo_copy_block(rig.queue, gputopo_place_in(buffer, 0),
				      gputopo_place_at(from), up, GPUTOPO_NO_KERNELS, NULL));
		OK(gputopo_copy_block(rig.queue, gputopo_place_at(back),
				      gputopo_place_in(buffer, 0), &down, GPUTOPO_NO_KERNELS,
				      NULL));
		OK(gputopo_download(rig.queue, to, buffer, 0, SIZE, 0, NULL));
		for (size_t row = 0; row < up->rows * up->planes; row++) {
			const size_t y = row % up->rows, z = row / up->rows;
			const size_t at = y * up->from_row_stride + z * up->from_plane_stride;

			memcpy(expected + y * up->to_row_stride + z * up->to_plane_stride,
			       from + at, up->width);
			if (memcmp(back + at, from + at, up->width) != 0)
				ck_abort_msg("row %zu did not come back", row);
		}
		ck_assert(memcmp(to, expected, SIZE) == 0);
	}
}

Suite *async_suite(void)
{
	return SUITE("async", set_up, it_returns_at_once_and_begins_after_the_queues_earlier_work,
		     a_thread_that_waits_for_it_keeps_that_order_too,
		     later_calls_on_the_queue_follow_it,
		     another_queue_follows_its_event_or_a_later_one,
		     one_that_is_held_up_holds_up_no_other_queue,
		     a_buffer_that_is_freed_behind_it_is_not_reused_early,
		     a_view_that_is_released_behind_it_has_its_data, batches_and_blocks_take_it_too,
		     freeing_the_context_finishes_it,
		     one_that_is_cancelled_before_it_begins_touches_nothing,
		     one_that_is_cancelled_on_its_way_stops_early,
		     a_long_pinned_one_arrives_whole_in_its_slices,
		     a_queue_explains_its_latest_copy, a_profiler_sees_a_range_for_each_piece,
		     the_setting_bounds_all_threads_under_a_mixed_load,
		     a_disk_that_hangs_stops_no_other_copy,
		     many_queues_that_are_held_up_share_the_settings_threads,
		     a_block_without_kernels_has_the_same_rows);
}
