/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/reaper.h"

#include "lib/mover/device/queue.h"

/* A program that has freed memory may want to allocate it by other means straight away. */
#define GRACE_SECONDS 0.02

int reaper_init(struct reaper *reaper, struct gputopo_device *device)
{
	reaper->device = device;
	pthread_mutex_init(&reaper->lock, NULL);
	list_init(&reaper->waiting);
	return task_queue_new(device->environment->workers, &reaper->task_queue);
}

void reaper_clear(struct reaper *reaper)
{
	if (reaper->task_queue)
		reaper_finish(reaper);
	task_queue_free(reaper->task_queue);
}

bool reaper_has_idle_moment(struct reaper *reaper)
{
	if (!reaper->device->backend->frees_when_idle || queues_are_idle(reaper->device))
		return true;
	reaper->was_refused = true;
	return false;
}

void reaper_add(struct reaper *reaper, struct release *release)
{
	LOCKED(&reaper->lock);

	list_append(&reaper->waiting, &release->entry);
}

struct release *reaper_reclaim(struct reaper *reaper,
			       bool (*fits)(const struct release *release, const void *data),
			       const void *data)
{
	LOCKED(&reaper->lock);

	list_foreach (entry, &reaper->waiting) {
		if (fits(container_of(entry, struct release, entry), data)) {
			list_remove(entry);
			return container_of(entry, struct release, entry);
		}
	}
	return NULL;
}

bool reaper_has_work(struct reaper *reaper)
{
	LOCKED(&reaper->lock);

	return !list_empty(&reaper->waiting);
}

static struct list *take(struct reaper *reaper)
{
	LOCKED(&reaper->lock);

	return list_pop(&reaper->waiting);
}

static void release_all(struct reaper *reaper)
{
	for (struct list *entry; (entry = take(reaper));) {
		struct release *release = container_of(entry, struct release, entry);

		release->run(release);
	}
}

/* The driver holds the thread up for as long as the device has work. */
static int release_in_task(void *data)
{
	struct reaper *reaper = data;

	if (!task_may_block_on((uintptr_t)reaper->device))
		return TASK_NOT_READY;
	release_all(reaper);
	return 0;
}

/* Without memory or a thread for the task, the releases wait for the next time. */
void reaper_start(struct reaper *reaper, bool gives_grace)
{
	struct task *task;

	/* A reaper that is still busy is held up by the device. */
	gives_grace &= task_queue_is_empty(reaper->task_queue);
	if (!reaper_has_work(reaper) ||
	    task_queue_add(reaper->task_queue, release_in_task, reaper, &task) < 0)
		return;
	if (gives_grace)
		task_wait_briefly(task, GRACE_SECONDS);
	task_drop(task);
}

void reaper_finish(struct reaper *reaper)
{
	release_all(reaper);
	task_queue_finish(reaper->task_queue);
}
