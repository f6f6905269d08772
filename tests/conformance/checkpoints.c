/* SPDX-License-Identifier: MIT */
/* Checkpoints, which go to $TMPDIR. FULL_FOLDER names a folder with 4 MiB of room. */
#include <fcntl.h>
#include <gputopo-checkpoint.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/mover/chunk/snapshots.h"
#include "tests/conformance/suites.h"
#include "tests/support/file-faults.h"
#include "tests/support/matrices.h"

#define TILES 9
#define BAND_BYTES (64 * KIB)

static char path[PATH_MAX], hidden[PATH_MAX + 16];

static void name_file(const char *folder)
{
	const char *name;

	close(make_file(path, folder));
	name = strrchr(path, '/') + 1;
	snprintf(hidden, sizeof(hidden), "%.*s.%s.gputopo", (int)(name - path), path, name);
	ck_assert_int_eq(unlink(path), 0);
}

/* Removes the checkpoint and its records, and returns whether it was there. */
static bool remove_saved(void)
{
	char record[PATH_MAX + 16];

	snprintf(record, sizeof(record), "%s.record.new", path);
	unlink(record);
	*strrchr(record, '.') = '\0';
	unlink(record);
	return unlink(path) == 0;
}

static void set_up(void)
{
	name_file(getenv("TMPDIR"));
}

/* Of 2.6 MB, which is more than the device may have. */
static struct array *new_state(enum storage storage)
{
	OK(gputopo_device_set_budget(rig.device, 2 * MIB));
	return new_matrix(storage, 550, 590, 200, 200);
}

static void change_all(struct array *array, unsigned int seed)
{
	for (size_t i = 0; i < TILES; i++)
		array_change(array, i % 4 ? rig.queue : NULL, tile_of(array, TILES - 1 - i),
			     seed * TILES + (unsigned int)i);
}

static char *copy_of(const struct array *array)
{
	return memcpy(malloc(array->size), array->plain, array->size);
}

static bool file_has(const struct array *array, const char *wanted)
{
	AUTO_FREE char *saved = array_saved(array, path);

	return saved && memcmp(saved, wanted, array->size) == 0;
}

static struct gputopo_checkpoint *begin(const struct array *array)
{
	struct gputopo_checkpoint *checkpoint;

	OK(gputopo_region_checkpoint(array->region, path, 0, &checkpoint));
	return checkpoint;
}

/* A failure may come from the call, or from the wait. */
static int save_to(const struct array *array, const char *name)
{
	struct gputopo_checkpoint *checkpoint;
	int r = gputopo_region_checkpoint(array->region, name, 0, &checkpoint);

	if (r < 0)
		return r;
	/* A failure that only the free reports is also logged. */
	r = gputopo_checkpoint_wait(checkpoint);
	ck_assert_int_eq(gputopo_checkpoint_free(checkpoint), r);
	return r;
}

/* The disk takes nothing until every byte has been changed again, in each way that there is. */
START_TEST(a_checkpoint_has_the_region_as_it_was_and_writers_go_on)
{
	const struct gputopo_box across = box_at(150, 150, 100, 300),
				 beside = box_at(9, 9, 100, 300);

	rig_set_up();
	for (enum storage storage = 0; storage < STORAGES; storage++) {
		struct array *array = new_state(storage);
		struct gputopo_checkpoint *checkpoint;
		AUTO_FREE char *then = NULL;

		change_all(array, 1);
		then = copy_of(array);
		file_faults_hold(CALL_WRITE);
		checkpoint = begin(array);
		array_change(array, rig.queue, across, 2);
		OK(gputopo_region_copy_box(rig.queue, array->region, &beside, array->region,
					   &across, 0, NULL));
		OK(gputopo_region_write(array->region, NULL, array->size - 99, 99,
					gputopo_place_at(then), 0, NULL));
		change_all(array, 3);
		ck_assert_int_eq(gputopo_checkpoint_poll(checkpoint), 0);
		ck_assert_int_lt(access(path, F_OK), 0);
		file_faults_hold(0);
		OK(gputopo_checkpoint_wait(checkpoint));
		ck_assert_int_eq(gputopo_checkpoint_poll(checkpoint), 1);
		OK(gputopo_checkpoint_free(checkpoint));
		ck_assert(file_has(array, then) && all_matches(array));

		OK(gputopo_region_restore(array->region, path));
		memcpy(array->plain, then, array->size);
		ck_assert(array_matches(array, rig.queue, tile_of(array, 1)));
		change_all(array, 4);
		ck_assert(file_has(array, then));
		checkpoint = begin(array);
		memcpy(then, array->plain, array->size);
		free_array(array);
		ck_assert_int_eq(gputopo_checkpoint_poll(checkpoint), 1);
		OK(gputopo_checkpoint_free(checkpoint));
		ck_assert(file_has(array, then) && access(hidden, F_OK) < 0 && remove_saved());
	}
}

START_TEST(a_checkpoint_has_the_work_that_was_queued_and_does_not_wait_for_it)
{
	struct gputopo_checkpoint *checkpoint;
	struct gputopo_region *region;
	atomic_bool go = false;
	char *written;

	rig_set_up();
	region = new_region(2 * CHUNK, 4, 1);
	written = new_pinned(CHUNK);
	check_chunk(region, rig.queue, 0, 1);
	fill(written, 0, CHUNK, 2);
	hold_until(rig.queue, &go);
	OK(device_write(region, rig.queue, 0, CHUNK, written));
	file_faults_history();
	OK(gputopo_region_checkpoint(region, path, 0, &checkpoint));
	usleep(20000);
	ck_assert_int_eq(gputopo_checkpoint_poll(checkpoint), 0);
	go = true;
	host_write(region, 0, 2 * CHUNK, 3);
	OK(gputopo_checkpoint_free(checkpoint));
	/* Only in this order is it whole after a loss of power too. */
	ck_assert_ptr_nonnull(strstr(file_faults_history(), "wsrf"));
	OK(gputopo_region_restore(region, path));
	ck_assert(host_matches(region, 0, CHUNK, 2) && host_matches(region, CHUNK, CHUNK, 1));

	/* Freeing the context finishes one that runs. */
	ck_assert(remove_saved());
	stall(rig.queue);
	OK(device_write(region, rig.queue, 0, CHUNK, written));
	OK(gputopo_region_checkpoint(region, path, 0, &checkpoint));
	gputopo_free(steal(&rig.context));
	ck_assert(remove_saved());
}

static void write_or_watch(unsigned int thread, void *array)
{
	static atomic_bool is_written;

	if (thread == 0) {
		change_all(array, 2);
		is_written = true;
		return;
	}
	usleep(100000);
	ck_assert(!is_written);
	file_faults_hold(0);
}

static void leave_room_for(struct gputopo_region *region, size_t tiles)
{
	MANAGER_LOCKED(region->manager);

	region->snapshot->limit = tiles;
}

START_TEST(without_memory_to_set_more_aside_writers_wait_for_the_disk)
{
	struct gputopo_checkpoint *checkpoint;
	AUTO_FREE char *then = NULL;
	struct array *array;

	rig_set_up();
	array = new_state(IN_FILE);
	OK(gputopo_set_host_budget(rig.context, MIB));
	then = copy_of(array);
	file_faults_hold(CALL_GROW);
	checkpoint = begin(array);
	leave_room_for(array->region, 2);
	in_threads(2, write_or_watch, array);
	OK(gputopo_checkpoint_free(checkpoint));
	ck_assert(file_has(array, then) && remove_saved());
	free_array(array);
}

/* A tile is one call's worth. */
static struct array *new_bands(enum storage storage)
{
	return new_matrix(storage, TILES, BAND_BYTES / sizeof(double), 1, 0);
}

/* Tells how many checkpoints have finished, after each. Number n has the data of seed n. */
static _Noreturn void compute_until_killed(long nth, int report)
{
	struct array *array;

	/* A real GPU takes long to open. */
	if (nth % 8 != 1)
		rig.backend = "host", rig.index = 0;
	rig_set_up();
	array = new_bands((enum storage)(nth % STORAGES));
	change_all(array, 1);
	for (unsigned char number = 1;; number++) {
		struct gputopo_checkpoint *checkpoint = begin(array);

		change_all(array, number + 1U);
		OK(gputopo_checkpoint_free(checkpoint));
		ck_assert_int_eq(write(report, &number, 1), 1);
		if (number == 1)
			file_faults_fail_nth(nth, FAULT_KILL);
	}
}

static bool file_has_number(size_t number)
{
	static char wanted[TILES][BAND_BYTES];

	for (size_t i = 0; i < TILES; i++)
		fill_noise(wanted[TILES - 1 - i], BAND_BYTES, (unsigned int)(number * TILES + i));
	return file_has(&(struct array){ .size = sizeof(wanted) }, (char *)wanted);
}

/* What each child leaves half written is there for the next to find. */
START_TEST(killed_at_any_call_the_last_checkpoint_is_whole)
{
	size_t old = 0, new = 0, last = 1;

	for (long nth = 1; last < 2; nth++) {
		unsigned char numbers[8];
		int ends[2], status;

		ck_assert_int_eq(pipe(ends), 0);
		if (fork() == 0)
			compute_until_killed(nth, ends[1]);
		close(ends[1]);
		ck_assert(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
		last = (size_t)read(ends[0], numbers, sizeof(numbers));
		close(ends[0]);
		old += file_has_number(last);
		new += file_has_number(last + 1);
		ck_assert_msg(old + new == (size_t)nth, "not whole after a kill at call %ld", nth);
	}
	ck_assert(old && new);
	rig_set_up();
	OK(save_to(new_bands(IN_LIBRARY), path));
	ck_assert(access(hidden, F_OK) < 0 && remove_saved());
}

static void check_failure(struct array *array, int code)
{
	AUTO_FREE char *before = array_saved(array, path);

	change_all(array, (unsigned int)code);
	FAILS(save_to(array, path), -code, strerror(code));
	ck_assert(before && file_has(array, before) && access(hidden, F_OK) < 0);
	ck_assert(all_matches(array));
}

START_TEST(a_failure_leaves_the_last_checkpoint_and_the_region)
{
	static const struct {
		unsigned int calls;
		int code;
	} faults[] = { { CALL_WRITE | CALL_GROW, ENOSPC },
		       { CALL_WRITE, EDQUOT },
		       { CALL_SYNC, EIO },
		       { CALL_CLOSE, EDQUOT },
		       { CALL_RENAME, EROFS } };
	struct gputopo_checkpoint *checkpoint;
	struct array *array;
	struct rlimit limit;

	rig_set_up();
	array = new_state(IN_LIBRARY);
	OK(save_to(array, path));
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		file_faults_fail(faults[i].calls, faults[i].code);
		check_failure(array, faults[i].code);
	}
	file_faults_fail(CALL_WRITE, EIO);
	checkpoint = begin(array);
	change_all(array, 1);
	FAILS(gputopo_checkpoint_wait(checkpoint), -EIO, "array-");
	FAILS(gputopo_checkpoint_poll(checkpoint), -EIO, "Input/output error");
	file_faults_fail(0, 0);
	OK(save_to(array, path));
	ck_assert(file_has(array, array->plain));
	FAILS(gputopo_checkpoint_free(checkpoint), -EIO, "Input/output error");

	file_faults_fail(CALL_READ, EIO);
	FAILS(gputopo_region_restore(array->region, path), -EIO, "Input/output error");
	file_faults_fail(0, 0);
	OK(gputopo_region_restore(array->region, path));
	ck_assert(all_matches(array));

	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = array->size - 1;
	ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
	FAILS(save_to(array, path), -EFBIG, "ulimit -f");
	ck_assert(file_has(array, array->plain) && remove_saved());
}

START_TEST(on_a_full_disk_the_last_checkpoint_is_whole)
{
	struct array *array;

	name_file(getenv("FULL_FOLDER"));
	rig_set_up();
	array = new_state(IN_FILE);
	OK(save_to(array, path));
	check_failure(array, ENOSPC);
	ck_assert(remove_saved());
}

START_TEST(what_is_in_the_way_of_a_checkpoint_or_a_restore_is_named)
{
	struct gputopo_checkpoint *checkpoint;
	struct array *array, *other;
	struct gputopo_view *view;
	char second[PATH_MAX + 16];
	struct stat status;

	rig_set_up();
	array = new_state(IN_LIBRARY), other = new_state(IN_WRAPPED);
	snprintf(second, sizeof(second), "%s/no/such", path);
	FAILS(save_to(array, second), -ENOENT, "no/such");
	FAILS(gputopo_region_restore(array->region, path), -ENOENT, "No such file");
	ck_assert_int_eq(mkdir(path, 0700), 0);
	ck_assert(save_to(array, path) < 0 && rmdir(path) == 0 && access(hidden, F_OK) < 0);
	ck_assert(save_to(array, "") < 0 && access("..gputopo", F_OK) < 0);
	FAILS(save_to(array, NULL), -EINVAL, "NULL");
	FAILS(gputopo_region_checkpoint(array->region, path, 1, &checkpoint), -EINVAL, "flags");
	FAILS(gputopo_region_checkpoint(array->region, path, 0, NULL), -EINVAL, "NULL");
	FAILS(gputopo_checkpoint_poll(NULL), -EINVAL, "NULL");
	OK(gputopo_checkpoint_free(NULL));

	view = hold_box(array, rig.queue, tile_of(array, 0), READ_WRITE);
	FAILS(save_to(array, path), -EBUSY, "release");
	OK(gputopo_view_release(view));
	view = hold_box(array, rig.queue, tile_of(array, 0), GPUTOPO_READ);
	file_faults_hold(CALL_SYNC);
	checkpoint = begin(array);
	snprintf(second, sizeof(second), "%s-2", path);
	FAILS(save_to(array, second), -EBUSY, "checkpoint");
	file_faults_wait_until_held();
	FAILS(save_to(other, path), -EBUSY, "checkpoint");
	file_faults_hold(0);
	OK(gputopo_checkpoint_free(checkpoint));
	ck_assert(file_has(array, array->plain) && access(second, F_OK) < 0);
	FAILS(gputopo_region_restore(array->region, path), -EBUSY, "release");
	OK(gputopo_view_release(view));

	/* The new file is no more open to others than the one that it replaces. */
	ck_assert_int_eq(chmod(path, 0600), 0);
	OK(save_to(array, path));
	ck_assert(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);

	for (off_t size = (off_t)array->size - 1; size <= (off_t)array->size + 1; size += 2) {
		ck_assert_int_eq(truncate(path, size), 0);
		FAILS(gputopo_region_restore(other->region, path), -ERANGE, "bytes");
	}
	ck_assert(all_matches(other) && remove_saved());
}

START_TEST(what_a_killed_checkpoint_of_release_0_2_left_is_removed)
{
	char partial[PATH_MAX + 16];
	struct array *array;
	int fd;

	rig_set_up();
	array = new_bands(IN_LIBRARY);
	snprintf(partial, sizeof(partial), "%s.partial", path);
	fd = open(partial, O_RDWR | O_CREAT, 0600);
	ck_assert_int_eq(ftruncate(fd, 7), 0);
	OK(save_to(array, path));
	ck_assert_msg(access(partial, F_OK) == 0, "a file of another size is a stranger's");
	ck_assert(ftruncate(fd, (off_t)array->size) == 0 && flock(fd, LOCK_EX) == 0);
	OK(save_to(array, path));
	ck_assert_msg(access(partial, F_OK) == 0, "a locked file is a live saver's");
	close(fd);
	OK(save_to(array, path));
	ck_assert(access(partial, F_OK) < 0 && remove_saved());
}

static void *tick_with_priority(void *data)
{
	struct region_manager *manager = data;
	MANAGER_LOCKED_WITH_PRIORITY(manager);

	manager->clock++;
	return NULL;
}

/* Without that, a loop of acquires that map memory would keep a checkpoint from ever ending. */
START_TEST(a_new_call_gives_way_to_work_that_waits_for_the_lock)
{
	struct gputopo_region *region;

	rig_set_up();
	OK(gputopo_region_new(rig.context, MIB, 0, &region));
	for (int round = 0; round < 20; round++) {
		struct region_manager *manager = region->manager;
		uint64_t before;
		pthread_t thread;

		manager_lock(manager);
		before = manager->clock;
		ck_assert_int_eq(pthread_create(&thread, NULL, tick_with_priority, manager), 0);
		while (!manager->is_gate_closed)
			sched_yield();
		manager_lock(manager_unlock(manager));
		ck_assert_uint_eq(manager->clock, before + 1);
		manager_unlock(manager);
		pthread_join(thread, NULL);
	}
}

static void *give_back_windows(void *context)
{
	OK(gputopo_checkpoint_trim(context));
	return NULL;
}

/* A checkpoint gives them back before it is published, so a loop of acquires would delay that. */
START_TEST(pinned_windows_are_given_back_with_priority)
{
	struct region_manager *manager;
	struct gputopo_region *region;
	bool had_priority = false;
	pthread_t thread;

	rig_set_up();
	OK(gputopo_region_new(rig.context, MIB, 0, &region));
	manager = region->manager;
	manager_lock(manager);
	ck_assert_int_eq(pthread_create(&thread, NULL, give_back_windows, rig.context), 0);
	for (int i = 0; i < 10000 && !(had_priority = manager->is_gate_closed); i++)
		usleep(1000);
	manager_unlock(manager);
	pthread_join(thread, NULL);
	ck_assert(had_priority);
}

Suite *checkpoint_suite(void)
{
	return SUITE("checkpoint", set_up, a_checkpoint_has_the_region_as_it_was_and_writers_go_on,
		     a_checkpoint_has_the_work_that_was_queued_and_does_not_wait_for_it,
		     without_memory_to_set_more_aside_writers_wait_for_the_disk,
		     a_new_call_gives_way_to_work_that_waits_for_the_lock,
		     pinned_windows_are_given_back_with_priority,
		     killed_at_any_call_the_last_checkpoint_is_whole,
		     a_failure_leaves_the_last_checkpoint_and_the_region,
		     what_is_in_the_way_of_a_checkpoint_or_a_restore_is_named,
		     what_a_killed_checkpoint_of_release_0_2_left_is_removed,
		     getenv("FULL_FOLDER") ? on_a_full_disk_the_last_checkpoint_is_whole : NULL);
}
