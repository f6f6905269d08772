/* SPDX-License-Identifier: MIT */
/*
 * Fails each allocation, each driver call and each call on a file of a whole workload in turn. With
 * HARDSHIP_STEP=n it takes only every nth. The heap's leaks show under AddressSanitizer.
 */
#include <dirent.h>
#include <stdio.h>

#include "tests/fake-cuda/control.h"
#include "tests/hardship/workload.h"
#include "tests/support/file-faults.h"
#include "tests/support/matrices.h"

/* For time's sake, the arrays take longer steps unless 1 is asked for, and sleep always does. */
static long step_for(void (*workload)(void))
{
	const char *text = getenv("HARDSHIP_STEP");
	const long step = text ? strtol(text, NULL, 10) : 1;

	if (workload == workload_run_sleep)
		return text && step == 1 ? 7 : 2 * step + 299;
	return workload == workload_run || (text && step == 1) ? step : 2 * step + 21;
}

static int open_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	ck_assert_ptr_nonnull(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void fail_disk(long nth)
{
	file_faults_fail_nth(nth, EIO);
}

static void fail_in_turn(const char *backend, void (*workload)(void), void (*inject)(long nth),
			 bool (*is_pending)(void))
{
	const int files = open_files();
	bool is_reached = true;
	long nth = 1;

	rig.backend = backend;
	for (; is_reached; nth += step_for(workload)) {
		inject(nth);
		workload();
		gputopo_free(steal(&rig.context));
		is_reached = !is_pending();
		inject(0);
		ck_assert_msg(fake_cuda_objects() == 0 && open_files() == files,
			      "a leak after number %ld failed", nth);
	}
	printf("%s: survived up to number %ld\n", tcase_name(), nth);
	ck_assert_int_gt(nth, inject == fail_disk ? 10 : 100);
}

static void fail_driver(long nth)
{
	fake_cuda_fail(NULL, nth);
}

static bool driver_failure_is_pending(void)
{
	return fake_cuda_failure_is_pending();
}

START_TEST(any_driver_call_may_fail)
{
	fail_in_turn("cuda", workload_run, fail_driver, driver_failure_is_pending);
	fail_in_turn("cuda", workload_run_arrays, fail_driver, driver_failure_is_pending);
}

START_TEST(any_allocation_may_fail_on_cuda)
{
	fail_in_turn("cuda", workload_run, allocations_fail, allocations_failure_is_pending);
	fail_in_turn("cuda", workload_run_arrays, allocations_fail, allocations_failure_is_pending);
}

START_TEST(any_allocation_may_fail_on_the_cpu)
{
	fail_in_turn("host", workload_run, allocations_fail, allocations_failure_is_pending);
	fail_in_turn("host", workload_run_arrays, allocations_fail, allocations_failure_is_pending);
}

START_TEST(any_call_on_a_file_may_fail)
{
	fail_in_turn("cuda", workload_run_arrays, fail_disk, file_faults_failure_is_pending);
}

START_TEST(sleep_survives_any_failure)
{
	fail_in_turn("cuda", workload_run_sleep, fail_driver, driver_failure_is_pending);
	fail_in_turn("cuda", workload_run_sleep, allocations_fail, allocations_failure_is_pending);
	fail_in_turn("host", workload_run_sleep, allocations_fail, allocations_failure_is_pending);
	fail_in_turn("cuda", workload_run_sleep, fail_disk, file_faults_failure_is_pending);
}

/*
 * An allocation fails while one tile is in memory, and two must fit afterwards. Returns false if
 * there were fewer than nth allocations.
 */
static bool hold_two_tiles_after(void (*inject)(long nth), long nth)
{
	struct array *array;
	bool is_reached;

	rig.backend = "host";
	rig_new_context("");
	array = new_matrix(IN_FILE, 20, 20, 10, 0);
	OK(try_box(array, NULL, tile_of(array, 0), GPUTOPO_READ));
	inject(nth);
	try_box(array, NULL, tile_of(array, 1), GPUTOPO_READ);
	is_reached = !allocations_failure_is_pending();
	allocations_fail(0);
	hold_box(array, NULL, tile_of(array, 0), GPUTOPO_READ);
	hold_box(array, NULL, tile_of(array, 1), GPUTOPO_READ);
	gputopo_free(steal(&rig.context));
	array_end(array);
	return is_reached;
}

/*
 * Only a refused mapping lowers the budget. Its place among the allocations depends on whether an
 * I/O thread is idle yet, so it has a round of its own.
 */
START_TEST(a_passing_lack_of_memory_takes_nothing_from_views)
{
	long nth = 1;

	ck_assert(hold_two_tiles_after(allocations_fail_mapping, 1));
	expect_warnings(1, "is lowered");
	while (hold_two_tiles_after(allocations_fail, nth))
		nth++;
	ck_assert_int_gt(nth, 1);
}

int main(void)
{
	return run_suites((Suite *[]){
		SUITE("driver", NULL, any_driver_call_may_fail),
		SUITE("cuda", NULL, any_allocation_may_fail_on_cuda),
		SUITE("host", NULL, any_allocation_may_fail_on_the_cpu),
		SUITE("disk", NULL, any_call_on_a_file_may_fail),
		SUITE("sleep", NULL, sleep_survives_any_failure),
		SUITE("budget", NULL, a_passing_lack_of_memory_takes_nothing_from_views), NULL });
}
