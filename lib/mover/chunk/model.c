/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/model.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/mover/file/file.h"

#define PAUSE_SECONDS 200e-6
#define IO_THREADS 16 /* a disk is fastest with about as many requests */

pthread_mutex_t *manager_lock_with_priority(struct region_manager *manager)
{
	if (pthread_mutex_trylock(&manager->lock) != 0) {
		LOCKED(&manager->gate);

		manager->is_gate_closed = true;
		pthread_mutex_lock(&manager->lock);
		manager->is_gate_closed = false;
	}
	return &manager->lock;
}

/* The pause has a lock of its own, since a wait would retake the manager's without priority. */
static void pause_until_a_chunk_is_idle(struct region_manager *manager)
{
	const struct timespec deadline = deadline_in(PAUSE_SECONDS);

	pthread_mutex_lock(&manager->pause_lock);
	manager_unlock(manager);
	pthread_cond_timedwait(&manager->busy_ended, &manager->pause_lock, &deadline);
	pthread_mutex_unlock(&manager->pause_lock);
	manager_lock_with_priority(manager);
}

static void end_pauses(struct region_manager *manager)
{
	LOCKED(&manager->pause_lock);

	pthread_cond_broadcast(&manager->busy_ended);
}

static int wait_unlocked(struct region_manager *manager, struct gputopo_event **event)
{
	MANAGER_UNLOCKED(manager);
	const int r = event_wait(*event);

	event_drop(event);
	return r;
}

int manager_await(struct region_manager *manager, struct gputopo_event **blocking_event)
{
	int r = 0;

	if (*blocking_event)
		r = wait_unlocked(manager, blocking_event);
	else
		pause_until_a_chunk_is_idle(manager);
	return r < 0 ? r : -EAGAIN;
}

int manager_fence(struct region_manager *manager, struct gputopo_queue *queue,
		  struct fences *fences, const struct box *box)
{
	AUTO_EVENT struct gputopo_event *done = NULL;
	int r = fences_reserve(fences);

	if (r == 0)
		r = queue_record_all(queue, &done);
	if (r == 0) {
		fences_add(fences, done, box);
	} else {
		MANAGER_UNLOCKED(manager);

		queue_abandon(queue, r);
	}
	return r;
}

void manager_log_failed_prefetch(struct region_manager *manager, int result)
{
	if (result < 0 && result != -EAGAIN && result != -ENOSPC && result != -ENOMEM)
		log_fallback(&manager->environment->log, &manager->warned,
			     "a prefetch failed, so the data will come on demand: %s",
			     error_message());
}

void replica_write_off(struct replica *replica)
{
	COUNT(replica, prefetches_unused, replica->is_prefetched);
	COUNT(replica, prefetches_pending, -(uint64_t)replica->is_prefetched);
	replica->is_prefetched = false;
}

struct replica *chunk_replica(const struct chunk *chunk, const struct gputopo_device *device)
{
	replica_foreach (replica, chunk)
		if (replica->scheduler->device == device)
			return replica;
	return NULL;
}

struct replica *chunk_valid_replica(const struct chunk *chunk)
{
	replica_foreach (replica, chunk)
		if (replica->state == REPLICA_VALID)
			return replica;
	return NULL;
}

int chunk_not_busy(const struct chunk *chunk, struct gputopo_event **blocking_event)
{
	if (!chunk->is_busy)
		return 0;
	*blocking_event = event_ref(chunk->busy_until);
	return -EAGAIN;
}

int chunk_ready_for_host_read(const struct chunk *chunk, struct gputopo_event **blocking_event)
{
	int r = chunk_not_busy(chunk, blocking_event);

	return r < 0 ? r : fences_passed(&chunk->host_uses.writes, &chunk->box, blocking_event);
}

void chunk_end_busy(struct chunk *chunk)
{
	chunk->is_busy = false;
	event_drop(&chunk->busy_until);
	end_pauses(chunk->region->manager);
}

void chunk_note_host_write(struct chunk *chunk)
{
	chunk->host_is_stale = false;
	chunk->is_loaded = chunk->file_is_stale = true;
}

bool chunk_is_being_written(const struct chunk *chunk)
{
	replica_foreach (replica, chunk)
		if (replica->writers)
			return true;
	return chunk->writers;
}

struct area chunk_host_area(const struct chunk *chunk)
{
	const size_t *extent = chunk->region->layout.extent;
	struct area area = area_packed((struct place){ NULL, chunk->host }, &chunk->box);

	if (!chunk->region->file) {
		area.row = extent[0];
		area.plane = extent[0] * extent[1];
	}
	return area;
}

struct area replica_area(const struct replica *replica, const struct gputopo_device *other)
{
	struct gputopo_device *device = replica->scheduler->device;
	const bool is_host_memory = device->backend->is_cpu && other && other != device;

	return area_packed((struct place){ is_host_memory ? NULL : device, replica->span.address, 0,
					   replica->buffer ? 0 : replica->span.size },
			   &replica->chunk->box);
}

int replica_precede(const struct replica *replica, struct gputopo_queue *queue,
		    const struct box *box, const struct box *written)
{
	int r = event_poll(replica->arrival);

	if (r == 0)
		r = queue_wait(queue, replica->arrival);
	return r < 0 ? r : uses_precede(&replica->uses, queue, box, written);
}

/* Each disk has its own task queues, so that no task waits behind one whose disk hangs. */
struct io_queues {
	uint64_t disk; /* 0 for regions without a file */
	struct task_queue *all[2][IO_THREADS]; /* for demands, and for prefetches */
	size_t turns;
	struct io_queues *next;
};

struct io_task {
	struct chunk *chunk;
	bool is_prefetch;
	int (*function)(struct chunk *chunk, bool is_prefetch);
};

static int run_and_free(void *data)
{
	AUTO_FREE struct io_task *task = data;
	MANAGER_LOCKED_WITH_PRIORITY(task->chunk->region->manager);
	int r = task->function(task->chunk, task->is_prefetch);

	chunk_end_busy(task->chunk);
	return r;
}

static int run(void *data)
{
	const struct gputopo_file *file = ((struct io_task *)data)->chunk->region->file;

	return !file || task_may_block_on(file->disk) ? run_and_free(data) : TASK_NOT_READY;
}

/* Returns NULL if memory has run out. */
static struct io_queues *io_queues_of(const struct gputopo_region *region)
{
	const uint64_t disk = region->file ? region->file->disk : 0;
	struct io_queues **link = &region->manager->io_queues;

	while (*link && (*link)->disk != disk)
		link = &(*link)->next;
	if (!*link && (*link = calloc(1, sizeof(**link))))
		(*link)->disk = disk;
	return *link;
}

/* Gives the first task queue that is idle, so that few threads start; or else each in turn. */
static int choose_task_queue(const struct gputopo_region *region, bool is_prefetch,
			     struct task_queue **task_queue)
{
	const struct environment *environment = region->manager->environment;
	const size_t count = min_size(IO_THREADS, environment->disk_threads);
	struct io_queues *queues = io_queues_of(region);
	struct task_queue **chosen;
	size_t index = 0;
	int r;

	if (!queues)
		return error_no_memory();
	while (index < count && !task_queue_is_empty(queues->all[is_prefetch][index]))
		index++;
	/* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): there is at least one thread */
	chosen = &queues->all[is_prefetch][index < count ? index : queues->turns++ % count];
	r = *chosen ? 0 : task_queue_new(environment->workers, chosen);
	*task_queue = *chosen;
	return r;
}

int io_task_start(struct chunk *chunk, bool is_prefetch,
		  int (*function)(struct chunk *chunk, bool is_prefetch),
		  struct gputopo_event **blocking_event)
{
	struct task_queue *task_queue = NULL;
	struct io_task *task = malloc(sizeof(*task));
	int r = task ? choose_task_queue(chunk->region, is_prefetch, &task_queue) :
		       error_no_memory();

	if (r == 0) {
		*task = (struct io_task){ chunk, is_prefetch, function };
		r = event_new_task(NULL, 0, task_queue, run, task, &chunk->busy_until);
	}
	if (r != 0) {
		free(task);
		return r;
	}
	chunk->is_busy = true;
	return chunk_not_busy(chunk, blocking_event);
}

void io_tasks_free(struct region_manager *manager)
{
	while (manager->io_queues) {
		AUTO_FREE struct io_queues *queues = manager->io_queues;

		manager->io_queues = queues->next;
		for (size_t i = 0; i < ARRAY_SIZE(queues->all); i++)
			for (size_t j = 0; j < IO_THREADS; j++)
				task_queue_free(queues->all[i][j]);
	}
}
