/* SPDX-License-Identifier: MIT */
/* Opens, finds and removes the checkpoints of a folder. */
#include <inttypes.h>

#include "lib/base/fork.h"
#include "lib/checkpoint/folder.h"
#include "lib/checkpoint/reader.h"
#include "lib/checkpoint/record-text.h"
#include "lib/context/context.h"
#include "lib/mover/transfer/batch.h"

void gputopo_restore_free(struct gputopo_restore *restore)
{
	if (!restore)
		return;
	record_clear(&restore->record);
	free(restore->path);
	free(restore);
}

static int check_folder(const struct gputopo *context, const char *folder, int64_t step)
{
	const int r = context_check(context);

	if (r == 0 && (!folder || !*folder))
		return error_set(-EINVAL, "the folder is NULL or empty; give its path");
	if (r == 0 && step < 0)
		return error_set(-EINVAL, "the step is %" PRId64 "; give one from 0 up", step);
	return r;
}

int gputopo_restore_open(struct gputopo *context, const char *folder, int64_t step,
			 struct gputopo_restore **restore)
{
	struct gputopo_restore *made;
	struct path path;
	int r = restore ? check_folder(context, folder, step) : error_null_argument();

	if (r == 0)
		r = path_format(&path, "%s/" STEP_FORMAT "/" RECORD_NAME, folder, step);
	if (r != 0)
		return r;
	made = calloc(1, sizeof(*made));
	if (!made)
		return error_no_memory();
	made->manager = context->manager;
	r = record_load(path.text, &made->record);
	*strrchr(path.text, '/') = '\0';
	/* The program may change its working folder before it reads. */
	if (r == 0 && !(made->path = realpath(path.text, NULL)))
		r = path_fail(path.text, "read");
	if (r != 0)
		gputopo_restore_free(made);
	else
		*restore = made;
	return r == -ENOTDIR ? -ENOENT : r;
}

static int check(const struct gputopo_restore *restore)
{
	return restore ? fork_check(restore->manager->environment->generation) :
			 error_set(-EINVAL, "the restore is NULL");
}

int gputopo_restore_get_array(const struct gputopo_restore *restore, size_t index,
			      struct gputopo_array *array)
{
	const int r = array ? check(restore) : error_null_argument();

	if (r != 0)
		return r;
	if (index >= restore->record.arrays.count)
		return error_set(-ENODATA, "%.400s has only %zu arrays", restore->path,
				 restore->record.arrays.count);
	*array = recorded_array_describe(restore->record.arrays.items[index]);
	return 0;
}

int gputopo_restore_read(struct gputopo_restore *restore, struct gputopo_queue *queue,
			 const struct gputopo_array *arrays, size_t count, unsigned int flags)
{
	int r = arrays || !count ? check(restore) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, 0);
	if (r == 0 && queue)
		r = batch_check(queue, &flags);
	if (r == 0 && queue && queue->device->environment != restore->manager->environment)
		r = error_set(-EINVAL,
			      "the restore and the queue are of different contexts; use one");
	if (r == 0 && queue)
		r = queue_finish(queue);
	return r != 0 ? r : reader_read(restore, queue, arrays, count);
}

/* Gives -ENOENT for a step that was never committed. */
static int check_step(struct gputopo *context, const char *folder, int64_t step, bool reads)
{
	struct gputopo_restore *restore;
	int r = gputopo_restore_open(context, folder, step, &restore);

	if (r != 0)
		return r;
	r = reader_check(restore, reads);
	gputopo_restore_free(restore);
	return r;
}

/* Other failures, such as a lack of memory or of rights, say nothing about the checkpoint. */
static bool is_damage(int result)
{
	return result == -EBADMSG || result == -EIO;
}

int64_t gputopo_checkpoint_find(struct gputopo *context, const char *folder, int64_t step,
				unsigned int flags)
{
	AUTO_FREE int64_t *steps = NULL;
	struct failure newest = { 0 };
	size_t count = 0;
	int r = check_folder(context, folder, step);

	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_READ);
	if (r == 0)
		r = folder_list_steps(folder, &steps, &count);
	if (r != 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		r = steps[i] > step ? -ENOENT : check_step(context, folder, steps[i], flags);
		if (r == -ENOENT)
			continue;
		if (!is_damage(r))
			return r != 0 ? r : steps[i];
		failure_keep(&newest, r);
		log_warning(&context->environment.log, "step %" PRId64 " is passed over: %s",
			    steps[i], error_message());
	}
	return newest.code ? failure_raise(&newest) :
			     error_set(-ENOENT, "%.400s holds no checkpoint", folder);
}

/* A checkpoint that is damaged does not count among those that are kept. */
int gputopo_checkpoint_prune(struct gputopo *context, const char *folder, int64_t step, size_t keep)
{
	AUTO_FREE int64_t *steps = NULL;
	size_t count = 0;
	int r = check_folder(context, folder, step);

	if (r == 0)
		r = folder_list_steps(folder, &steps, &count);
	for (size_t i = 0; i < count && r == 0; i++) {
		struct path path;

		if (steps[i] > step)
			continue;
		r = keep ? check_step(context, folder, steps[i], false) : -ENOENT;
		if (r == -ENOENT && (!keep || steps[i] < step)) {
			r = path_format(&path, "%s/" STEP_FORMAT, folder, steps[i]);
			if (r == 0)
				r = step_sweep(&context->environment, path.text, !keep);
		} else if (r == 0) {
			keep--;
		} else if (r == -ENOENT || is_damage(r)) {
			r = 0;
		}
	}
	return r;
}
