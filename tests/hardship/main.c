/* SPDX-License-Identifier: MIT */
/*
 * Fails each allocation, and each driver call, of a whole workload in turn. With HARDSHIP_STEP=n it
 * takes only every nth. The heap's leaks show under AddressSanitizer.
 */
#include <dirent.h>
#include <stdio.h>

#include "tests/fake-cuda/control.h"
#include "tests/hardship/allocations.h"
#include "tests/hardship/workload.h"
#include "tests/support/support.h"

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

static void fail_in_turn(const char *backend, void (*inject)(long nth), bool (*is_pending)(void))
{
	const char *step = getenv("HARDSHIP_STEP");
	const int files = open_files();
	bool is_reached = true;
	long nth = 1;

	rig.backend = backend;
	for (; is_reached; nth += step ? strtol(step, NULL, 10) : 1) {
		inject(nth);
		workload_run();
		gputopo_free(steal(&rig.context));
		is_reached = !is_pending();
		inject(0);
		ck_assert_msg(fake_cuda_objects() == 0 && open_files() == files,
			      "a leak after number %ld failed", nth);
	}
	printf("%s: survived up to number %ld\n", tcase_name(), nth);
	ck_assert_int_gt(nth, 100);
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
	fail_in_turn("cuda", fail_driver, driver_failure_is_pending);
}

START_TEST(any_allocation_may_fail_on_cuda)
{
	fail_in_turn("cuda", allocations_fail, allocations_failure_is_pending);
}

START_TEST(any_allocation_may_fail_on_the_cpu)
{
	fail_in_turn("host", allocations_fail, allocations_failure_is_pending);
}

int main(void)
{
	return run_suites((Suite *[]){ SUITE("driver", NULL, any_driver_call_may_fail),
				       SUITE("cuda", NULL, any_allocation_may_fail_on_cuda),
				       SUITE("host", NULL, any_allocation_may_fail_on_the_cpu),
				       NULL });
}
