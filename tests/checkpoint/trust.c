/* SPDX-License-Identifier: MIT */
/* What is refused, and what is left after kills and failures. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/checkpoint/record-text.h"
#include "lib/mover/region/exit.h"
#include "tests/checkpoint/suites.h"
#include "tests/support/file-faults.h"

#define SIZE (200 * KIB)

static char bytes[SIZE];

static struct gputopo_array share_of(int rank, int ranks)
{
	const size_t from = SIZE * (size_t)rank / (size_t)ranks;

	return line_at("line", SIZE, from, SIZE * (size_t)(rank + 1) / (size_t)ranks - from,
		       gputopo_place_at(bytes + from));
}

/* The ranks take turns, and go on past a failure as careless ones would. The step is the seed. */
static int save_boxes(int64_t step, int ranks, const struct gputopo_array *boxes)
{
	struct gputopo_checkpoint *first = NULL, *checkpoint;
	struct failure failure = { 0 };

	fill(bytes, 0, SIZE, (unsigned int)step);
	for (int rank = 0; rank < ranks; rank++) {
		const int r = gputopo_checkpoint_begin(rig.context, FOLDER, step, rank, ranks,
						       &checkpoint);

		failure_keep(&failure, r);
		if (r < 0)
			continue;
		OK((int)gputopo_checkpoint_add(checkpoint, &boxes[rank], 0));
		gputopo_checkpoint_start(checkpoint, NULL, 0, NULL);
		failure_keep(&failure, gputopo_checkpoint_wait(checkpoint));
		if (first)
			gputopo_checkpoint_free(checkpoint);
		else
			first = checkpoint;
	}
	if (first)
		failure_keep(&failure, gputopo_checkpoint_commit(first));
	gputopo_checkpoint_free(first);
	return failure_raise(&failure);
}

static int save(int64_t step, int ranks)
{
	struct gputopo_array boxes[3];

	for (int rank = 0; rank < ranks; rank++)
		boxes[rank] = share_of(rank, ranks);
	return save_boxes(step, ranks, boxes);
}

static int find(unsigned int flags)
{
	return (int)gputopo_checkpoint_find(rig.context, FOLDER, INT64_MAX, flags);
}

static char found[PATH_MAX];

/* Hidden files count too. The first is left in found. */
static size_t count_files(const char *pattern)
{
	glob_t names;
	size_t count = 0;

	if (glob(pattern, GLOB_PERIOD, NULL, &names) != 0)
		return 0;
	for (size_t i = names.gl_pathc; i--;)
		if (names.gl_pathv[i][strlen(names.gl_pathv[i]) - 1] != '.' && ++count)
			snprintf(found, sizeof(found), "%s", names.gl_pathv[i]);
	globfree(&names);
	return count;
}

static void zero_bytes(const char *pattern, off_t offset)
{
	AUTO_CLOSE int fd = count_files(pattern) ? open(found, O_WRONLY) : -1;

	ck_assert_int_eq(pwrite(fd, (char[8]){ 0 }, 8, offset), 8);
}

START_TEST(another_name_type_or_shape_is_refused_and_nothing_changes)
{
	struct gputopo_array wanted[2] = { share_of(0, 1) };
	struct gputopo_restore *restore;

	OK(save(1, 2));
	fill(bytes, 0, SIZE, 9);
	OK(gputopo_restore_open(rig.context, FOLDER, 1, &restore));
#define REFUSED(change, text)                                                                   \
	FAILS((wanted[1] = *wanted, change, gputopo_restore_read(restore, NULL, wanted, 2, 0)), \
	      -EINVAL, text)
	REFUSED(wanted[1].name = "other", "no array \"other\"");
	REFUSED(wanted[1].type = "int8", "is wanted as 204800 of int8");
	REFUSED(wanted[1].element_size = 2, "\"line\" is 204800 of uint8 (1 bytes)");
	REFUSED(++*wanted[1].extent, "204801");
	REFUSED((wanted[1].dimensions = 2, wanted[1].extent[1] = 1), "204800 x 1");
	ck_assert(matches(bytes, 0, SIZE, 9));
	gputopo_restore_free(restore);
	FAILS(gputopo_restore_open(rig.context, FOLDER, 2, &restore), -ENOENT, "step-2");
}

START_TEST(ranks_that_disagree_commit_nothing)
{
	struct gputopo_array boxes[2] = { share_of(0, 2), share_of(1, 2) };
	struct gputopo_checkpoint *checkpoint;

	OK(save(1, 2));
	boxes[1].type = "int8";
	FAILS(save_boxes(2, 2, boxes), -EINVAL, "\"line\" is given both as");
	boxes[1] = boxes[0];
	FAILS(save_boxes(2, 2, boxes), -EINVAL, "overlap");
	boxes[1] = share_of(2, 3);
	FAILS(save_boxes(2, 2, boxes), -EINVAL, "are in no box");
	FAILS(save_boxes(2, 1, boxes), -EINVAL, "are in no box");

	/* The share of an earlier try must not stand in for one that was begun and given up. */
	for (int rank = 1; rank >= 0; rank--) {
		checkpoint = begin_with(2, rank, 2, share_of(rank, 2), 0);
		OK(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL));
		OK(gputopo_checkpoint_wait(checkpoint));
	}
	OK(gputopo_checkpoint_free(begin_with(2, 1, 2, share_of(1, 2), 0)));
	FAILS(gputopo_checkpoint_commit(checkpoint), -ENOENT, "rank 1 of 2 has not saved");
	ck_assert(find(GPUTOPO_READ) == 1 && count_files(FOLDER "/*") == 1);
}

START_TEST(a_share_that_has_lost_its_data_replaces_no_checkpoint)
{
	struct gputopo_checkpoint *checkpoint;

	OK(save(1, 1));
	for (int rank = 1; rank >= 0; rank--) {
		checkpoint = begin_with(1, rank, 2, share_of(rank, 2), 0);
		OK(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL));
		OK(gputopo_checkpoint_wait(checkpoint));
	}
	ck_assert(count_files(FOLDER "/step-1/rank-1-*.data") && unlink(found) == 0);
	FAILS(gputopo_checkpoint_commit(checkpoint), -EBADMSG, "rank-1-");
	ck_assert(line_matches(1, SIZE, 1));
}

START_TEST(the_newest_whole_checkpoint_is_found_and_damage_is_named)
{
	FAILS(find(0), -ENOENT, FOLDER);
	for (int step = 8; step <= 12; step++)
		OK(save(step, 2));
	zero_bytes(FOLDER "/step-12/rank-1-*", 70000);
	FAILS(restore_array(12, share_of(0, 1)), -EBADMSG,
	      "bytes 65536 to 102399, in array \"line\"");
	OK(restore_array(12, share_of(1, 3)));
	ck_assert(count_files(FOLDER "/step-11/rank-0-*") && truncate(found, 5) == 0);
	FAILS(restore_array(11, share_of(0, 1)), -EBADMSG, "it has 5 bytes");
	ck_assert(count_files(FOLDER "/step-10/rank-1-*") && unlink(found) == 0);
	zero_bytes(FOLDER "/step-9/record", 100);
	ck_assert_int_eq(find(0), 12);
	ck_assert(find(GPUTOPO_READ) == 8 && line_matches(8, SIZE, 8));
	expect_warnings(4, "step 12 is passed over");

	OK(gputopo_checkpoint_prune(rig.context, FOLDER, 11, 1));
	ck_assert_uint_eq(count_files(FOLDER "/*"), 5);
	OK(gputopo_checkpoint_prune(rig.context, FOLDER, 8, 0));
	FAILS(find(GPUTOPO_READ), -EBADMSG, "step-12");
	expect_warnings(4, "step 12");
}

START_TEST(the_last_few_are_kept_and_other_files_stay)
{
	for (int step = 1; step <= 4; step++) {
		OK(save(step, 1 + step % 3));
		close(creat(FOLDER "/step-1/notes", 0600));
		OK(gputopo_checkpoint_prune(rig.context, FOLDER, step, 2));
	}
	OK(save(4, 3));
	ck_assert(count_files(FOLDER "/step-[12]/*") == 1 && strstr(found, "notes"));
	ck_assert(count_files(FOLDER "/step-4/*") == 4 && line_matches(3, SIZE, 3));
}

static void make_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

START_TEST(files_that_only_look_like_ours_stay)
{
	static const char *const paths[] = { FOLDER "/step-1/rank-0-probes.data",
					     FOLDER "/step-1/record",
					     FOLDER "/step-2/rank-1-of-mine.record",
					     FOLDER "/step-2/rank-0-0123456789abcdef.old.data",
					     FOLDER "/step-3/rank-0-1.data" };

	OK(save(2, 2));
	ck_assert(mkdir(FOLDER "/step-1", 0700) == 0 && mkdir(FOLDER "/step-3", 0700) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		make_file(paths[i], "the program's own");
	zero_bytes(FOLDER "/step-2/record", 0);
	OK(save(4, 2));
	OK(gputopo_checkpoint_prune(rig.context, FOLDER, 4, 1));
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		ck_assert_msg(access(paths[i], F_OK) == 0, "%s is gone", paths[i]);
	ck_assert_uint_eq(count_files(FOLDER "/step-[123]/*"), ARRAY_SIZE(paths));
}

/* A new run starts from a link to another's step, or from links to its files. */
START_TEST(a_checkpoint_that_was_linked_to_outlives_the_run)
{
	for (int way = 0; way < 4; way++) {
		const bool links_files = way & 1, saves_again = way & 2;
		char name[NAME_MAX], target[PATH_MAX];

		enter_new_folder();
		OK(save(1, 1));
		ck_assert(rename(FOLDER, "other") == 0 && mkdir(FOLDER, 0700) == 0);
		ck_assert_uint_eq(count_files("other/step-1/*.data"), 1);
		if (links_files) {
			snprintf(name, sizeof(name), FOLDER "%.100s", strchr(found, '/'));
			ck_assert(mkdir(FOLDER "/step-1", 0700) == 0 && realpath(found, target));
			ck_assert_int_eq(symlink(target, name), 0);
			ck_assert_int_eq(
				symlink("../../other/step-1/record", FOLDER "/step-1/record"), 0);
		} else {
			ck_assert_int_eq(symlink("../other/step-1", FOLDER "/step-1"), 0);
		}
		ck_assert(line_matches(1, SIZE, 1));
		if (saves_again && links_files)
			OK(save(1, 2));
		else if (saves_again)
			FAILS(save(1, 2), -EEXIST, "step-1 is a link");
		ck_assert(line_matches(1, SIZE, 1));
		OK(save(2, 2));
		OK(gputopo_checkpoint_prune(rig.context, FOLDER, 2, 1));
		ck_assert_uint_eq(count_files(FOLDER "/*"), 1);
		ck_assert(gputopo_checkpoint_find(rig.context, "other", 9, GPUTOPO_READ) == 1);
		ck_assert(access(target, F_OK) == 0 || !links_files);
	}
}

START_TEST(a_damaged_version_is_told_from_a_later_one)
{
	AUTO_CLOSE int fd = -1;

	OK(save(1, 1));
	OK(save(2, 1));
	fd = open(FOLDER "/step-2/record", O_WRONLY);
	ck_assert_int_eq(pwrite(fd, "3", 1, strlen("gputopo-checkpoint ")), 1);
	ck_assert_int_eq(find(0), 1);
	expect_warnings(1, "its version is wrong");
	make_file(FOLDER "/step-2/record", "gputopo-checkpoint 3\nwhat comes later\n");
	FAILS(find(0), -ENOTSUP, "a later release");
}

/* Comparing each box with each other would take fifty times as long. */
START_TEST(many_boxes_commit_whichever_dimension_is_cut)
{
	clock_t times[3] = { clock() };

	for (int cut = 0; cut < 2; cut++) {
		struct gputopo_array box = { "columns",
					     NULL,
					     1,
					     2,
					     GPUTOPO_ORDER_C,
					     { 1, 1 },
					     .count = { 1, 1 },
					     .memory = gputopo_place_at(bytes) };
		struct gputopo_checkpoint *checkpoint;
		int64_t r = gputopo_checkpoint_begin(rig.context, FOLDER, cut, 0, 1, &checkpoint);

		box.extent[cut] = 50000;
		for (; r >= 0 && box.start[cut] < box.extent[cut]; box.start[cut]++)
			r = gputopo_checkpoint_add(checkpoint, &box, 0);
		OK((int)r);
		OK(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL));
		OK(gputopo_checkpoint_free(checkpoint));
		times[cut + 1] = clock();
	}
	ck_assert_int_lt(times[2] - times[1], 10 * (times[1] - times[0]));
}

START_TEST(no_change_to_a_record_goes_unseen_but_that_of_its_spaces)
{
	AUTO_RECORD struct record record = { { 0 } };
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *file;

	OK(save(1, 2));
	OK(record_load(FOLDER "/step-1/record", &record));
	OK(record_to_text(&record, &text, &size));
	for (size_t i = 0; i < 2 * (size - 1); i++) {
		AUTO_RECORD struct record changed = { { 0 } };
		AUTO_FREE char *copy = strdup(text);

		copy[i / 2] = (char)(i % 2 ? 0 : copy[i / 2] ^ 1);
		ck_assert_msg(record_parse(copy, &changed) < 0, "byte %zu", i / 2);
	}
	file = fopen(FOLDER "/step-1/record", "w");
	fputs("\xef\xbb\xbf", file);
	for (const char *at = text; *at; at++)
		fputs(*at == '\n' ? " \r\n\r\n" : (char[]){ *at, 0 }, file);
	fclose(file);
	ck_assert(line_matches(1, SIZE, 1));
}

START_TEST(a_stored_checkpoint_of_the_first_format_restores)
{
	const char *stored = getenv("FORMAT_1");
	const struct gputopo_array whole = { "u v",
					     "uint8",
					     1,
					     2,
					     GPUTOPO_ORDER_FORTRAN,
					     { 4, 3 },
					     .count = { 4, 3 },
					     .memory = gputopo_place_at(bytes) };

	ck_assert(stored && symlink(stored, FOLDER) == 0);
	OK(restore_array(5, whole));
	ck_assert_str_eq(bytes, "abghcdijefkl");
}

static int save_and_prune(int64_t step, int ranks)
{
	const int r = save(step, ranks);

	return r < 0 ? r : gputopo_checkpoint_prune(rig.context, FOLDER, step, 1);
}

/* Each child saves the next step, and what it leaves is there for the next child to find. */
START_TEST(killed_or_failing_at_any_call_the_last_checkpoint_is_whole)
{
	for (int mode = 0; mode < 3; mode++) {
		const int ranks = mode ? 2 : 1, fault = mode < 2 ? FAULT_KILL : ENOSPC;
		int last = 0, status = 1, lost = 0;

		enter_new_folder();
		rig_new_context("log-level=none");
		OK(save(last, 1));
		for (long nth = 1; status != 0; nth++) {
			int now;

			gputopo_free(steal(&rig.context));
			if (fork() == 0) {
				rig_new_context("log-level=none");
				file_faults_fail_nth(nth, fault);
				status = save_and_prune(last + 1, ranks);
				_exit(file_faults_failure_is_pending() ? 0 : status < 0 ? 1 : 2);
			}
			ck_assert_int_gt(wait(&status), 0);
			rig_new_context("");
			rig.queue = NULL;
			now = find(GPUTOPO_READ);
			ck_assert_msg(now == last + 1 ||
					      (now == last && status != 0 && status != 2 << 8),
				      "step %d after %d, at call %ld", now, last, nth);
			ck_assert(line_matches(now, SIZE, (unsigned int)now));
			lost += now == last;
			last = now;
		}
		ck_assert(lost > 5 && last > 1);
		ck_assert_uint_eq(count_files(FOLDER "/*/*"), (size_t)ranks + 1);
	}
}

/* Otherwise a disk with room for just one more checkpoint would never take another. */
START_TEST(a_save_that_finds_the_disk_full_clears_what_a_killed_job_has_left)
{
	OK(save(0, 2));
	for (int ranks = 1; ranks <= 2; ranks++) {
		struct gputopo_checkpoint *left = begin_with(1, 1, 2, share_of(1, 2), 0);

		OK(gputopo_checkpoint_start(left, NULL, 0, NULL));
		OK(gputopo_checkpoint_free(left));
		file_faults_fail(CALL_WRITE, ENOSPC);
		FAILS(save(2, ranks), -ENOSPC, "step-2");
		file_faults_fail(CALL_WRITE, 0);
		ck_assert(count_files(FOLDER "/step-1") == 0 && line_matches(0, SIZE, 0));
	}
}

START_TEST(a_failure_in_the_background_is_told_once)
{
	struct gputopo_checkpoint *checkpoint = begin_with(1, 0, 1, share_of(0, 1), 0);

	file_faults_fail(CALL_WRITE, ENOSPC);
	OK(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL));
	FAILS(gputopo_flush(rig.context), -ENOSPC, "run/step-1 was not saved");
	expect_warnings(1, "No space left");
	OK(gputopo_flush(rig.context));
	OK(gputopo_checkpoint_start(begin_with(2, 0, 1, share_of(0, 1), 0), NULL, 0, NULL));
	gputopo_free(steal(&rig.context));
	expect_warnings(1, "run/step-2 was not saved");
}

static void *free_the_disk_at_exit(void *data)
{
	while (!exit_is_saving())
		usleep(1000);
	file_faults_hold(0);
	return NULL;
}

START_TEST(an_exit_finishes_a_running_checkpoint)
{
	pthread_t thread;
	int status;

	gputopo_free(steal(&rig.context));
	if (fork() == 0) {
		rig_new_context("");
		fill(bytes, 0, SIZE, 1);
		file_faults_hold(CALL_GROW);
		OK(gputopo_checkpoint_start(begin_with(1, 0, 1, share_of(0, 1), 0), NULL, 0, NULL));
		ck_assert_int_eq(pthread_create(&thread, NULL, free_the_disk_at_exit, NULL), 0);
		pthread_detach(thread);
		exit(EXIT_SUCCESS);
	}
	ck_assert(wait(&status) > 0 && status == 0);
	rig_set_up();
	ck_assert(line_matches(1, SIZE, 1));
}

static struct gputopo_region *new_matrix_of(const char *type, size_t element_size, size_t rows)
{
	const struct gputopo_shape shape = {
		2, GPUTOPO_ORDER_C, element_size, { rows, SIZE / element_size / rows }
	};
	struct gputopo_region *region;

	OK(gputopo_region_new(rig.context, SIZE, 0, &region));
	OK(gputopo_region_set_shape(region, &shape));
	OK(gputopo_region_set_type(region, type));
	return region;
}

static int save_region(struct gputopo_region *region, unsigned int seed)
{
	struct gputopo_checkpoint *checkpoint;
	int r;

	host_write(region, 0, SIZE, seed);
	r = gputopo_region_checkpoint(region, "saved", 0, &checkpoint);
	return r < 0 ? r : gputopo_checkpoint_free(checkpoint);
}

START_TEST(a_region_refuses_another_shape_type_or_content_unless_the_file_has_no_record)
{
	struct gputopo_region *region = new_matrix_of("float64", 8, 100), *line;

	OK(save_region(region, 1));
	ck_assert_uint_eq(count_files("*"), 2);
	FAILS(gputopo_region_restore(new_matrix_of("float64", 8, 200), "saved"), -EINVAL,
	      "saved holds 100 x 256 of float64 (8 bytes) in C order, but the region is 200 x 128");
	FAILS(gputopo_region_restore(new_matrix_of("int64", 8, 100), "saved"), -EINVAL, "int64");
	FAILS(gputopo_region_restore(new_matrix_of("", 4, 100), "saved"), -EINVAL, "4 bytes");
	OK(gputopo_region_new(rig.context, SIZE, 0, &line));
	ck_assert_int_eq(symlink("saved", "link"), 0);
	OK(gputopo_region_restore(line, "link"));
	ck_assert(host_matches(line, 0, SIZE, 1));

	zero_bytes("saved", SIZE - 8);
	FAILS(gputopo_region_restore(region, "link"), -EBADMSG, "saved is damaged");
	ck_assert(host_matches(region, 0, SIZE, 1) && unlink("saved.record") == 0);
	region = new_matrix_of("int32", 4, 50);
	OK(gputopo_region_restore(region, "saved"));
	ck_assert(host_matches(region, 0, SIZE - 8, 1) && !host_matches(region, 0, SIZE, 1));
}

/* A hub's cache, git-annex and DVC turn each file into a link to one of another name. */
START_TEST(a_record_is_found_beside_a_link)
{
	struct gputopo_region *region = new_matrix_of("float64", 8, 100);

	OK(save_region(region, 1));
	ck_assert(mkdir("blobs", 0700) == 0 && rename("saved", "blobs/a") == 0 &&
		  rename("saved.record", "blobs/b") == 0 && symlink("blobs/a", "saved") == 0 &&
		  symlink("blobs/b", "saved.record") == 0);
	OK(gputopo_region_restore(region, "saved"));
	zero_bytes("blobs/a", 0);
	FAILS(gputopo_region_restore(region, "saved"), -EBADMSG, "saved.record");
}

static void *restore_saved(void *region)
{
	return (void *)(intptr_t)gputopo_region_restore(region, "saved");
}

START_TEST(a_restore_beside_a_save_gets_one_whole_checkpoint)
{
	struct gputopo_region *region = new_matrix_of("", 8, 100);
	pthread_t thread;
	void *result;

	OK(save_region(region, 2));
	ck_assert(rename("saved", "next") == 0 && rename("saved.record", "next.record") == 0);
	OK(save_region(region, 1));
	ck_assert_int_eq(rename("next.record", "saved.record.new"), 0);

	/* The saver replaces the data while the reader holds the old data against the new record.
	 */
	file_faults_hold(CALL_READ);
	ck_assert_int_eq(pthread_create(&thread, NULL, restore_saved, region), 0);
	file_faults_wait_until_held();
	ck_assert_int_eq(rename("next", "saved"), 0);
	file_faults_hold(0);
	ck_assert(pthread_join(thread, &result) == 0 && !result);
	ck_assert(host_matches(region, 0, SIZE, 2));
}

/* It starts from a file with no record. Each child is killed a call later than the last. */
START_TEST(a_region_and_its_record_stay_together_whenever_the_saver_is_killed)
{
	unsigned int last = 0;
	int status = 1;

	OK(save_region(new_matrix_of("", 8, 100), last));
	ck_assert_int_eq(unlink("saved.record"), 0);
	for (unsigned int nth = 1; status != 0; nth++) {
		struct gputopo_region *region;

		gputopo_free(steal(&rig.context));
		if (fork() == 0) {
			rig_new_context("");
			file_faults_fail_nth(nth, FAULT_KILL);
			_exit(save_region(new_matrix_of("", 8, 100), nth) < 0);
		}
		ck_assert(wait(&status) > 0 && (status == 0 || WIFSIGNALED(status)));
		rig_new_context("");
		region = new_matrix_of("", 8, 100);
		OK(gputopo_region_restore(region, "saved"));
		last = host_matches(region, 0, SIZE, nth) ? nth : last;
		ck_assert(host_matches(region, 0, SIZE, last) && (status != 0 || last == nth));
		if (last)
			FAILS(gputopo_region_restore(new_matrix_of("", 8, 200), "saved"), -EINVAL,
			      "holds");
	}
	ck_assert_uint_eq(count_files("*"), 2);
}

Suite *trust_suite(void)
{
	return SUITE(
		"trust", set_up, another_name_type_or_shape_is_refused_and_nothing_changes,
		ranks_that_disagree_commit_nothing,
		a_share_that_has_lost_its_data_replaces_no_checkpoint,
		the_newest_whole_checkpoint_is_found_and_damage_is_named,
		the_last_few_are_kept_and_other_files_stay, files_that_only_look_like_ours_stay,
		a_checkpoint_that_was_linked_to_outlives_the_run,
		a_damaged_version_is_told_from_a_later_one,
		many_boxes_commit_whichever_dimension_is_cut,
		no_change_to_a_record_goes_unseen_but_that_of_its_spaces,
		killed_or_failing_at_any_call_the_last_checkpoint_is_whole,
		a_save_that_finds_the_disk_full_clears_what_a_killed_job_has_left,
		a_failure_in_the_background_is_told_once, an_exit_finishes_a_running_checkpoint,
		a_stored_checkpoint_of_the_first_format_restores,
		a_region_refuses_another_shape_type_or_content_unless_the_file_has_no_record,
		a_record_is_found_beside_a_link, a_restore_beside_a_save_gets_one_whole_checkpoint,
		a_region_and_its_record_stay_together_whenever_the_saver_is_killed);
}
