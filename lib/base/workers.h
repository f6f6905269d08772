/* SPDX-License-Identifier: MIT */
/* Threads that share out one job at a time each, near a device and inside the process's CPUs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/base/cpuset.h"

struct workers;
struct job;

/* Runs once on each thread that joins a job, and calls job_next() until that says no. */
typedef int (*job_fn)(struct job *job, void *data);

/* No thread starts until a job needs it. */
int workers_new(size_t limit, struct workers **workers);
void workers_free(struct workers *workers);

/*
 * Works through the pieces on up to that many threads, and returns when they are done or one has
 * failed. The first failure becomes the caller's error. With 0 threads the caller does it all, on
 * whichever CPU it is. near, the CPUs to prefer, may be NULL.
 */
int workers_run(struct workers *workers, const struct cpuset *near, size_t pieces, size_t threads,
		job_fn function, void *data);

/* How many CPUs a job would have now. */
size_t workers_count_cpus(const struct cpuset *near);

/* Claims a piece; false when none is left. */
bool job_next(struct job *job, size_t *piece);
