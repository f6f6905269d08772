/* SPDX-License-Identifier: MIT */
/*
 * conformance BACKEND [INDEX]: what every back end must do, and what this one must besides. With
 * CONFORMANCE_EVERYTHING set, it also moves over 4 GiB, and copies to the other runtimes.
 */
#include <stdio.h>
#include <sys/wait.h>

#include "tests/conformance/suites.h"

/* In a child, since a driver does not survive the fork before each test. */
static int try_device(void)
{
	int status = 0;

	if (fork() == 0) {
		int r = gputopo_new(NULL, &rig.context);

		if (r == 0)
			r = gputopo_device_open_index(rig.context, rig.backend, rig.index,
						      &rig.device);
		if (r < 0)
			fprintf(stderr, "no %s device: %s\n", rig.backend, gputopo_error_message());
		_exit(r == -ENODEV ? EXIT_SKIPPED : r < 0);
	}
	return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	Suite *particular = NULL;
	int status;

	rig.backend = argc > 1 ? argv[1] : "host";
	rig.index = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
	status = try_device();
	if (status != EXIT_SUCCESS)
		return status;
#ifdef HAVE_CUDA
	if (is_backend("cuda"))
		particular = cuda_suite();
#endif
#ifdef HAVE_OPENCL
	if (is_backend("opencl"))
		particular = opencl_suite();
#endif
	return run_suites(
		(Suite *[]){ queue_suite(),
			     memory_suite(),
			     pool_suite(),
			     copy_suite(),
			     batch_suite(),
			     packing_suite(),
			     hash_suite(),
			     async_suite(),
			     file_suite(),
			     isolation_suite(),
			     between_suite(),
			     region_suite(),
			     prefetch_suite(),
			     order_suite(),
			     array_suite(),
			     storage_suite(),
			     checkpoint_suite(),
			     view_suite(),
			     group_suite(),
			     packed_region_suite(),
			     sleep_suite(),
			     sleep_on_a_full_device_suite(),
			     getenv("CONFORMANCE_EVERYTHING") ? huge_suite() : suite_create("huge"),
			     commit_suite(),
			     exit_suite(),
			     particular,
			     NULL });
}
