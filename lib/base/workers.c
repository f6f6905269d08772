/* SPDX-License-Identifier: MIT */
#include "lib/base/workers.h"

#include <stdatomic.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/list.h"
#include "lib/base/thread.h"

struct job {
	job_fn function;
	void *data;
	size_t pieces;
	atomic_size_t next;
	struct cpuset cpus;

	/* Under the workers' lock. */
	struct list link;
	size_t seats; /* helpers that may still join */
	size_t running;
	int result;
	char message[ERROR_MAX];
};

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t work, done;
	struct list jobs; /* those with a free seat */
	bool stopping;
	size_t limit, started;
	pthread_t threads[];
};

bool job_next(struct job *job, size_t *piece)
{
	*piece = atomic_fetch_add(&job->next, 1);
	return *piece < job->pieces;
}

/* Called and left with the lock held. */
static void take_part(struct workers *workers, struct job *job, bool move_thread)
{
	int r;

	job->running++;
	pthread_mutex_unlock(&workers->lock);
	r = move_thread ? cpuset_bind_thread(&job->cpus) : 0;
	if (r == 0)
		r = job->function(job, job->data);
	pthread_mutex_lock(&workers->lock);

	if (r < 0 && job->result == 0) {
		job->result = r;
		snprintf(job->message, sizeof(job->message), "%s", error_message());
		atomic_store(&job->next, job->pieces);
	}
	/* A thread leaves only when the pieces have run out, so nobody else need come. */
	job->seats = 0;
	list_remove(&job->link);
	if (--job->running == 0)
		pthread_cond_broadcast(&workers->done);
}

static void *help(void *data)
{
	struct workers *workers = data;
	LOCKED(&workers->lock);

	while (!workers->stopping) {
		struct job *job;

		if (list_empty(&workers->jobs)) {
			pthread_cond_wait(&workers->work, &workers->lock);
			continue;
		}
		job = list_entry(workers->jobs.next, struct job, link);
		if (--job->seats == 0)
			list_remove(&job->link);
		take_part(workers, job, true);
	}
	return NULL;
}

int workers_new(size_t limit, struct workers **workers)
{
	struct workers *made = calloc(1, sizeof(*made) + limit * sizeof(pthread_t));

	if (!made)
		return error_no_memory();
	pthread_mutex_init(&made->lock, NULL);
	pthread_cond_init(&made->work, NULL);
	pthread_cond_init(&made->done, NULL);
	list_init(&made->jobs);
	made->limit = limit;
	*workers = made;
	return 0;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->work);
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->started; i++)
		pthread_join(workers->threads[i], NULL);
	free(workers);
}

/* Asked for each job, since a rank may be bound after the threads have started. */
static int choose_cpus(const struct cpuset *preferred, struct cpuset *cpus, bool *caller_is_there)
{
	struct cpuset caller, near = preferred ? *preferred : (struct cpuset){ 0 };
	int r = cpuset_of_process(cpus);

	if (r == 0)
		r = cpuset_of_thread(&caller);
	if (r < 0)
		return r;
	cpuset_intersect(&near, cpus);
	if (cpuset_count(&near))
		*cpus = near;
	*caller_is_there = cpuset_contains(cpus, &caller);
	return 0;
}

size_t workers_count_cpus(const struct cpuset *near)
{
	struct cpuset cpus;
	bool caller_is_there;

	return choose_cpus(near, &cpus, &caller_is_there) < 0 ? 1 : cpuset_count(&cpus);
}

static int share_out(struct workers *workers, struct job *job, size_t helpers, bool caller_works)
{
	LOCKED(&workers->lock);

	while (workers->started < helpers) {
		int r = thread_start(&workers->threads[workers->started], "gputopo-worker", help,
				     workers);

		if (r < 0)
			return r;
		workers->started++;
	}
	job->seats = helpers;
	list_append(&workers->jobs, &job->link);
	pthread_cond_broadcast(&workers->work);

	if (caller_works)
		take_part(workers, job, false);
	while (job->seats || job->running)
		pthread_cond_wait(&workers->done, &workers->lock);
	return job->result < 0 ? error_set(job->result, "%s", job->message) : 0;
}

int workers_run(struct workers *workers, const struct cpuset *near, size_t pieces, size_t threads,
		job_fn function, void *data)
{
	struct job job = { .function = function, .data = data, .pieces = pieces };
	bool caller_is_there;
	int r;

	if (pieces == 0)
		return 0;
	if (threads == 0)
		return function(&job, data);
	r = choose_cpus(near, &job.cpus, &caller_is_there);
	if (r < 0)
		return r;
	threads = min_size(min_size(threads, pieces),
			   min_size(workers->limit, cpuset_count(&job.cpus)));
	if (threads == 1 && caller_is_there)
		return function(&job, data);
	return share_out(workers, &job, threads - caller_is_there, caller_is_there);
}
