/* SPDX-License-Identifier: MIT */
/* Files, in $TMPDIR or else the working folder. FULL_FOLDER names one with under 8 MiB of room. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "tests/conformance/suites.h"
#include "tests/support/file-faults.h"

#define SIZE (9 * MIB + 1234)
#define RANGES 300
#define NOBODY 65534
#define LUSTRE_MAGIC 0x0bd00bd0

static char path[PATH_MAX];
static int fd;
static struct gputopo_file *file;
static bool is_on_disk;
static char *pageable;

static void open_in(const char *folder)
{
	struct statfs system;

	snprintf(path, sizeof(path), "%s/file-XXXXXX", folder ? folder : ".");
	fd = mkstemp(path);
	ck_assert(fd >= 0 && fstatfs(fd, &system) == 0 && unlink(path) == 0);
	is_on_disk = system.f_type != TMPFS_MAGIC;
	OK(gputopo_file_wrap(rig.context, fd, &file));
}

static void drop_cache(size_t offset, size_t size)
{
	ck_assert_int_eq(fsync(fd), 0);
	ck_assert_int_eq(posix_fadvise(fd, (off_t)offset, (off_t)size, POSIX_FADV_DONTNEED), 0);
}

static void start(const char *settings)
{
	rig_start(settings);
	open_in(getenv("TMPDIR"));
	pageable = realloc(pageable, SIZE);
	fill(pageable, 0, SIZE, 1);
	ck_assert_int_eq(write(fd, pageable, SIZE), SIZE);
	memset(pageable, 0, SIZE);
}

static void set_up(void)
{
	start("");
}

static struct gputopo_file_stats file_stats(void)
{
	struct gputopo_file_stats stats;

	OK(gputopo_file_get_stats(file, &stats, sizeof(stats)));
	return stats;
}

/* The kernel may drop cached pages at any moment, so a read that needs them to stay is repeated. */
#define CACHE_TRIES 3

static size_t cached_bytes(void)
{
	static unsigned char states[SIZE / 4096 + 1];
	void *map = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fd, 0);
	size_t pages = 0;

	ck_assert_int_eq(mincore(map, SIZE, states), 0);
	for (size_t i = 0; i < divide_up(SIZE, page_size()); i++)
		pages += states[i] & 1;
	munmap(map, SIZE);
	return pages * page_size();
}

static int read_whole(struct gputopo_place to, unsigned int flags)
{
	return gputopo_file_read(file, rig.queue, &(struct gputopo_file_range){ to, 0, SIZE }, 1,
				 flags, NULL);
}

static int write_whole(struct gputopo_place from, unsigned int flags)
{
	return gputopo_file_write(file, rig.queue, &(struct gputopo_file_range){ from, 0, SIZE }, 1,
				  flags, NULL);
}

static void copy_whole(struct gputopo_place to, struct gputopo_place from)
{
	OK(gputopo_copy(rig.queue, to, from, SIZE, 0, NULL));
	OK(gputopo_queue_finish(rig.queue));
}

/* Of every size, some side by side in the file or in memory, and some not. */
static size_t choose_ranges(struct gputopo_file_range *ranges, struct gputopo_place memory,
			    unsigned int state)
{
	size_t count = 0, offset = state, at = 3;

	for (; count < RANGES; count++) {
		const size_t size = (size_t)rand_r(&state) % ((size_t)8 << rand_r(&state) % 16) +
				    (count == 100 ? 5 * MIB : 0);

		offset += rand_r(&state) % 8 ? 0 : (size_t)rand_r(&state) % 9000;
		at += rand_r(&state) % 2 ? 0 : (size_t)rand_r(&state) % 99;
		if (max_size(offset, at) + size > SIZE)
			break;
		ranges[count] = (struct gputopo_file_range){ memory, offset, size };
		ranges[count].memory.offset = at;
		offset += size;
		at += size;
	}
	ck_assert_uint_gt(count, 100);
	return count;
}

static struct gputopo_place place_of_kind(unsigned int kind)
{
	static char other[SIZE];

	return kind == 0 ? gputopo_place_in(new_buffer(SIZE), 0) :
			   gputopo_place_at(kind == 1 ? new_pinned(SIZE) : other);
}

START_TEST(many_ranges_are_read_at_any_alignment_and_nothing_else)
{
	AUTO_FREE char *expected = malloc(SIZE);
	struct gputopo_file_range ranges[RANGES];

	for (unsigned int mix = 0; mix < 6; mix++) {
		const struct gputopo_place memory = place_of_kind(mix % 3);
		const size_t count = choose_ranges(ranges, memory, mix + 1);

		fill(expected, 0, SIZE, 9);
		copy_whole(memory, gputopo_place_at(expected));
		for (size_t i = 0; i < count; i++)
			fill(expected + ranges[i].memory.offset, ranges[i].offset, ranges[i].size,
			     1);
		if (mix >= 3)
			drop_cache(0, mix == 4 ? SIZE / 2 : 0);
		OK(gputopo_file_read(file, rig.queue, ranges, count, 0, NULL));
		copy_whole(gputopo_place_at(pageable), memory);
		ck_assert_msg(memcmp(pageable, expected, SIZE) == 0, "mix %u", mix);
	}
}

/* Rows are single elements or long, and overlap, touch, or have gaps of any size. */
static size_t choose_blocks(struct gputopo_file_block *blocks, struct gputopo_place memory,
			    unsigned int state)
{
	size_t count = 0;

	/* The first is long enough to be cut inside its rows, and to be worth pinning. */
	blocks[count++] = (struct gputopo_file_block){ memory, 7, 5001, 300, 3, 9000, 3 * MIB };
	memory.offset += (size_t)5001 * 300 * 3;
	for (size_t tries = 1; tries < RANGES; tries++) {
		const size_t width = (size_t)rand_r(&state) % ((size_t)5 << rand_r(&state) % 12);
		const size_t rows = (size_t)rand_r(&state) % ((size_t)3 << rand_r(&state) % 8);
		const size_t planes = (size_t)rand_r(&state) % 3 + 1;
		const size_t gap = (size_t)rand_r(&state) % ((size_t)1 << rand_r(&state) % 18);
		const size_t stride = rand_r(&state) % 4 ? width + gap : gap;
		const size_t plane = rows * stride + (rand_r(&state) % 2 ? 0 : gap);
		const size_t span = planes * plane + width, size = width * rows * planes;

		if (span >= SIZE || memory.offset + size > SIZE)
			continue;
		blocks[count++] = (struct gputopo_file_block){
			memory, (size_t)rand_r(&state) % (SIZE - span), width, rows, planes, stride,
			plane
		};
		memory.offset += size + (size_t)rand_r(&state) % 2;
	}
	ck_assert_uint_gt(count, 100);
	return count;
}

static void gather_by_hand(const struct gputopo_file_block *block, const char *whole, char *memory)
{
	for (size_t row = 0; row < block->rows * block->planes; row++)
		memcpy(memory + block->memory.offset + row * block->width,
		       whole + block->offset + row / block->rows * block->plane_stride +
			       row % block->rows * block->row_stride,
		       block->width);
}

START_TEST(rows_are_gathered_side_by_side_and_nothing_else)
{
	AUTO_FREE char *expected = malloc(SIZE);
	AUTO_FREE char *whole = malloc(SIZE);
	struct gputopo_file_block blocks[RANGES];

	fill(whole, 0, SIZE, 1);
	for (unsigned int mix = 0; mix < 4; mix++) {
		struct gputopo_place memory;
		size_t count;

		if (mix == 3)
			start("threads=1");
		memory = place_of_kind(mix % 3);
		count = choose_blocks(blocks, memory, mix + 1);
		fill(expected, 0, SIZE, 9);
		copy_whole(memory, gputopo_place_at(expected));
		for (size_t i = 0; i < count; i++)
			gather_by_hand(&blocks[i], whole, expected);
		if (mix == 1)
			drop_cache(0, 0);
		OK(gputopo_file_gather(file, rig.queue, blocks, count, mix == 2 ? GPUTOPO_ASYNC : 0,
				       NULL));
		copy_whole(gputopo_place_at(pageable), memory);
		ck_assert_msg(memcmp(pageable, expected, SIZE) == 0, "mix %u", mix);
	}
}

START_TEST(rows_past_the_end_of_the_file_are_refused)
{
	struct gputopo_file_block block = { gputopo_place_at(pageable), 0, 2, 2, 1, SIZE - 2 };

	OK(gputopo_file_gather(file, rig.queue, &block, 1, 0, NULL));
	block.offset = 1;
	FAILS(gputopo_file_gather(file, rig.queue, &block, 1, 0, NULL), -ERANGE, "cut short");
	block.row_stride = UINT64_MAX;
	FAILS(gputopo_file_gather(file, rig.queue, &block, 1, 0, NULL), -ERANGE, "block 0");
	FAILS(gputopo_file_gather(file, rig.queue, NULL, 1, 0, NULL), -EINVAL, "NULL");
}

START_TEST(many_ranges_are_written_at_any_alignment_and_nothing_else)
{
	AUTO_FREE char *expected = malloc(SIZE);
	struct gputopo_file_range ranges[RANGES];

	fill(expected, 0, SIZE, 1);
	for (unsigned int mix = 0; mix < 6; mix++) {
		const struct gputopo_place memory = place_of_kind(mix % 3);
		const size_t count = choose_ranges(ranges, memory, mix + 1);

		fill(pageable, 0, SIZE, mix + 2);
		copy_whole(memory, gputopo_place_at(pageable));
		for (size_t i = 0; i < count; i++)
			fill(expected + ranges[i].offset, ranges[i].memory.offset, ranges[i].size,
			     mix + 2);
		OK(gputopo_file_write(file, rig.queue, ranges, count, mix < 3 ? 0 : GPUTOPO_DURABLE,
				      NULL));
		ck_assert_int_eq(pread(fd, pageable, SIZE, 0), SIZE);
		ck_assert_msg(memcmp(pageable, expected, SIZE) == 0, "mix %u", mix);
		ck_assert((file_stats().written_direct > 0) == (mix >= 3 && is_on_disk));
	}
	ck_assert_int_eq(gputopo_file_get_size(file), SIZE);
}

START_TEST(cached_pages_come_from_the_cache_and_cold_ones_stay_out_of_it)
{
	const struct gputopo_place buffer = gputopo_place_in(new_buffer(SIZE), 0);
	struct gputopo_file_stats before;
	size_t cached;
	int tries = 0;

	do {
		before = file_stats();
		ck_assert_int_eq(pread(fd, pageable, SIZE, 0), SIZE);
		drop_cache(4 * MIB, 0);
		cached = min_size(cached_bytes(), SIZE);
		ck_assert(is_on_disk ? cached <= 4 * MIB : cached == SIZE);
		OK(read_whole(buffer, GPUTOPO_STRICT));
	} while (cached_bytes() < cached && ++tries < CACHE_TRIES);
	ck_assert_uint_eq(file_stats().read_cached + file_stats().read_in_place,
			  before.read_cached + before.read_in_place + cached);
	ck_assert_uint_eq(file_stats().read_direct, before.read_direct + SIZE - cached);
	ck_assert_uint_eq(min_size(cached_bytes(), SIZE), cached);
	memset(pageable, 0, SIZE);
	copy_whole(gputopo_place_at(pageable), buffer);
	ck_assert(matches(pageable, 0, SIZE, 1));
}

/* The kernel tells only a file's owner and its writers what is cached. */
START_TEST(another_users_cold_file_stays_out_of_the_cache_too)
{
	if (!is_on_disk || geteuid() != 0) {
		puts("not tried: it needs root, and a disk");
		return;
	}
	drop_cache(0, 0);
	ck_assert_int_eq(seteuid(NOBODY), 0);
	OK(read_whole(gputopo_place_at(pageable), 0));
	ck_assert_int_eq(seteuid(0), 0);
	ck_assert(matches(pageable, 0, SIZE, 1));
	ck_assert_uint_gt(file_stats().read_direct, SIZE / 2);
	ck_assert_uint_lt(cached_bytes(), SIZE / 2);
}

START_TEST(what_is_not_known_to_be_cached_is_read_ahead_and_not_pinned)
{
	struct gputopo_place buffer;
	char name[32];

	if (!is_on_disk || geteuid() != 0) {
		puts("not tried: it needs root, and a disk");
		return;
	}
	start("threads=1");
	buffer = gputopo_place_in(new_buffer(SIZE), 0);
	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	OK(gputopo_file_open(rig.context, name, GPUTOPO_READ, &file));
	drop_cache(0, 0);
	file_faults_fail(CALL_READ_NOWAIT, EOPNOTSUPP);
	ck_assert(file_faults_read_ahead_is_off() && seteuid(NOBODY) == 0);
	OK(read_whole(buffer, 0));
	ck_assert(seteuid(0) == 0 && !file_faults_read_ahead_is_off());
	ck_assert_uint_eq(file_stats().read_cached, SIZE);
	copy_whole(gputopo_place_at(pageable), buffer);
	ck_assert(matches(pageable, 0, SIZE, 1));
}

START_TEST(a_cold_file_from_a_server_stays_in_the_cache_for_the_other_ranks)
{
	static const unsigned int magics[] = { NFS_SUPER_MAGIC, LUSTRE_MAGIC };

	for (unsigned int i = 0; i < ARRAY_SIZE(magics); i++) {
		const struct gputopo_place memory = place_of_kind(2 * i);
		bool is_cached = false;

		drop_cache(0, 0);
		ck_assert_int_eq(posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL), 0);
		file_faults_pretend(magics[i]);
		OK(gputopo_file_wrap(rig.context, fd, &file));
		for (int tries = 0; tries < CACHE_TRIES && !is_cached; tries++) {
			OK(read_whole(memory, GPUTOPO_STRICT));
			is_cached = cached_bytes() >= SIZE;
		}
		ck_assert(is_cached && !file_faults_read_ahead_is_off());
		OK(write_whole(memory, GPUTOPO_STRICT | GPUTOPO_DURABLE));
		ck_assert_uint_eq(file_stats().read_direct + file_stats().written_direct, 0);
		ck_assert(pread(fd, pageable, SIZE, 0) == SIZE && matches(pageable, 0, SIZE, 1));
	}
}

START_TEST(a_failure_that_only_close_reports_is_returned_or_else_logged)
{
	file_faults_fail(CALL_CLOSE, EDQUOT);
	FAILS(gputopo_file_close(file), -EDQUOT, "make room");
	OK(gputopo_file_wrap(rig.context, fd, &file));
	file_faults_fail(CALL_CLOSE, EDQUOT);
	gputopo_file_free(file);
	expect_warnings(1, "is incomplete");
	OK(gputopo_file_wrap(rig.context, fd, &file));
	OK(gputopo_file_close(file));
	OK(gputopo_file_close(NULL));
}

START_TEST(a_file_that_must_exist_is_not_created)
{
	const unsigned int update = GPUTOPO_READ | GPUTOPO_WRITE | GPUTOPO_EXISTING;

	FAILS(gputopo_file_open(rig.context, path, update, &file), -ENOENT, "No such file");
	ck_assert_int_lt(access(path, F_OK), 0);
	FAILS(gputopo_file_open(rig.context, path, GPUTOPO_EXISTING, &file), -EINVAL, "needs");
	OK(gputopo_file_open(rig.context, path, GPUTOPO_WRITE, &file));
	OK(gputopo_file_open(rig.context, path, GPUTOPO_READ | GPUTOPO_EXISTING, &file));
	OK(gputopo_file_open(rig.context, path, update, &file));
	OK(write_whole(gputopo_place_at(pageable), 0));
	ck_assert_int_eq(unlink(path), 0);
}

START_TEST(with_few_cpus_the_device_fetches_cached_pages_itself)
{
	struct gputopo_place buffer;

	start("threads=1");
	buffer = gputopo_place_in(new_buffer(SIZE), 0);
	OK(read_whole(buffer, 0));
	ck_assert_uint_eq(file_stats().read_in_place, is_backend("cuda") ? SIZE : 0);
	copy_whole(gputopo_place_at(pageable), buffer);
	ck_assert(matches(pageable, 0, SIZE, 1));
}

/* Ranges that go backwards in the file each need a window, and a short one is not worth one. */
START_TEST(ranges_that_are_pinned_in_turn_and_those_between_them_all_arrive)
{
	static const size_t parts[][2] = { { 7, SIZE - 7 }, { 5, 100 },
					   { 0, MIB },	    { MIB + 9, SIZE - MIB - 9 },
					   { 0, SIZE },	    { 3, 10 } };
	struct gputopo_file_range ranges[ARRAY_SIZE(parts)];

	start("threads=1");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		ranges[i] = (struct gputopo_file_range){ gputopo_place_in(new_buffer(SIZE), 0),
							 parts[i][0], parts[i][1] };
	OK(gputopo_file_read(file, rig.queue, ranges, ARRAY_SIZE(ranges), 0, NULL));
	ck_assert_uint_eq(file_stats().read_in_place, is_backend("cuda") ? 3 * SIZE - 16 : 0);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		copy_whole(gputopo_place_at(pageable), ranges[i].memory);
		ck_assert(matches(pageable, parts[i][0], parts[i][1], 1));
	}
}

START_TEST(where_o_direct_is_refused_the_cache_is_a_counted_fallback)
{
	drop_cache(0, 0);
	file_faults_fail_direct(EINVAL);
	if (is_on_disk)
		FAILS(read_whole(gputopo_place_at(pageable), GPUTOPO_STRICT), -ENOTSUP, "O_DIRECT");
	OK(read_whole(gputopo_place_at(pageable), 0));
	ck_assert(matches(pageable, 0, SIZE, 1));
	fill(pageable, 0, SIZE, 2);
	OK(write_whole(gputopo_place_at(pageable), GPUTOPO_DURABLE));
	ck_assert(pread(fd, memset(pageable, 0, SIZE), SIZE, 0) == SIZE);
	ck_assert(matches(pageable, 0, SIZE, 2));
	ck_assert((file_stats().fallback > SIZE) == is_on_disk);
	if (is_on_disk)
		expect_warnings(1, "through the page cache");
}

START_TEST(short_and_interrupted_calls_are_taken_up_again)
{
	file_faults_hinder(100 * KIB);
	drop_cache(0, SIZE / 2);
	OK(read_whole(gputopo_place_at(pageable), 0));
	ck_assert(matches(pageable, 0, SIZE, 1));
	fill(pageable, 0, SIZE, 2);
	OK(write_whole(gputopo_place_at(pageable), GPUTOPO_DURABLE));
	OK(read_whole(gputopo_place_at(memset(pageable, 0, SIZE)), 0));
	ck_assert(matches(pageable, 0, SIZE, 2));
}

START_TEST(a_failure_names_its_cause_and_is_no_signal)
{
	const struct gputopo_place buffer = gputopo_place_in(new_buffer(SIZE), 0);
	struct rlimit limit;

	file_faults_fail(CALL_READ | CALL_WRITE, EIO);
	FAILS(read_whole(gputopo_place_at(pageable), 0), -EIO, "Input/output error");
	FAILS(write_whole(buffer, 0), -EIO, "file-");
	file_faults_fail(CALL_READ | CALL_WRITE, ENOSPC);
	FAILS(write_whole(buffer, GPUTOPO_DURABLE), -ENOSPC, "make room");
	file_faults_fail(0, 0);

	ck_assert_int_eq(ftruncate(fd, SIZE - 1), 0);
	FAILS(read_whole(buffer, 0), -ERANGE, "ends after 9438417 bytes");
	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = SIZE - 1;
	ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
	FAILS(write_whole(buffer, 0), -EFBIG, "ulimit -f");
}

START_TEST(a_full_disk_is_an_error)
{
	open_in(getenv("FULL_FOLDER"));
	FAILS(write_whole(gputopo_place_in(new_buffer(SIZE), 0), 0), -ENOSPC, "No space left");
	FAILS(write_whole(gputopo_place_at(pageable), GPUTOPO_DURABLE), -ENOSPC, "No space left");
}

START_TEST(a_read_that_does_not_block_outlives_its_file_handle)
{
	struct gputopo_buffer *buffer = new_buffer(SIZE);
	atomic_bool go = false;

	hold_until(rig.queue, &go);
	OK(read_whole(gputopo_place_in(buffer, 0), GPUTOPO_ASYNC));
	gputopo_file_free(file);
	close(fd);
	go = true;
	OK(gputopo_download(rig.queue, pageable, buffer, 0, SIZE, 0, NULL));
	ck_assert(matches(pageable, 0, SIZE, 1));
}

START_TEST(a_late_failure_is_returned_once_by_the_event_or_else_by_the_queue)
{
	const struct gputopo_file_range past = { gputopo_place_at(pageable), 1, SIZE };
	struct gputopo_event *event;

	OK(gputopo_file_read(file, rig.queue, &past, 1, GPUTOPO_ASYNC, &event));
	FAILS(gputopo_event_wait(event), -ERANGE, "ends after");
	OK(gputopo_queue_finish(rig.queue));
	OK(gputopo_file_read(file, rig.queue, &past, 1, GPUTOPO_ASYNC, NULL));
	FAILS(gputopo_queue_finish(rig.queue), -ERANGE, "ends after");
	OK(gputopo_queue_finish(rig.queue));
}

START_TEST(what_is_queued_behind_a_failure_does_not_run)
{
	const struct gputopo_file_range past = { gputopo_place_at(pageable), 1, SIZE };
	struct gputopo_event *failed, *later;
	atomic_bool go = false;
	static char own[4096];

	OK(gputopo_host_pin(rig.device, own, sizeof(own), 0));
	hold_until(rig.queue, &go);
	OK(gputopo_file_read(file, rig.queue, &past, 1, GPUTOPO_ASYNC, &failed));
	OK(write_whole(past.memory, GPUTOPO_ASYNC));
	go = true;
	FAILS(gputopo_event_wait(failed), -ERANGE, "ends after");
	OK(gputopo_host_unpin(rig.device, own, rig.queue));
	FAILS(gputopo_queue_finish(rig.queue), -ERANGE, "ends after");

	OK(gputopo_file_read(file, rig.queue, &past, 1, GPUTOPO_ASYNC, NULL));
	FAILS(write_whole(past.memory, 0), -ERANGE, "ends after");
	OK(gputopo_file_read(file, rig.queue, &past, 1, GPUTOPO_ASYNC, NULL));
	OK(gputopo_queue_record(rig.queue, &later));
	FAILS(gputopo_event_wait(later), -ERANGE, "ends after");

	OK(read_whole(past.memory, GPUTOPO_ASYNC));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(matches(pageable, 0, SIZE, 1));
}

START_TEST(a_file_is_created_copied_into_and_emptied)
{
	struct gputopo_file *source = file;

	for (size_t shift = 0; shift < 2; shift++) {
		drop_cache(0, 0);
		OK(gputopo_file_open(rig.context, path,
				     GPUTOPO_READ | GPUTOPO_WRITE | GPUTOPO_DISCARD, &file));
		ck_assert_int_eq(gputopo_file_get_size(file), 0);
		OK(gputopo_file_copy(rig.queue, file, 0, source, 0, 7, 0, NULL));
		OK(gputopo_file_copy(rig.queue, file, 7, source, 7 - shift, SIZE - 7,
				     GPUTOPO_DURABLE, NULL));
		ck_assert(!is_on_disk || cached_bytes() == 0);
		OK(read_whole(gputopo_place_at(pageable), 0));
		ck_assert(matches(pageable, 0, 7, 1) &&
			  matches(pageable + 7, 7 - shift, SIZE - 7, 1));
	}
	unlink(path);
	FAILS(gputopo_file_copy(rig.queue, file, 1, file, 0, 2, 0, NULL), -EINVAL, "overlap");
}

START_TEST(bad_requests_are_refused)
{
	struct gputopo_file_range range = { gputopo_place_in(new_buffer(8), 0), 0, 9 };
	struct gputopo_file *other;
	int ends[2];

	FAILS(gputopo_file_open(rig.context, path, GPUTOPO_READ, &other), -ENOENT, "No such file");
	FAILS(gputopo_file_open(rig.context, "/", GPUTOPO_READ, &other), -EINVAL, "a folder");
	FAILS(gputopo_file_open(rig.context, path, GPUTOPO_DISCARD, &other), -EINVAL, "needs");
	FAILS(gputopo_file_wrap(rig.context, -1, &other), -EINVAL, "not a descriptor");
	ck_assert_int_eq(pipe(ends), 0);
	FAILS(gputopo_file_wrap(rig.context, ends[0], &other), -EINVAL, "a pipe");
	FAILS(gputopo_file_read(file, rig.queue, &range, 1, 0, NULL), -ERANGE, "range 0");
	range = (struct gputopo_file_range){ gputopo_place_at(pageable), UINT64_MAX, 1 };
	FAILS(gputopo_file_write(file, rig.queue, &range, 1, 0, NULL), -ERANGE, "any file");
	FAILS(read_whole(range.memory, GPUTOPO_DURABLE), -EINVAL, "flags");
	OK(gputopo_file_read(file, rig.queue, NULL, 0, 0, NULL));
	range.size = range.offset = 0;
	OK(gputopo_file_read(file, rig.queue, &range, 1, 0, NULL));
	OK(gputopo_file_open(rig.context, "/proc/self/exe", GPUTOPO_READ, &file));
	FAILS(write_whole(range.memory, 0), -EINVAL, "not open for writing");
}

Suite *file_suite(void)
{
	return SUITE("file", set_up, many_ranges_are_read_at_any_alignment_and_nothing_else,
		     rows_are_gathered_side_by_side_and_nothing_else,
		     rows_past_the_end_of_the_file_are_refused,
		     many_ranges_are_written_at_any_alignment_and_nothing_else,
		     cached_pages_come_from_the_cache_and_cold_ones_stay_out_of_it,
		     another_users_cold_file_stays_out_of_the_cache_too,
		     what_is_not_known_to_be_cached_is_read_ahead_and_not_pinned,
		     a_cold_file_from_a_server_stays_in_the_cache_for_the_other_ranks,
		     a_failure_that_only_close_reports_is_returned_or_else_logged,
		     a_file_that_must_exist_is_not_created,
		     with_few_cpus_the_device_fetches_cached_pages_itself,
		     ranges_that_are_pinned_in_turn_and_those_between_them_all_arrive,
		     where_o_direct_is_refused_the_cache_is_a_counted_fallback,
		     short_and_interrupted_calls_are_taken_up_again,
		     a_failure_names_its_cause_and_is_no_signal,
		     a_read_that_does_not_block_outlives_its_file_handle,
		     a_late_failure_is_returned_once_by_the_event_or_else_by_the_queue,
		     what_is_queued_behind_a_failure_does_not_run,
		     a_file_is_created_copied_into_and_emptied, bad_requests_are_refused,
		     getenv("FULL_FOLDER") ? a_full_disk_is_an_error : NULL);
}
