/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/save.h"

#include <dlfcn.h>

#include "lib/base/fork.h"
#include "lib/base/thread.h"
#include "lib/mover/chunk/snapshots.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/checkpoint.h"
#include "lib/mover/region/exit.h"

int region_blame(const struct gputopo_region *region, int failure)
{
	if (region->file)
		return error_set(failure, "%.400s is incomplete: %s", region->file->name,
				 error_message());
	return error_set(failure, "the wrapped memory at %p is incomplete: %s",
			 (void *)region->host, error_message());
}

int region_save(struct gputopo_region *region, enum flush_mode mode)
{
	int r;

	region->flushes++;
	r = region_flush(region, mode);
	region->flushes--;
	return r < 0 ? region_blame(region, r) : 0;
}

void region_finish_checkpoint(struct gputopo_region *region)
{
	struct region_manager *manager = region->manager;
	const struct snapshot *running = region->snapshot;
	size_t before = SIZE_MAX;

	region->flushes++;
	while (running && region->snapshot == running) {
		const size_t left = running->unsaved + running->count;

		manager->flush_steps += left != before;
		before = left;
		manager->disk_waits += !left;
		manager_await(manager, &(struct gputopo_event *){ NULL });
		manager->disk_waits -= !left;
	}
	region->flushes--;
}

static bool is_owed_writes(const struct gputopo_region *region)
{
	return region->flags & GPUTOPO_WRITE && !region_is_managed(region);
}

int manager_save(struct region_manager *manager)
{
	struct gputopo_region *region = NULL;
	struct failure failure = { 0 };
	MANAGER_LOCKED(manager);

	while ((region = region_after(manager, region))) {
		int r = is_owed_writes(region) ? region_save(region, FLUSH_ALL) : 0;

		failure_keep(&failure, r);
		if (r < 0)
			log_warning(&manager->environment->log, "%s", error_message());
		region_finish_checkpoint(region);
	}
	failure_keep(&failure, checkpoints_report(manager, NULL));
	return failure_raise(&failure);
}

/*
 * The thread that exits may hold any lock, and a queue may never end. So a thread for each context
 * does the saving, and the exiting one waits only as long as that gets anywhere.
 */
/* A long write or sync shows no progress, so a disk may take this many times as long. */
#define DISK_PATIENCE 20
#define LOCK_TRIES 100

unsigned int exit_patience_milliseconds = 30000;

static struct fork_safe_lock lock; /* for the list */
static struct list managers = { &managers, &managers };

IN_EACH_CHILD(forget_managers)
{
	list_init(&managers);
}

/* The stack of main() is gone, and the heap may have been freed. Only static memory is sure. */
static void keep_off_wrapped_memory(struct gputopo_region *region)
{
	Dl_info object;

	if (region->is_wrapped && region->snapshot && region->snapshot->unsaved &&
	    !dladdr(region->host, &object))
		snapshot_fail(
			region,
			error_set(
				-ECANCELED,
				"the process is exiting, and the wrapped memory may be gone; call gputopo_flush() first"));
}

static void save_files(struct region_manager *manager, enum flush_mode mode)
{
	struct gputopo_region *region = NULL;

	while ((region = region_after(manager, region))) {
		int r;

		if (!region_is_writable_file(region) || region->saved_in == exit_round())
			continue;
		r = region_save(region, mode);
		if (r == -EAGAIN && mode == FLUSH_READY)
			continue;
		region->saved_in = exit_round();
		if (r < 0)
			log_warning(&manager->environment->log, "%s", error_message());
	}
}

static void save(struct region_manager *manager)
{
	struct gputopo_region *region = NULL;
	MANAGER_LOCKED(manager);

	while ((region = region_after(manager, region)))
		keep_off_wrapped_memory(region);
	/*
	 * What waits for no queue goes first, so that one which is stuck costs only its own writes.
	 */
	save_files(manager, FLUSH_READY);
	save_files(manager, FLUSH_ALL);
	while ((region = region_after(manager, region)))
		region_finish_checkpoint(region);
	checkpoints_report(manager, NULL);
}

static void *run(void *data)
{
	struct region_manager *manager = data;

	save(manager);
	manager->is_saving_at_exit = false;
	return NULL;
}

static void start(struct region_manager *manager)
{
	pthread_t thread;

	manager->is_saving_at_exit = true;
	if (thread_start(&thread, "gputopo-exit", run, manager) == 0)
		pthread_detach(thread);
	else
		run(manager);
}

static bool ends_in_time(const struct region_manager *manager)
{
	unsigned int steps = manager->flush_steps, idle = 0;

	while (manager->is_saving_at_exit) {
		const unsigned int now = manager->flush_steps;

		idle = now == steps ? idle + (manager->disk_waits ? 1 : DISK_PATIENCE) : 0;
		steps = now;
		if (idle / DISK_PATIENCE > exit_patience_milliseconds)
			return false;
		usleep(1000);
	}
	return true;
}

/* Whoever keeps the lock for so long is stuck, and so does not change the lists either. */
static void give_up(struct region_manager *manager)
{
	static const char reason[] =
		"the process exited, and its last writes did not end in time; call gputopo_flush() first";
	struct gputopo_region *region = NULL;
	bool is_locked = false;

	for (int i = 0; i < LOCK_TRIES && !(is_locked = !pthread_mutex_trylock(&manager->lock));
	     i++)
		usleep(1000);
	while ((region = region_after(manager, region))) {
		if (!region_is_writable_file(region) || region->saved_in == exit_round())
			continue;
		region_blame(region, error_set(-ETIMEDOUT, "%s", reason));
		log_warning(&manager->environment->log, "%s", error_message());
	}
	checkpoints_report(manager, reason);
	if (is_locked)
		pthread_mutex_unlock(&manager->lock);
	manager->is_stuck = true;
}

static void save_all(void)
{
	FORK_SAFE_LOCKED(&lock);

	list_foreach (entry, &managers) {
		struct region_manager *manager =
			container_of(entry, struct region_manager, exit_entry);

		if (manager->owes_files && !manager->is_stuck)
			start(manager);
	}
	list_foreach (entry, &managers) {
		struct region_manager *manager =
			container_of(entry, struct region_manager, exit_entry);

		if (!manager->is_stuck && !ends_in_time(manager))
			give_up(manager);
	}
}

void exit_add(struct region_manager *manager)
{
	FORK_SAFE_LOCKED(&lock);

	exit_set_handler(save_all);
	list_append(&managers, &manager->exit_entry);
}

void exit_remove(struct region_manager *manager)
{
	FORK_SAFE_LOCKED(&lock);

	list_remove(&manager->exit_entry);
	while (manager->is_saving_at_exit)
		usleep(1000);
}
