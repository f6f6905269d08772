/* SPDX-License-Identifier: MIT */
#include "lib/base/workers.h"

#include <limits.h>
#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/futex.h"
#include "lib/base/thread.h"

/* While a job is open, its next piece often comes sooner than a thread can be woken. */
#define SPIN_SECONDS 50e-6
/* Waking a thread takes the waker microseconds, so those that are woken wake the rest. */
#define WAKES_AT_ONCE 3

/* Jobs are ranked by urgency, and then those that have a blocker come last. */
#define RANKS (2 * (size_t)URGENCIES)

struct worker {
	struct workers *workers;
	pthread_t thread;
	uint64_t blocker; /* of its present work; or 0 */
	struct cpuset bound_to;
};

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t changed; /* a job has lost its last worker, or a thread has left the jobs */
	struct list jobs[RANKS];
	atomic_uint open_jobs[RANKS];
	struct list calls; /* the one that is due first comes first */
	_Atomic(double) next_due; /* or INFINITY */
	double watched_until; /* when an idle thread will wake by itself; or INFINITY */
	size_t calling, in_jobs[2]; /* threads; the latter by whether their job has a blocker */
	size_t blocked; /* the threads whose work has a blocker */
	size_t for_jobs; /* the threads that the open jobs want */
	atomic_uint offers; /* which idle threads watch */
	atomic_size_t spinning, sleeping;
	bool stopping;
	size_t limit, cpu_limit, started;
	struct worker threads[];
};

static _Thread_local struct worker *this_worker;

static size_t rank_of(const struct job *job)
{
	return 2 * (size_t)job->urgency + (job->blocker != 0);
}

static size_t pieces_ready(const struct job *job)
{
	size_t taken = job->taken, offered = job->offered;

	return job->is_over ? 0 : offered - taken;
}

bool job_next(struct job *job, size_t *piece)
{
	*piece = job->taken;
	while (*piece < job->offered && !job->is_over)
		if (atomic_compare_exchange_weak(&job->taken, piece, *piece + 1))
			return true;
	return false;
}

static bool has_jobs_above(const struct workers *workers, size_t rank)
{
	for (size_t i = 0; i < rank; i++)
		if (workers->open_jobs[i])
			return true;
	return false;
}

static bool has_due_call(const struct workers *workers)
{
	const double due = workers->next_due;

	return due < INFINITY && due <= seconds_now();
}

bool job_is_outranked(const struct job *job)
{
	return has_jobs_above(job->workers, rank_of(job)) || has_due_call(job->workers);
}

/* Wakes threads for all but that many of the pieces that are ready. */
static void wake_for(const struct job *job, size_t spoken_for)
{
	struct workers *workers = job->workers;
	size_t ready = pieces_ready(job), spinning = workers->spinning;
	size_t wanted =
		min_size(ready - min_size(ready, spoken_for), job->most_workers - job->running);

	if (wanted > spinning && workers->sleeping)
		futex_wake(&workers->offers, min_size(wanted - spinning, WAKES_AT_ONCE));
}

/* The functions from here to work() are called with the lock held. */
static bool has_room_for(const struct workers *workers, uint64_t blocker)
{
	const size_t spare = workers->limit - workers->blocked;

	for (size_t i = 0; spare == 2 && i < workers->started; i++)
		if (workers->threads[i].blocker == blocker)
			return false;
	return spare >= 2;
}

static void set_blocker(struct worker *worker, uint64_t blocker)
{
	worker->workers->blocked += (size_t)(blocker != 0) - (worker->blocker != 0);
	worker->blocker = blocker;
}

static void *work(void *data);

/* Starts threads for the open jobs, for the calls that are being made, and that many more. */
static int start_threads(struct workers *workers, size_t more)
{
	while (workers->started <
	       min_size(workers->for_jobs + workers->calling + more, workers->limit)) {
		struct worker *worker = &workers->threads[workers->started];
		int r;

		worker->workers = workers;
		r = thread_start(&worker->thread, "gputopo-worker", work, worker);
		if (r < 0)
			return r;
		workers->started++;
	}
	return 0;
}

static struct job *choose_job(struct workers *workers)
{
	for (size_t rank = 0; rank < RANKS; rank++) {
		list_foreach (entry, &workers->jobs[rank]) {
			struct job *job = container_of(entry, struct job, entry);

			if (job->running < job->most_workers && pieces_ready(job) &&
			    (job->blocker ? has_room_for(workers, job->blocker) :
					    workers->in_jobs[false] < workers->cpu_limit))
				return job;
		}
	}
	return NULL;
}

static void wake_one(struct workers *workers)
{
	workers->offers++;
	if (workers->sleeping)
		futex_wake(&workers->offers, 1);
}

/* Sees to it that an idle thread will be awake when the next call is due. */
static void watch_calls(struct workers *workers)
{
	if (workers->next_due >= workers->watched_until)
		return;
	if (!workers->stopping)
		start_threads(workers, 1);
	wake_one(workers);
}

static struct call *call_of(struct list *entry)
{
	return container_of(entry, struct call, entry);
}

static void note_next_due(struct workers *workers)
{
	workers->next_due =
		list_empty(&workers->calls) ? INFINITY : call_of(workers->calls.next)->due;
}

static void add_call(struct workers *workers, struct call *call, double pause)
{
	struct list *before = workers->calls.prev;

	call->due = seconds_now() + pause;
	while (before != &workers->calls && call_of(before)->due > call->due)
		before = before->prev;
	list_prepend(before, &call->entry);
	note_next_due(workers);
}

static void make_call(struct worker *worker)
{
	struct workers *workers = worker->workers;
	struct call *call = call_of(list_pop(&workers->calls));
	double pause;

	workers->calling++;
	note_next_due(workers);
	watch_calls(workers);
	/* This thread may have been woken for a job, or have left one. */
	if (choose_job(workers))
		wake_one(workers);
	pthread_cond_broadcast(&workers->changed);
	pthread_mutex_unlock(&workers->lock);
	pause = call->function(call);
	pthread_mutex_lock(&workers->lock);
	workers->calling--;
	/* Calls that were refused this thread's blocker need not wait out their pause. */
	if (worker->blocker && pause <= 0) {
		list_foreach (entry, &workers->calls)
			call_of(entry)->due = 0;
		note_next_due(workers);
	}
	set_blocker(worker, 0);
	if (pause >= 0)
		add_call(workers, call, pause);
}

static void note_result(struct job *job, int result)
{
	failure_keep(&job->failure, result);
	if (result < 0)
		job->is_over = true;
}

static void take_part(struct worker *worker, struct job *job)
{
	struct workers *workers = worker->workers;
	int r;

	set_blocker(worker, job->blocker);
	workers->in_jobs[job->blocker != 0]++;
	job->running++;
	/* Jobs of one rank take turns. */
	list_remove(&job->entry);
	list_append(&workers->jobs[rank_of(job)], &job->entry);
	watch_calls(workers);
	if (job->blocker)
		pthread_cond_broadcast(&workers->changed);
	pthread_mutex_unlock(&workers->lock);
	wake_for(job, 1);
	/* Where that is forbidden it stays on its creator's CPUs, which are the process's too. */
	if (memcmp(&worker->bound_to, &job->cpus, sizeof(job->cpus)) != 0)
		cpuset_bind_thread(&job->cpus);
	worker->bound_to = job->cpus;
	r = job->function(job, job->data);
	pthread_mutex_lock(&workers->lock);
	note_result(job, r);
	set_blocker(worker, 0);
	workers->in_jobs[job->blocker != 0]--;
	if (--job->running == 0)
		pthread_cond_broadcast(&workers->changed);
}

/* One idle thread wakes by itself for the next call, and the others sleep until they are woken. */
static void idle(struct workers *workers, unsigned int seen)
{
	const double until =
		workers->next_due < workers->watched_until ? workers->next_due : INFINITY;
	const double end = seconds_now() + SPIN_SECONDS;

	if (until < INFINITY)
		workers->watched_until = until;
	pthread_mutex_unlock(&workers->lock);
	workers->spinning++;
	while (workers->offers == seen && has_jobs_above(workers, RANKS) && seconds_now() < end)
		cpu_relax();
	workers->sleeping++;
	workers->spinning--;
	if (workers->offers == seen)
		futex_wait_until(&workers->offers, seen, until);
	workers->sleeping--;
	pthread_mutex_lock(&workers->lock);
	if (workers->watched_until == until)
		workers->watched_until = INFINITY;
}

static void *work(void *data)
{
	struct worker *worker = data;
	struct workers *workers = worker->workers;
	LOCKED(&workers->lock);

	this_worker = worker;
	for (;;) {
		const unsigned int seen = workers->offers;
		struct job *job;

		if (workers->stopping ? !list_empty(&workers->calls) : has_due_call(workers))
			make_call(worker);
		else if (workers->stopping)
			return NULL;
		else if ((job = choose_job(workers)))
			take_part(worker, job);
		else
			idle(workers, seen);
	}
}

int workers_call(struct workers *workers, struct call *call)
{
	LOCKED(&workers->lock);
	const int r = start_threads(workers, 1);

	if (!workers->started)
		return r;
	add_call(workers, call, 0);
	watch_calls(workers);
	return 0;
}

bool call_may_block_on(uint64_t blocker)
{
	LOCKED(&this_worker->workers->lock);

	if (!this_worker->blocker && has_room_for(this_worker->workers, blocker))
		set_blocker(this_worker, blocker);
	return this_worker->blocker != 0;
}

int workers_new(size_t limit, struct workers **workers)
{
	const size_t count = max_size(limit, 2);
	struct workers *made = calloc(1, sizeof(*made) + count * sizeof(*made->threads));
	pthread_mutexattr_t attributes;

	if (!made)
		return error_no_memory();
	/* It is held for less time than it takes to sleep and be woken. */
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP);
	pthread_mutex_init(&made->lock, &attributes);
	pthread_cond_init(&made->changed, NULL);
	for (size_t i = 0; i < RANKS; i++)
		list_init(&made->jobs[i]);
	list_init(&made->calls);
	made->next_due = made->watched_until = INFINITY;
	made->limit = count;
	made->cpu_limit = limit;
	*workers = made;
	return 0;
}

void workers_limit_cpus(struct workers *workers, size_t cpus)
{
	workers->cpu_limit = cpus;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	workers->offers++;
	pthread_mutex_unlock(&workers->lock);
	futex_wake(&workers->offers, INT_MAX);
	for (size_t i = 0; i < workers->started; i++)
		pthread_join(workers->threads[i].thread, NULL);
	free(workers);
}

/* This is asked for each job, since a rank may be bound after the threads have started. */
int workers_choose_cpus(const struct cpuset *near, struct cpuset *cpus)
{
	int r = cpuset_of_process(cpus);

	if (r == 0 && near && cpuset_first_shared(near, cpus) >= 0)
		cpuset_intersect(cpus, near);
	return r;
}

size_t workers_count_cpus(const struct cpuset *near)
{
	struct cpuset cpus;

	return workers_choose_cpus(near, &cpus) < 0 ? 1 : cpuset_count(&cpus);
}

/*
 * Jobs on the same CPUs share their threads, since more would only take turns there. Threads that
 * wait for a disk leave their CPUs free, so each disk's jobs have their own.
 */
static size_t threads_wanted(struct workers *workers, const struct job *job)
{
	size_t wanted[2] = { 0 };

	wanted[job->blocker != 0] = job->most_workers;
	for (size_t rank = 0; rank < RANKS && job->most_workers; rank++) {
		list_foreach (entry, &workers->jobs[rank]) {
			const struct job *other = container_of(entry, struct job, entry);

			if (other->blocker != job->blocker ||
			    memcmp(&other->cpus, &job->cpus, sizeof(job->cpus)) != 0)
				wanted[other->blocker != 0] += other->most_workers;
		}
	}
	return min_size(wanted[false], workers->cpu_limit) + wanted[true];
}

int job_open(struct workers *workers, struct job *job)
{
	LOCKED(&workers->lock);
	const size_t before = workers->for_jobs;
	int r;

	job->workers = workers;
	workers->for_jobs = max_size(before, threads_wanted(workers, job));
	r = job->most_workers ? start_threads(workers, 0) : 0;
	if (r < 0) {
		workers->for_jobs = before;
		return r;
	}
	list_append(&workers->jobs[rank_of(job)], &job->entry);
	workers->open_jobs[rank_of(job)]++;
	return 0;
}

void job_offer(struct job *job, size_t pieces)
{
	job->offered = pieces;
	if (!job->most_workers)
		return;
	job->workers->offers++;
	wake_for(job, 0);
}

static int close_job(struct job *job, int own_result)
{
	struct workers *workers = job->workers;
	LOCKED(&workers->lock);

	note_result(job, own_result);
	job->is_over = true;
	list_remove(&job->entry);
	workers->open_jobs[rank_of(job)]--;
	if (!has_jobs_above(workers, RANKS))
		workers->for_jobs = 0;
	while (job->running)
		pthread_cond_wait(&workers->changed, &workers->lock);
	return failure_raise(&job->failure);
}

int job_close(struct job *job)
{
	return close_job(job, 0);
}

/* Returns early if every thread is in work that may take long, or be waiting for the caller. */
static void wait_until_taken(const struct job *job)
{
	struct workers *workers = job->workers;
	LOCKED(&workers->lock);

	while (pieces_ready(job) && workers->calling + workers->in_jobs[true] < workers->started)
		pthread_cond_wait(&workers->changed, &workers->lock);
}

int workers_run(struct workers *workers, const struct cpuset *near, size_t pieces, size_t threads,
		job_fn function, void *data)
{
	struct job job = { function, data, .offered = pieces };
	struct cpuset caller;
	bool caller_works;
	int r;

	if (pieces == 0)
		return 0;
	if (threads == 0)
		return function(&job, data);
	r = workers_choose_cpus(near, &job.cpus);
	if (r == 0)
		r = cpuset_of_thread(&caller);
	if (r != 0)
		return r;
	caller_works = cpuset_contains(&job.cpus, &caller);
	threads = min_size(min_size(threads, pieces),
			   min_size(workers->cpu_limit, cpuset_count(&job.cpus)));
	job.most_workers = threads - caller_works;
	r = job_open(workers, &job);
	if (r < 0)
		return r;
	job_offer(&job, pieces);
	if (!caller_works)
		wait_until_taken(&job);
	return close_job(&job, caller_works || pieces_ready(&job) ? function(&job, data) : 0);
}
