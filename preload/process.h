/* SPDX-License-Identifier: MIT */
/* What this process was asked to do, and how the library stays out of a calling thread's way. */
#pragma once

#include <stdatomic.h>

#include "lib/base/cpuset.h"
#include "lib/base/util.h"

#define EXPORT __attribute__((visibility("default")))

/* For what a sanitizer's runtime calls before it has started. */
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

/* From this size on, the engine beats the driver at copying and at pinning. */
#define LARGE (2 * MIB)

/* All is off until the library's constructor has run, and constant from then on. */
struct process {
	bool accelerates;
	bool counts; /* for either kind of report */
	bool prints_report;
	char *report_file; /* an absolute path, or NULL */
	double start;
	struct cpuset *cpus; /* that it started with; or NULL */
	double sleep_after; /* seconds without a driver call; 0 for never */
	size_t sleep_memory; /* the most host memory that a sleep may take */
	char *sleep_folder; /* an absolute path, or NULL */
};

extern struct process process;

/* It also sets the fields about sleep, which other libraries' constructors may need before ours. */
bool process_may_sleep(void);

/*
 * Starts a thread that takes none of the program's signals, on the CPUs that the process began
 * with.
 */
bool process_start_thread(pthread_t *thread, const char *name, void *(*run)(void *));

/* The thread is in this library's own work, whose driver calls are not the program's. */
extern _Thread_local bool is_inside __attribute__((tls_model("initial-exec")));

struct caller_state {
	int error_number, cancel_state;
	bool was_inside;
};

struct caller_state caller_save(void);
void caller_restore(struct caller_state *state);

/* To the end of the block, the thread is inside, cannot be cancelled, and keeps its errno. */
#define INSIDE() CLEANUP(caller_restore) struct caller_state caller_state = caller_save()
