/* SPDX-License-Identifier: MIT */
/*
 * A thread saves a region as it was. It writes only snapshot copies, so nothing ever waits for the
 * disk to let go of a chunk, and takes the next itself whenever writers have left it none.
 */
#include "lib/mover/region/checkpoint.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/fork.h"
#include "lib/base/thread.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/chunk/snapshots.h"
#include "lib/mover/commit/commit.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/exit.h"
#include "lib/mover/region/flush.h"

/* One copy is for the disk, and one is filled meanwhile. */
#define COPIES_WANTED 2

struct gputopo_checkpoint {
	struct region_manager *manager;
	struct gputopo_region *region; /* until it is done */
	struct gputopo_commit *commit;
	struct gputopo_file *file;
	struct snapshot snapshot;
	size_t next; /* no chunk before it is unsaved */
	struct gputopo_event *blocking_event; /* of that one */
	struct task_queue *writer;
	bool has_room; /* on the disk */
	atomic_bool is_done, is_reported;
	struct list entry;
	char path[]; /* for messages */
};

/* This polls, so that it never keeps the process from exiting. */
static int take_next(struct gputopo_checkpoint *checkpoint)
{
	struct gputopo_region *region = checkpoint->region;
	int r;

	if (!background_enter())
		return error_set(-ECANCELED,
				 "the process exited before the checkpoint was finished");
	r = event_poll(checkpoint->blocking_event);
	if (r != 0)
		event_drop(&checkpoint->blocking_event);
	while (!region->chunks[checkpoint->next].unsaved)
		checkpoint->next++;
	if (r > 0)
		r = chunk_preserve(&region->chunks[checkpoint->next], true,
				   &checkpoint->blocking_event);
	background_leave();
	return r == -EAGAIN ? 0 : r;
}

static int write_copy(struct gputopo_checkpoint *checkpoint, const struct snapshot_copy *copy)
{
	MANAGER_UNLOCKED(checkpoint->manager);

	return disk_write(&checkpoint->snapshot.stored, &copy->area, &copy->chunk->box);
}

/* Returns 0 when nothing is left to write, and otherwise what a task returns. */
static int write_next(struct gputopo_checkpoint *checkpoint)
{
	struct snapshot *snapshot = &checkpoint->snapshot;
	const size_t unsaved = snapshot->unsaved;
	struct list *entry;
	int r = 0;

	if (snapshot->failure.code || (!unsaved && !snapshot->count))
		return 0;
	if (unsaved && snapshot->count < COPIES_WANTED)
		r = take_next(checkpoint);
	if (r < 0)
		return r;
	entry = list_pop(&snapshot->full);
	if (!entry)
		return snapshot->unsaved < unsaved ? TASK_HAS_MORE : TASK_NOT_READY;
	r = write_copy(checkpoint, container_of(entry, struct snapshot_copy, entry));
	list_append(&snapshot->spare, entry);
	snapshot->count--;
	return r < 0 ? r : TASK_HAS_MORE;
}

static int reserve_disk(const struct gputopo_checkpoint *checkpoint)
{
	struct file_access access = { checkpoint->file };
	MANAGER_UNLOCKED(checkpoint->manager);
	int r = file_begin_writing(&access, checkpoint->region->size);

	return r < 0 ? r : file_allocate(&access, 0, checkpoint->region->size);
}

static bool is_file_of(const struct gputopo_region *region, const struct stat *status)
{
	struct stat own;

	return region->file && fstat(region->file->fd, &own) == 0 && own.st_dev == status->st_dev &&
	       own.st_ino == status->st_ino;
}

/* Release 0.2 wrote to PATH.partial under a lock, and left it there if it was killed. */
static void remove_old_partial(const struct gputopo_region *region,
			       const struct gputopo_commit *commit)
{
	const char *path = (commit->follows_link ? &commit->linked : &commit->beside)->path;
	char partial[PATH_MAX];
	struct stat status;
	AUTO_CLOSE int fd = -1;

	if (snprintf(partial, sizeof(partial), "%s.partial", path) < PATH_MAX &&
	    lstat(partial, &status) == 0 && S_ISREG(status.st_mode) &&
	    (!status.st_size || (size_t)status.st_size == region->size) &&
	    !is_file_of(region, &status) && (fd = open(partial, O_RDWR | O_CLOEXEC)) >= 0 &&
	    flock(fd, LOCK_EX | LOCK_NB) == 0)
		unlink(partial);
}

static int begin_commit(struct gputopo_checkpoint *checkpoint, const char *path)
{
	const struct gputopo_region *region = checkpoint->region;
	struct stat status;
	int r;

	if (stat(path, &status) == 0 && is_file_of(region, &status))
		return error_set(-EINVAL, "%.400s is the region's own file; give another path",
				 path);
	r = commit_begin(region->manager->environment, path, GPUTOPO_DURABLE, &checkpoint->commit);
	if (r != 0)
		return r;
	remove_old_partial(region, checkpoint->commit);
	return commit_add(checkpoint->commit, NULL, &checkpoint->file);
}

/* Finishes the commit if the result is 0. Returns the result, or the commit's failure. */
static int end_commit(struct gputopo_checkpoint *checkpoint, int result)
{
	file_drop(checkpoint->file);
	if (result == 0)
		result = gputopo_commit_finish(checkpoint->commit);
	commit_free(checkpoint->commit);
	return result;
}

static int put_in_place(struct gputopo_checkpoint *checkpoint, int result)
{
	MANAGER_UNLOCKED(checkpoint->manager);

	return end_commit(checkpoint, result);
}

static int save_some(struct gputopo_checkpoint *checkpoint)
{
	struct failure *failure = &checkpoint->snapshot.failure;
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);
	int r = checkpoint->has_room ? 0 : reserve_disk(checkpoint);

	checkpoint->has_room = true;
	if (r == 0 && (r = write_next(checkpoint)) > 0)
		return r;
	if (r < 0)
		snapshot_fail(checkpoint->region, r);
	snapshot_stop(checkpoint->region);
	failure_keep(failure, put_in_place(checkpoint, failure_raise(failure)));
	if (background_enter()) {
		event_drop(&checkpoint->blocking_event);
		background_leave();
	}
	checkpoint->region->snapshot = NULL;
	checkpoint->is_done = true;
	return 0;
}

static int save(void *data)
{
	struct gputopo_checkpoint *checkpoint = data;

	return task_may_block_on(checkpoint->file->disk) ? save_some(checkpoint) : TASK_NOT_READY;
}

static int check_idle(struct gputopo_region *region)
{
	if (region->snapshot)
		return error_set(-EBUSY,
				 "a checkpoint of the region is being written; wait for it");
	return region_check_no_writers(region);
}

/* Given no checkpoint, this only checks that one could start. */
static int start(struct gputopo_region *region, struct gputopo_checkpoint *checkpoint)
{
	MANAGER_LOCKED(region->manager);
	int r = check_idle(region);

	if (r < 0 || !checkpoint)
		return r;
	checkpoint->snapshot.stored = (struct stored){ region, checkpoint->file };
	/* During an exit this resumes the workers, so it comes before the task. */
	exit_note_unsaved(region->manager);
	r = region_start(region);
	if (r == 0)
		r = task_queue_new(region->manager->environment->workers, &checkpoint->writer);
	if (r == 0 && (r = task_queue_add(checkpoint->writer, save, checkpoint, NULL)) < 0)
		task_queue_free(checkpoint->writer);
	if (r < 0)
		return r;
	snapshot_start(region, &checkpoint->snapshot);
	list_append(&region->manager->checkpoints, &checkpoint->entry);
	return 0;
}

int gputopo_region_checkpoint(struct gputopo_region *region, const char *path, unsigned int flags,
			      struct gputopo_checkpoint **checkpoint)
{
	AUTO_FREE struct gputopo_checkpoint *made = NULL;
	int r = path && checkpoint ? region_check_unmanaged(region) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, 0);
	if (r == 0)
		r = start(region, NULL);
	if (r != 0)
		return r;
	made = calloc(1, sizeof(*made) + strlen(path) + 1);
	if (!made)
		return error_no_memory();
	memcpy(made->path, path, strlen(path));
	made->manager = region->manager;
	made->region = region;
	r = begin_commit(made, path);
	if (r == 0)
		r = start(region, made);
	if (r != 0)
		return end_commit(made, r);
	*checkpoint = steal(&made);
	return 0;
}

static int check(const struct gputopo_checkpoint *checkpoint)
{
	return checkpoint ? fork_check(checkpoint->manager->environment->generation) :
			    error_set(-EINVAL, "the checkpoint is NULL");
}

int gputopo_checkpoint_poll(struct gputopo_checkpoint *checkpoint)
{
	int r = check(checkpoint);

	if (r != 0 || !checkpoint->is_done)
		return r;
	checkpoint->is_reported = true;
	r = failure_raise(&checkpoint->snapshot.failure);
	return r < 0 ? r : 1;
}

int gputopo_checkpoint_wait(struct gputopo_checkpoint *checkpoint)
{
	int r = check(checkpoint);

	if (r == 0) {
		task_queue_finish(checkpoint->writer);
		checkpoint->is_reported = true;
		r = failure_raise(&checkpoint->snapshot.failure);
	}
	return r;
}

static void delist(struct gputopo_checkpoint *checkpoint)
{
	MANAGER_LOCKED(checkpoint->manager);

	list_remove(&checkpoint->entry);
}

int gputopo_checkpoint_free(struct gputopo_checkpoint *checkpoint)
{
	int r = checkpoint ? check(checkpoint) : 0;

	if (r != 0 || !checkpoint)
		return r;
	r = gputopo_checkpoint_wait(checkpoint);
	delist(checkpoint);
	task_queue_free(checkpoint->writer);
	free(checkpoint);
	return r;
}

static int report(const struct region_manager *manager, const char *path, int failure,
		  const char *reason)
{
	error_describe("the checkpoint %.400s was not saved: %s", path, reason);
	log_warning(&manager->environment->log, "%s", error_message());
	return failure;
}

int checkpoints_report(struct region_manager *manager, const char *reason)
{
	struct failure first = { 0 };

	list_foreach (entry, &manager->checkpoints) {
		struct gputopo_checkpoint *checkpoint =
			container_of(entry, struct gputopo_checkpoint, entry);
		const struct failure *failure = &checkpoint->snapshot.failure;

		if (!checkpoint->is_done && reason)
			report(manager, checkpoint->path, 0, reason);
		else if (checkpoint->is_done && failure->code &&
			 !atomic_exchange(&checkpoint->is_reported, true))
			failure_keep(&first, report(manager, checkpoint->path, failure->code,
						    failure->message));
	}
	return failure_raise(&first);
}

/* No other thread uses the context any more. */
void checkpoints_free_all(struct region_manager *manager)
{
	list_foreach (entry, &manager->checkpoints)
		task_queue_free(container_of(entry, struct gputopo_checkpoint, entry)->writer);
	checkpoints_report(manager, NULL);
	for (struct list *entry; (entry = list_pop(&manager->checkpoints));)
		free(container_of(entry, struct gputopo_checkpoint, entry));
}
