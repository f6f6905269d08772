/* SPDX-License-Identifier: MIT */
/*
 * Workloads that use the library on the rig's back end, and check their data. One failure may be
 * injected, so a call that fails must give a reason and work the second time. They leave the rig's
 * context to be freed.
 */
#pragma once

#include "tests/hardship/allocations.h"
#include "tests/support/support.h"

/* Check allocates for each assertion, so it is called only when one has failed. */
#define HOLDS(condition)                                                         \
	do {                                                                     \
		if (!(condition)) {                                              \
			allocations_fail(0);                                     \
			ck_abort_msg("not %s: %s", #condition, error_message()); \
		}                                                                \
	} while (0)

#define TWICE(call)                              \
	do {                                     \
		error_describe("%s", "");        \
		if ((call) < 0) {                \
			HOLDS(*error_message()); \
			HOLDS((call) >= 0);      \
		}                                \
	} while (0)

int make_context(void);

/* Every part but the next, once. */
void workload_run(void);

/* Arrays, a region in a file, and a checkpoint. */
void workload_run_arrays(void);

/* Two sleep groups on two devices, one of which is saved to a file. */
void workload_run_sleep(void);
