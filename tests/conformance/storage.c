/* SPDX-License-Identifier: MIT */
/* Regions in files, which are in $TMPDIR. FULL_FOLDER names a folder with under 8 MiB of room. */
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "lib/mover/chunk/model.h"
#include "lib/mover/file/file-io.h"
#include "tests/conformance/suites.h"
#include "tests/support/file-faults.h"
#include "tests/support/matrices.h"

#define BANDS ((size_t)14)
#define TERABYTE ((size_t)1 << 40)

static int fd;

/* Each tile is a band of whole rows, of about 1 MB. */
static struct array *new_bands(size_t host_tiles, size_t device_tiles)
{
	struct array *array = new_matrix(IN_FILE, BANDS * 125, 1001, 125, 0);

	OK(gputopo_set_host_budget(rig.context, host_tiles * tile_bytes(array) * 21 / 20));
	OK(gputopo_device_set_budget(rig.device, device_tiles * tile_bytes(array) * 21 / 20));
	return array;
}

static struct gputopo_file *new_file(const char *folder, size_t size, unsigned int flags)
{
	AUTO_FREE char *data = malloc(size + 1);
	struct gputopo_file *file;
	char path[PATH_MAX];

	fd = make_file(path, folder);
	fill(data, 0, size, 1);
	ck_assert(write(fd, data, size) == (ssize_t)size);
	OK(gputopo_file_open(rig.context, path, flags, &file));
	ck_assert_int_eq(unlink(path), 0);
	return file;
}

static bool is_stored(const struct array *array)
{
	AUTO_FREE char *stored = array_stored(array);

	return memcmp(stored, array->plain, array->size) == 0;
}

static size_t resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	ck_assert(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(strchr(line, ' '), NULL, 10) * page_size();
}

START_TEST(a_terabyte_is_used_within_a_small_host_budget)
{
	const size_t places = 16, step = TERABYTE / places;
	struct gputopo_file *file = new_file(NULL, 0, READ_WRITE);
	char *pinned = new_pinned(8), stored[8];
	struct gputopo_region *region;
	size_t before = 0;

	/* PoCL's buffers come from malloc(), which would keep the freed ones resident. */
	mallopt(M_MMAP_THRESHOLD, MIB);
	ck_assert_int_eq(ftruncate(fd, (off_t)TERABYTE), 0);
	OK(gputopo_set_host_budget(rig.context, 12 * CHUNK));
	OK(gputopo_device_set_budget(rig.device, 8 * CHUNK));
	OK(gputopo_region_open(file, 0, TERABYTE, GPUTOPO_WRITE, &region));
	OK(gputopo_region_set_chunk_size(region, 64 * KIB));
	ck_assert_uint_ge(gputopo_region_get_chunk_size(region), MIB);
	OK(gputopo_region_set_shape(
		region,
		&(struct gputopo_shape){ 1, GPUTOPO_ORDER_C, 1, { TERABYTE }, { 4 * CHUNK } }));
	for (size_t i = 0; i < places; i++) {
		struct gputopo_view *view;

		/* By then the driver has warmed up, and nothing has been read ahead yet. */
		before = i == 2 ? resident_bytes() : before;
		OK(gputopo_region_acquire(region, i % 2 ? rig.queue : NULL, i * step, 4 * CHUNK,
					  GPUTOPO_READ, &view));
		OK(gputopo_view_release(view));
		fill(pinned, i * step, 8, 2);
		OK(device_write(region, rig.queue, i * step, 8, pinned));
		OK(gputopo_queue_finish(rig.queue));
	}
	if (!IS_SANITIZED)
		ck_assert_uint_lt(resident_bytes(), before + 20 * CHUNK);
	ck_assert(host_matches(region, step, 8, 2));
	OK(gputopo_region_free(region));
	for (size_t i = 0; i < places; i++)
		ck_assert(pread(fd, stored, 8, (off_t)(i * step)) == 8 &&
			  matches(stored, i * step, 8, 2));
}

static struct gputopo_region_stats sweep(const struct array *array, struct gputopo_queue *queue)
{
	counted(array);
	for (size_t tile = 0; tile < BANDS; tile++) {
		settle_prefetch();
		ck_assert(array_matches(array, queue, tile_of(array, tile)));
	}
	return counted(array);
}

START_TEST(a_sweep_is_read_ahead_on_both_levels_and_only_what_changed_is_written)
{
	struct array *array = new_bands(8, 6);
	struct gputopo_region_stats stats = sweep(array, rig.queue);

	ck_assert(stats.file_misses == BANDS && !stats.file_prefetches);
	ck_assert_uint_eq(stats.file_bytes_read, array->size);
	ck_assert_uint_eq(sweep(array, NULL).file_bytes_read, array->size);
	array_change(array, rig.queue, tile_of(array, 3), 1);
	OK(gputopo_region_flush(array->region));
	OK(gputopo_region_flush(array->region));
	stats = counted(array);
	ck_assert(stats.file_bytes_written == tile_bytes(array) && !stats.file_bytes_read);
	free_array(array);

	for (size_t i = 0; i < 2; i++) {
		array = new_bands(8, 6);
		OK(gputopo_region_set_prefetch(array->region, GPUTOPO_PREFETCH_MODE_ADAPTIVE));
		stats = sweep(array, i ? NULL : rig.queue);
		ck_assert_uint_le(stats.file_misses, 3);
		ck_assert_uint_ge(stats.file_prefetches, BANDS - 3);
		ck_assert_uint_le(stats.file_bytes_read, array->size + 4 * tile_bytes(array));
		ck_assert_uint_le(stats.misses, 4);
		ck_assert_uint_eq(stats.file_bytes_written, 0);
		free_array(array);
	}
}

START_TEST(the_host_budget_is_shared_and_a_smaller_one_evicts_at_once)
{
	const size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * page_size();
	struct gputopo_view *views[3];
	struct array *one, *other;
	size_t budget;

	OK(gputopo_get_host_budget(rig.context, &budget));
	ck_assert(budget >= 16 * MIB && budget <= machine / 2);
	setenv("OMPI_COMM_WORLD_LOCAL_RANK", "0", 1);
	setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "64", 1);
	rig_new_context("");
	OK(gputopo_get_host_budget(rig.context, &budget));
	ck_assert_uint_le(budget, machine / 2 / 64);
	unsetenv("OMPI_COMM_WORLD_LOCAL_RANK");
	unsetenv("OMPI_COMM_WORLD_LOCAL_SIZE");
	rig_start("region-host-budget=24M");
	OK(gputopo_get_host_budget(rig.context, &budget));
	ck_assert_uint_eq(budget, 24 * MIB);

	one = new_bands(3, 4), other = new_bands(3, 4);
	for (size_t i = 0; i < 3; i++)
		views[i] = hold_box(i ? one : other, NULL, tile_of(one, i), READ_WRITE);
	FAILS(try_box(other, NULL, tile_of(one, 3), GPUTOPO_READ), -ENOSPC, "budget");
	FAILS(gputopo_set_host_budget(rig.context, 2 * MIB), -ENOSPC, "release");
	FAILS(gputopo_region_flush(one->region), -EBUSY, "release");
	for (size_t i = 0; i < 3; i++)
		OK(gputopo_view_release(views[i]));
	OK(gputopo_set_host_budget(rig.context, 2 * MIB));
	ck_assert_uint_ge(counted(one).file_bytes_written + counted(other).file_bytes_written,
			  tile_bytes(one));
	FAILS(try_box(one, NULL, shape_whole(&one->shape), GPUTOPO_READ), -ENOSPC, "budget");
	ck_assert(all_matches(one));
	free_array(one);
	free_array(other);
}

START_TEST(a_failure_to_read_is_returned_and_the_next_call_tries_again)
{
	struct array *array = new_bands(8, 6);
	const struct gputopo_box far = tile_of(array, BANDS - 1);
	char byte;

	OK(gputopo_region_set_prefetch(array->region, GPUTOPO_PREFETCH_MODE_FIXED));
	for (size_t tile = 0; tile < 4; tile++)
		ck_assert(array_matches(array, rig.queue, tile_of(array, tile)));
	file_faults_fail(CALL_READ, EIO);
	/* Prefetches fail meanwhile, and that is not this call's failure. */
	ck_assert(array_matches(array, rig.queue, tile_of(array, 3)));
	OK(gputopo_region_prefetch_box(array->region, rig.queue, &far, 0));
	FAILS(try_box(array, rig.queue, far, GPUTOPO_READ), -EIO, "Input/output error");
	FAILS(try_box(array, NULL, with_halo(far, 1), READ_WRITE), -EIO, "array-");
	FAILS(gputopo_region_read(array->region, NULL, array->size - 1, 1, gputopo_place_at(&byte),
				  0, NULL),
	      -EIO, "Input/output error");
	array_change(array, rig.queue, tile_of(array, BANDS - 3), 1);
	file_faults_fail(0, 0);
	sweep(array, rig.queue);
	free_array(array);

	array = new_bands(8, 6);
	ck_assert_int_eq(ftruncate(array->fd, (off_t)array->size - 1), 0);
	FAILS(try_box(array, rig.queue, far, GPUTOPO_READ), -ERANGE, "cut short");
	rig.warnings = 0;
}

static int overwrite(struct array *array, struct gputopo_queue *queue, size_t tile)
{
	const struct gputopo_box box = tile_of(array, tile);
	int r = try_box(array, queue, box, READ_WRITE);

	if (r == 0)
		array_change(array, queue, box, (unsigned int)tile);
	return r;
}

static void check_nothing_is_lost(struct gputopo_queue *queue, unsigned int calls, int code)
{
	struct array *array = new_bands(4, 3);
	size_t tile = 0;
	int r;

	file_faults_fail(calls, code);
	while ((r = overwrite(array, queue, tile)) == 0 && tile < 10)
		tile++;
	ck_assert_uint_ge(tile, 3);
	if (calls & CALL_WRITE) {
		FAILS(r, -code, strerror(code));
		FAILS(gputopo_set_host_budget(rig.context, 2 * MIB), -code, strerror(code));
	}
	FAILS(gputopo_region_flush(array->region), -code, strerror(code));
	FAILS(gputopo_region_flush(array->region), -code, strerror(code));
	FAILS(gputopo_region_free(array->region), -code, strerror(code));
	file_faults_fail(0, 0);
	file_faults_history();
	OK(gputopo_region_flush(array->region));
	ck_assert_str_eq(strchrnul(file_faults_history(), '\0') - 1, "s");
	ck_assert(is_stored(array) && all_matches(array));
	free_array(array);
	rig.warnings = 0;
}

START_TEST(what_could_not_be_written_is_kept_until_it_can)
{
	check_nothing_is_lost(rig.queue, CALL_WRITE, EIO);
	check_nothing_is_lost(NULL, CALL_WRITE | CALL_GROW, ENOSPC);
	check_nothing_is_lost(rig.queue, CALL_SYNC, EIO);
}

static void flush_or_sync(unsigned int thread, void *data)
{
	struct array *array = data;

	if (thread == 0) {
		FAILS(gputopo_region_flush(array->region), -EIO, "Input/output error");
		return;
	}
	file_faults_wait_until_held();
	file_faults_fail_nth(1, EIO);
	FAILS(file_make_durable(array->region->file), -EIO, "Input/output error");
	file_faults_hold(0);
}

START_TEST(a_failure_that_the_kernel_told_another_thread_loses_nothing)
{
	struct array *array = new_matrix(IN_FILE, 20, 20, 0, 0);

	array_change(array, NULL, tile_of(array, 0), 1);
	file_faults_hold(CALL_WRITE);
	in_threads(2, flush_or_sync, array);
	OK(gputopo_region_flush(array->region));
	ck_assert_uint_eq(counted(array).file_bytes_written, array->size);
}

static void wait_or_go_on(unsigned int thread, void *data)
{
	struct array **arrays = data;

	if (thread == 0) {
		ck_assert(array_matches(arrays[0], rig.other_queue, tile_of(arrays[0], 9)));
		return;
	}
	file_faults_wait_until_held();
	ck_assert(array_matches(arrays[0], rig.queue, tile_of(arrays[0], 0)));
	ck_assert(array_matches(arrays[1], rig.queue, tile_of(arrays[1], 0)));
	array_change(arrays[1], rig.queue, tile_of(arrays[1], 1), 1);
	ck_assert(all_matches(arrays[1]));
	file_faults_hold(0);
}

START_TEST(a_slow_disk_holds_up_only_those_who_need_it)
{
	struct array *arrays[] = { new_bands(8, 8), new_matrix(IN_WRAPPED, 600, 600, 300, 300) };

	ck_assert(array_matches(arrays[0], NULL, tile_of(arrays[0], 0)));
	file_faults_hold(CALL_READ);
	in_threads(2, wait_or_go_on, arrays);
}

static off_t file_length(void)
{
	return lseek(fd, 0, SEEK_END);
}

START_TEST(a_part_of_a_file_is_opened_extended_or_refused)
{
	struct gputopo_file *file = new_file(NULL, 3 * CHUNK, GPUTOPO_READ);
	struct gputopo_region *region;
	struct gputopo_view *view;
	char seen[16] = { 0 }, zeros[16] = { 0 };
	struct rlimit limit;

	FAILS(gputopo_region_open(file, 0, 8, GPUTOPO_WRITE, &region), -EINVAL, "writing");
	FAILS(gputopo_region_open(file, 1, 3 * CHUNK, 0, &region), -ERANGE, "bytes");
	FAILS(gputopo_region_open(file, 3 * CHUNK, 8, 0, &region), -ERANGE, "bytes");
	FAILS(gputopo_region_open(file, UINT64_MAX, 8, 0, &region), -ERANGE, "");
	FAILS(gputopo_region_open(file, 0, 0, 0, &region), -EINVAL, "");
	FAILS(gputopo_region_open(file, 0, 8, GPUTOPO_MANAGED, &region), -EINVAL, "flags");
	FAILS(gputopo_region_open(NULL, 0, 8, 0, &region), -EINVAL, "NULL");
	OK(gputopo_region_open(file, 129, 3 * CHUNK - 129, 0, &region));
	gputopo_file_free(file);
	OK(gputopo_region_acquire(region, NULL, CHUNK - 8, 16, GPUTOPO_READ, &view));
	ck_assert(gputopo_view_is_copy(view) &&
		  matches(gputopo_view_get_pointer(view), CHUNK + 121, 16, 1));
	OK(gputopo_view_release(view));
	FAILS(gputopo_region_acquire(region, NULL, 0, 8, GPUTOPO_WRITE, &view), -EINVAL,
	      "read-only");
	FAILS(gputopo_region_write(region, NULL, 0, 8, gputopo_place_at(seen), 0, NULL), -EINVAL,
	      "read-only");
	OK(gputopo_region_flush(region));
	OK(gputopo_region_free(region));
	FAILS(gputopo_region_open(new_file(NULL, 8, GPUTOPO_WRITE), 0, 8, GPUTOPO_WRITE, &region),
	      -EINVAL, "reading");

	file = new_file(NULL, 128, READ_WRITE);
	FAILS(gputopo_region_open(file, 127, CHUNK, GPUTOPO_WRITE, &region), -ERANGE, "bytes");
	ck_assert_int_eq(file_length(), 128);
	OK(gputopo_region_open(file, 128, CHUNK + 16, GPUTOPO_WRITE, &region));
	ck_assert_int_eq(file_length(), CHUNK + 144);
	OK(gputopo_region_read(region, NULL, CHUNK, 16, gputopo_place_at(seen), 0, NULL));
	ck_assert_mem_eq(seen, zeros, 16);

	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = 2 * CHUNK;
	ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
	FAILS(gputopo_region_open(file, 2 * CHUNK, 8, GPUTOPO_WRITE,
				  &(struct gputopo_region *){ 0 }),
	      -EFBIG, "ulimit -f");

	/* Freeing the context flushes too. */
	fill(seen, 128, 16, 2);
	OK(device_write(region, rig.queue, 0, 16, seen));
	gputopo_free(steal(&rig.context));
	ck_assert(pread(fd, seen, 16, 120) == 16 && matches(seen, 120, 8, 1) &&
		  matches(seen + 8, 128, 8, 2));
}

START_TEST(a_context_that_is_freed_writes_all_that_it_can)
{
	struct array *array = new_bands(BANDS, 4);
	const struct gputopo_box rest = box_at(125, 0, (BANDS - 1) * 125, 1001);
	AUTO_FREE char *stored = NULL;

	for (size_t tile = 0; tile < BANDS; tile++)
		array_change(array, tile % 8 ? NULL : rig.queue, tile_of(array, tile), 1);
	file_faults_fail_first_byte(EIO);
	gputopo_free(steal(&rig.context));
	expect_warnings(1, "Input/output error");
	stored = array_stored(array);
	ck_assert(array_agrees(array, &rest, stored, array->plain));
}

START_TEST(regions_of_tiny_and_odd_sizes_work)
{
	static const size_t sizes[] = { 1, 2, 24, 30, 31, 32, 33, 4095, 4097, 65537 };
	char *pinned, stored[65537];

	rig_start("region-chunk=auto");
	pinned = new_pinned(sizeof(stored));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		const size_t size = sizes[i / 2], offset = i % 2 * 4093;
		struct gputopo_region *region;

		OK(gputopo_region_open(new_file(NULL, offset, READ_WRITE), offset, size,
				       GPUTOPO_WRITE, &region));
		ck_assert_uint_gt(gputopo_region_get_chunk_size(region), 0);
		fill(pinned, 0, size, 2);
		OK(device_write(region, rig.queue, 0, size, pinned));
		ck_assert(host_matches(region, 0, size, 2));
		OK(gputopo_region_free(region));
		ck_assert(pread(fd, stored, sizeof(stored), (off_t)offset) == (ssize_t)size &&
			  matches(stored, 0, size, 2));
	}
}

START_TEST(small_tiles_stay_within_the_host_budget)
{
	struct array *array = new_matrix(IN_FILE, 600, 500, 1, 0);
	const size_t budget = 64 * page_size();
	size_t mapped = 0;

	OK(gputopo_set_host_budget(rig.context, budget));
	for (size_t tile = 0; tile < 600; tile++)
		OK(try_box(array, NULL, tile_of(array, tile), GPUTOPO_READ));
	for (size_t tile = 0; tile < 600; tile++)
		if (array->region->chunks[tile].host_page)
			mapped += array->region->chunks[tile].host_page->size;
	ck_assert_uint_eq(mapped, budget);
	ck_assert(array_matches(array, rig.queue, box_at(100, 0, 20, 500)));
	free_array(array);
}

/* Two regions on all of one file. Its plain array gets what both write. */
static void share_file(struct array pair[2], struct gputopo_shape shape, size_t offset)
{
	struct gputopo_file *file;

	pair[0] = (struct array){ shape, IN_FILE, offset };
	array_start(&pair[0], rig.context, 1);
	pair[1] = pair[0];
	OK(gputopo_file_wrap(rig.context, pair[0].fd, &file));
	OK(gputopo_region_open(file, offset, pair[0].size, GPUTOPO_WRITE, &pair[1].region));
	gputopo_file_free(file);
	if (shape.dimensions)
		OK(gputopo_region_set_shape(pair[1].region, &shape));
	/* Each now has a copy that the other's writes will make old. */
	ck_assert(all_matches(&pair[0]) && all_matches(&pair[1]));
}

/* By turns through a host view, a device's view and a copy. */
static void write_own(struct array *array, struct gputopo_box box, unsigned int turn)
{
	AUTO_FREE char *data = malloc(box_bytes(&array->shape, &box));

	if (turn % 3 < 2) {
		array_change(array, turn % 3 ? rig.queue : NULL, box, turn + 2);
		return;
	}
	fill_noise(data, box_bytes(&array->shape, &box), turn + 2);
	OK(gputopo_region_write_box(array->region, NULL, &box, gputopo_place_at(data), NULL, 0,
				    NULL));
	box_copy(&array->shape, &box, box_within(&array->shape, &box, array->plain),
		 box_packed(&array->shape, &box, gputopo_place_at(data), 0));
}

static void check_shared_file(struct gputopo_shape shape, size_t offset, int axis, size_t width)
{
	struct array pair[2];
	size_t written = 0;

	share_file(pair, shape, offset);
	for (unsigned int turn = 0; turn < 12; turn++) {
		struct gputopo_box box = shape_whole(&pair[0].shape);

		box.start[axis] = turn * width;
		box.count[axis] = width;
		write_own(&pair[turn % 2], box, turn);
		written += box_bytes(&pair[0].shape, &box);
	}
	file_faults_fail(CALL_WRITE, EIO);
	FAILS(gputopo_region_flush(pair[0].region), -EIO, "Input/output error");
	file_faults_fail(0, 0);
	OK(gputopo_region_flush(pair[1].region));
	OK(gputopo_region_flush(pair[0].region));
	ck_assert(is_stored(pair));
	ck_assert_uint_eq(stats_of(pair[0].region).file_bytes_written +
				  stats_of(pair[1].region).file_bytes_written,
			  written);
	/* What has reached the file is not written again, so the other may take it over. */
	write_own(&pair[1], (struct gputopo_box){ { 0 }, { 1, 1, 1 } }, 20);
	OK(gputopo_region_free(pair[1].region));
	write_own(&pair[0], (struct gputopo_box){ { 1, 1, 1 }, { 1, 1, 1 } }, 21);
	OK(gputopo_region_free(pair[0].region));
	array_end(&pair[0]);
	rig.warnings = 0;
}

START_TEST(regions_that_write_other_bytes_of_one_file_keep_all_their_writes)
{
	const struct gputopo_shape line = { .extent = { CHUNK + 999 } };
	const struct gputopo_shape tiled = { 2, GPUTOPO_ORDER_C, 8, { 60, 700 }, { 25, 300 } };
	const struct gputopo_shape cube = { 3, GPUTOPO_ORDER_FORTRAN, 1, { 13, 14, 15 } };

	check_shared_file(line, 0, 0, 1);
	check_shared_file(line, 0, 0, 2 * FILE_ALIGNMENT);
	check_shared_file(line, 129, 0, line.extent[0] / 12);
	check_shared_file(tiled, 0, 0, 5);
	check_shared_file(tiled, 8, 1, 57);
	for (int axis = 0; axis < 3; axis++)
		check_shared_file(cube, 3, axis, 1);
}

START_TEST(a_held_view_and_its_halo_undo_no_write_of_another_region)
{
	for (size_t i = 0; i < 2; i++) {
		struct gputopo_view *view;
		struct array pair[2];

		share_file(pair, (struct gputopo_shape){ 2, GPUTOPO_ORDER_C, 8, { 40, 50 } }, 0);
		array_change(&pair[0], NULL, box_at(0, 0, 10, 50), 2);
		view = hold_box(&pair[0], i ? rig.queue : NULL, with_halo(box_at(0, 0, 38, 50), 2),
				READ_WRITE);
		array_change(&pair[1], NULL, box_at(38, 0, 2, 50), 3);
		OK(gputopo_region_free(pair[1].region));
		OK(gputopo_flush(rig.context));
		ck_assert(is_stored(pair));
		OK(gputopo_view_release(view));
		OK(gputopo_region_free(pair[0].region));
		array_end(&pair[0]);
	}
}

START_TEST(a_region_that_was_filled_before_its_device_was_opened_is_used_there)
{
	const size_t size = CHUNK + MIB;
	AUTO_FREE char *data = malloc(size);
	struct gputopo_region *regions[3];
	struct gputopo_view *view;

	rig_new_context("region-chunk=auto");
	OK(gputopo_region_new(rig.context, size, 0, &regions[0]));
	OK(gputopo_region_new(rig.context, size, 0, &regions[1]));
	OK(gputopo_region_set_chunk_size(regions[1], 64 * KIB));
	OK(gputopo_region_open(new_file(NULL, 0, READ_WRITE), 0, size, GPUTOPO_WRITE, &regions[2]));
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		host_write(regions[i], 0, size, 2);
	OK(gputopo_device_open_index(rig.context, rig.backend, rig.index, &rig.device));
	OK(gputopo_queue_new(rig.device, 0, &rig.queue));
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		OK(device_read(regions[i], rig.queue, 0, size, memset(data, 0, size)));
		OK(gputopo_queue_finish(rig.queue));
		ck_assert(matches(data, 0, size, 2));
		OK(gputopo_region_acquire(regions[i], rig.queue, 0, size, READ_WRITE, &view));
		ck_assert(!gputopo_view_is_copy(view) || is_backend("opencl"));
		OK(gputopo_view_release(view));
	}
}

START_TEST(a_disk_that_fills_loses_nothing)
{
	const size_t size = CHUNK + MIB;
	struct gputopo_file *file = new_file(getenv("FULL_FOLDER"), 0, READ_WRITE);
	AUTO_FREE char *data = malloc(size);
	struct gputopo_region *region;
	char path[PATH_MAX];
	int filler = make_file(path, getenv("FULL_FOLDER"));

	ck_assert(unlink(path) == 0 && ftruncate(fd, (off_t)size) == 0);
	OK(gputopo_region_open(file, 0, size, GPUTOPO_WRITE, &region));
	fill(data, 0, size, 2);
	while (write(filler, data, size) > 0)
		continue;
	OK(device_write(region, rig.queue, 0, size, data));
	FAILS(gputopo_region_flush(region), -ENOSPC, "No space left");
	FAILS(gputopo_region_free(region), -ENOSPC, "No space left");
	close(filler);
	OK(gputopo_region_free(region));
	ck_assert(pread(fd, memset(data, 0, size), size, 0) == (ssize_t)size &&
		  matches(data, 0, size, 2));
}

Suite *storage_suite(void)
{
	return SUITE("storage", rig_set_up, a_terabyte_is_used_within_a_small_host_budget,
		     a_sweep_is_read_ahead_on_both_levels_and_only_what_changed_is_written,
		     the_host_budget_is_shared_and_a_smaller_one_evicts_at_once,
		     a_failure_to_read_is_returned_and_the_next_call_tries_again,
		     what_could_not_be_written_is_kept_until_it_can,
		     a_failure_that_the_kernel_told_another_thread_loses_nothing,
		     a_slow_disk_holds_up_only_those_who_need_it,
		     a_part_of_a_file_is_opened_extended_or_refused,
		     a_context_that_is_freed_writes_all_that_it_can,
		     regions_of_tiny_and_odd_sizes_work, small_tiles_stay_within_the_host_budget,
		     regions_that_write_other_bytes_of_one_file_keep_all_their_writes,
		     a_held_view_and_its_halo_undo_no_write_of_another_region,
		     a_region_that_was_filled_before_its_device_was_opened_is_used_there,
		     getenv("FULL_FOLDER") ? a_disk_that_fills_loses_nothing : NULL);
}
