/* SPDX-License-Identifier: MIT */
/* The calls on files that start from a context, or end there. */
#include "lib/context/context.h"
#include "lib/mover/transfer/file.h"

static void enlist(struct gputopo *context, struct gputopo_file *file)
{
	LOCKED(&context->lock);

	list_append(&context->files, &file->entry);
}

int gputopo_file_open(struct gputopo *context, const char *path, unsigned int flags,
		      struct gputopo_file **file)
{
	int r = path && file ? context_check(context) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_READ | GPUTOPO_WRITE | GPUTOPO_DISCARD);
	if (r == 0 && !(flags & GPUTOPO_WRITE) && flags != GPUTOPO_READ)
		r = error_set(
			-EINVAL,
			"a file needs GPUTOPO_READ, GPUTOPO_WRITE or both, and GPUTOPO_DISCARD goes with GPUTOPO_WRITE");
	if (r == 0 && (r = file_open(&context->environment, path, flags, file)) == 0)
		enlist(context, *file);
	return r;
}

int gputopo_file_wrap(struct gputopo *context, int fd, struct gputopo_file **file)
{
	int r = file ? context_check(context) : error_null_argument();

	if (r == 0 && (r = file_wrap(&context->environment, fd, file)) == 0)
		enlist(context, *file);
	return r;
}

static void delist(struct gputopo_file *file)
{
	LOCKED(&container_of(file->environment, struct gputopo, environment)->lock);

	list_remove(&file->entry);
}

void gputopo_file_free(struct gputopo_file *file)
{
	if (!file || file_check(file) < 0)
		return;
	delist(file);
	file_drop(file);
}
