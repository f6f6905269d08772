/* SPDX-License-Identifier: MIT */
/*
 * Each rank commits its data file with a record of its own. The commit of the step then joins those
 * into one record, whose rename is the moment at which the checkpoint exists.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/checkpoint/checkpoint.h"
#include "lib/checkpoint/folder.h"
#include "lib/checkpoint/reader.h"
#include "lib/checkpoint/record-text.h"
#include "lib/context/context.h"
#include "lib/mover/file/file-system.h"

static int path_in_step(const struct gputopo_checkpoint *checkpoint, int64_t step, const char *name,
			struct path *path)
{
	return path_format(path, "%s/" STEP_FORMAT "%s%s", checkpoint->folder, step,
			   *name ? "/" : "", name);
}

static int path_of_share(const struct gputopo_checkpoint *checkpoint, int rank, struct path *path)
{
	char name[64];

	snprintf(name, sizeof(name), SHARE_FORMAT, rank, checkpoint->ranks);
	return path_in_step(checkpoint, checkpoint->step, name, path);
}

/* Sweeps the earlier steps that were never committed, and with sweeps_own this one. */
static int sweep(const struct gputopo_checkpoint *checkpoint, bool sweeps_own)
{
	AUTO_FREE int64_t *steps = NULL;
	size_t count;
	int r = folder_list_steps(checkpoint->folder, &steps, &count);

	for (size_t i = 0; i < count && r == 0; i++) {
		struct path path;

		if (steps[i] > checkpoint->step || (steps[i] == checkpoint->step && !sweeps_own))
			continue;
		if (steps[i] < checkpoint->step &&
		    (path_in_step(checkpoint, steps[i], RECORD_NAME, &path) < 0 ||
		     access(path.text, F_OK) == 0))
			continue;
		r = path_in_step(checkpoint, steps[i], "", &path);
		if (r == 0)
			r = step_sweep(checkpoint->manager->environment, path.text, false);
	}
	return r;
}

/*
 * Returns the result. What stays behind only takes room, so that is no failure. It sweeps after a
 * failure too, since what a killed job has left may be just what fills the disk.
 */
static int tidy_up(const struct gputopo_checkpoint *checkpoint, int result)
{
	struct failure failure = { 0 };

	failure_keep(&failure, result);
	if (sweep(checkpoint, true) < 0)
		log_warning(&checkpoint->manager->environment->log,
			    "files that no checkpoint needs are left: %s", error_message());
	return failure_raise(&failure);
}

static int sync_folder(const char *folder, const char *suffix)
{
	struct path path;
	const int r = path_format(&path, "%s%s", folder, suffix);
	AUTO_CLOSE int fd = r == 0 ? open(path.text, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

	return r == 0 && (fd < 0 || file_system_sync_folder(fd) < 0) ?
		       path_fail(path.text, "write") :
		       r;
}

/* The folders may be new, and a commit makes only the names inside the step's durable. */
static int commit_record(const struct gputopo_checkpoint *checkpoint, const struct record *record,
			 struct gputopo_commit *commit)
{
	int r = sync_folder(checkpoint->folder, "");

	if (r == 0)
		r = sync_folder(checkpoint->folder, "/..");
	return r != 0 ? r : record_commit(record, commit);
}

static int publish(struct gputopo_checkpoint *checkpoint)
{
	int r;

	if (checkpoint->ranks > 1)
		return record_commit(&checkpoint->record, checkpoint->commit);
	r = commit_record(checkpoint, &checkpoint->record, checkpoint->commit);
	checkpoint_close(checkpoint);
	return tidy_up(checkpoint, r);
}

static int make_folder(const char *path)
{
	return mkdir(path, ACCESSPERMS) < 0 && errno != EEXIST ? path_fail(path, "make") : 0;
}

static int make_folders(struct gputopo_checkpoint *checkpoint, const char *folder)
{
	struct path path;
	int r = make_folder(folder);

	/* The program may change its working folder meanwhile. */
	if (r == 0 && !(checkpoint->folder = realpath(folder, NULL)))
		return path_fail(folder, "use");
	if (r == 0)
		r = path_in_step(checkpoint, checkpoint->step, "", &path);
	if (r == 0 && path_is_link(path.text))
		return error_set(
			-EEXIST,
			"%.400s is a link, and a save would replace the checkpoint that it points at; remove the link, or save another step",
			path.text);
	return r != 0 ? r : make_folder(path.text);
}

/* Begins the commit of the step's record, and gives that record's path. */
static int lock_step(const struct gputopo_checkpoint *checkpoint, struct path *path,
		     struct gputopo_commit **commit)
{
	const int r = path_in_step(checkpoint, checkpoint->step, RECORD_NAME, path);

	return r != 0 ? r :
			record_begin_commit(checkpoint->manager->environment, path->text, commit);
}

static int claim_step(struct gputopo_checkpoint *checkpoint)
{
	AUTO_RECORD struct record old = { { 0 } };
	struct path path;
	const int r = lock_step(checkpoint, &path, &checkpoint->commit);

	if (r != 0 || record_load(path.text, &old) < 0)
		return r;
	return record_check_author(&old, checkpoint->entry.path);
}

/* What an earlier try at the step has left goes first, so that it cannot pass for this one's. */
static int claim_share(struct gputopo_checkpoint *checkpoint, int rank)
{
	struct path path;
	const int r = path_of_share(checkpoint, rank, &path);

	if (r != 0)
		return r;
	if (unlink(path.text) < 0 && errno != ENOENT)
		return path_fail(path.text, "remove");
	return record_begin_commit(checkpoint->manager->environment, path.text,
				   &checkpoint->commit);
}

static int begin(struct gputopo_checkpoint *checkpoint, const char *folder, int rank)
{
	int r = make_folders(checkpoint, folder);

	/* A lone rank that finds the disk full never gets to its commit, which tries this again. */
	if (r == 0 && checkpoint->ranks == 1)
		sweep(checkpoint, false);
	if (r == 0)
		r = checkpoint->ranks == 1 ? claim_step(checkpoint) : claim_share(checkpoint, rank);
	if (r != 0)
		return r;
	if (asprintf(&checkpoint->file_name, STEP_FORMAT "/" DATA_FORMAT, checkpoint->step, rank,
		     saver_random(), saver_random()) < 0) {
		checkpoint->file_name = NULL;
		return error_no_memory();
	}
	return checkpoint_open(checkpoint, strchr(checkpoint->file_name, '/') + 1);
}

int gputopo_checkpoint_begin(struct gputopo *context, const char *folder, int64_t step, int rank,
			     int ranks, struct gputopo_checkpoint **checkpoint)
{
	struct gputopo_checkpoint *made;
	struct path path;
	int r = folder && checkpoint ? context_check(context) : error_null_argument();

	if (r == 0 && (step < 0 || rank < 0 || rank >= ranks))
		r = error_set(-EINVAL,
			      "step %" PRId64 " of rank %d of %d is impossible; count both from 0",
			      step, rank, ranks);
	if (r == 0)
		r = path_format(&path, "%s/" STEP_FORMAT, folder, step);
	if (r == 0)
		r = checkpoint_new(context->manager, path.text, &made);
	if (r != 0)
		return r;
	made->publish = publish;
	made->step = step;
	made->ranks = ranks;
	r = begin(made, folder, rank);
	if (r != 0)
		checkpoint_free(made);
	else
		*checkpoint = made;
	return r;
}

static int add_share(const struct gputopo_checkpoint *checkpoint, int rank, struct record *all)
{
	AUTO_RECORD struct record share = { { 0 } };
	struct path path;
	int r = path_of_share(checkpoint, rank, &path);

	if (r == 0)
		r = record_load(path.text, &share);
	if (r == -ENOENT)
		return error_set(
			r,
			"rank %d of %d has not saved its share; it has failed, or no barrier followed its wait",
			rank, checkpoint->ranks);
	return r != 0 ? r : record_take(all, &share);
}

/* A share's record may outlast its data, as after a sweep that was killed, or a site's purge. */
static int check_files(const struct gputopo_checkpoint *checkpoint, const struct record *all)
{
	struct path path;
	const int r = path_in_step(checkpoint, checkpoint->step, "", &path);

	return r != 0 ? r :
			reader_check(&(struct gputopo_restore){ checkpoint->manager, path.text,
								false, *all },
				     false);
}

static int join_shares(const struct gputopo_checkpoint *checkpoint, struct gputopo_commit *commit)
{
	AUTO_RECORD struct record all = { { 0 } };
	int r = 0;

	for (int rank = 0; rank < checkpoint->ranks && r == 0; rank++)
		r = add_share(checkpoint, rank, &all);
	if (r == 0 && !record_has_file(&all, checkpoint->recorded->name))
		r = error_set(-EEXIST, "another process has saved as this rank; give each its own");
	if (r == 0)
		r = record_sort(&all);
	if (r == 0)
		r = record_check_cover(&all);
	if (r == 0)
		r = check_files(checkpoint, &all);
	return r != 0 ? error_set(r, "%.300s is not committed: %s", checkpoint->entry.path,
				  error_message()) :
			commit_record(checkpoint, &all, commit);
}

static int commit_step(const struct gputopo_checkpoint *checkpoint)
{
	AUTO_RECORD struct record old = { { 0 } };
	struct gputopo_commit *commit = NULL;
	struct path path;
	int r = lock_step(checkpoint, &path, &commit);

	if (r == 0 && (record_load(path.text, &old) < 0 ||
		       !record_has_file(&old, checkpoint->recorded->name)))
		r = join_shares(checkpoint, commit);
	commit_free(commit);
	return r;
}

int gputopo_checkpoint_commit(struct gputopo_checkpoint *checkpoint)
{
	int r = checkpoint_check(checkpoint, true);

	if (r != 0)
		return r;
	r = gputopo_checkpoint_wait(checkpoint);
	if (checkpoint->ranks == 1)
		return r;
	if (r == 0)
		r = commit_step(checkpoint);
	return r == -EBUSY ? r : tidy_up(checkpoint, r);
}
