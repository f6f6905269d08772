/* SPDX-License-Identifier: MIT */
/*
 * A context's threads. They make calls, which are the library's background work, and they share out
 * the pieces of jobs. Calls go first, since a job's own caller can do its pieces.
 *
 * Work that may be held up for long names its blocker, which is a number for a disk or a device.
 * Such work never has the last thread, and one blocker never has the last two if there are three.
 */
#pragma once

#include <stdatomic.h>

#include "lib/base/cpuset.h"
#include "lib/base/error.h"
#include "lib/base/list.h"

/* Whose pieces go first. */
enum urgency { URGENCY_DEMAND, URGENCY_WRITE_BACK, URGENCY_PREFETCH, URGENCIES };

struct workers;
struct job;

/* Runs on each thread that joins a job, and takes pieces with job_next(). It may leave early. */
typedef int (*job_fn)(struct job *job, void *data);

struct job {
	job_fn function;
	void *data;
	enum urgency urgency;
	struct cpuset cpus;
	size_t most_workers; /* the most workers that may be in it at once */
	uint64_t blocker; /* or 0; with one, it gives way to other jobs that are as urgent */

	/* The rest is the workers' own. */
	struct workers *workers;
	atomic_size_t offered, taken, running;
	atomic_bool is_over; /* it has failed, or is being closed */
	struct failure failure;
	struct list entry;
};

#define CALL_DONE (-1.0)

struct call {
	/* Returns the seconds after which it is to be called again, or CALL_DONE. */
	double (*function)(struct call *call);

	/* The rest is the workers' own. */
	double due;
	struct list entry;
};

/*
 * Makes a set of up to that many threads, none of which starts until some work needs it. With a
 * limit of 1 there is a second, which is only for when the first has a call or a blocker.
 */
int workers_new(size_t limit, struct workers **workers);

/* Lets only that many threads be in jobs that have no blocker. No job may be open. */
void workers_limit_cpus(struct workers *workers, size_t cpus);

/* Waits until all calls are done. No job may be open. It takes NULL. */
void workers_free(struct workers *workers);

/* Has a thread make the call. It fails only if no thread exists and none can be started. */
int workers_call(struct workers *workers, struct call *call);

/* Returns whether the call that this thread is making may wait for the blocker until it returns. */
bool call_may_block_on(uint64_t blocker);

/*
 * Works through the pieces on up to that many threads, and returns when they are done or one has
 * failed. The first failure becomes the caller's error. With 0 threads the caller does it all, on
 * whichever CPU it is. near, the CPUs to prefer, may be NULL.
 */
int workers_run(struct workers *workers, const struct cpuset *near, size_t pieces, size_t threads,
		job_fn function, void *data);

/* These two give the CPUs that a job would have now. */
int workers_choose_cpus(const struct cpuset *near, struct cpuset *cpus);
size_t workers_count_cpus(const struct cpuset *near);

/*
 * These are for pieces that become ready over time. The caller fills in the job's first members,
 * zeroes the rest, and offers the pieces in order. It takes pieces itself too, since all threads
 * may be busy. Closing drops the pieces that nobody has taken, waits for the others, and returns a
 * worker's first failure.
 */
int job_open(struct workers *workers, struct job *job);
void job_offer(struct job *job, size_t pieces);
int job_close(struct job *job);

/* Takes a piece. It returns false when none is ready. */
bool job_next(struct job *job, size_t *piece);

/* Returns whether a worker should leave, to see if a call or a more urgent job needs it. */
bool job_is_outranked(const struct job *job);
