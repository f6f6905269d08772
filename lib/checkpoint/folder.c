/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/checkpoint/record-text.h"
#include "lib/mover/file/file-system.h"

#define HIDDEN_SUFFIX ".gputopo"
/* A program may keep files of its own in a step's folder, so only just these names are ours. */
#define SHARE_FORM "rank-#-of-#.record"
#define DATA_FORM "rank-#-*.data"
#define RANDOM_DIGITS 16

int path_format(struct path *path, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(path->text, sizeof(path->text), format, arguments);
	va_end(arguments);
	errno = ENAMETOOLONG;
	return length < 0 || length >= PATH_MAX ? path_fail(path->text, "use") : 0;
}

struct listing {
	struct dirent **entries;
	size_t count;
};

static void listing_clear(struct listing *listing)
{
	while (listing->count)
		free(listing->entries[--listing->count]);
	free(listing->entries);
}

static int listing_read(const char *folder, struct listing *listing)
{
	const int count = scandir(folder, &listing->entries, NULL, NULL);

	listing->count = count < 0 ? 0 : (size_t)count;
	return count < 0 ? path_fail(folder, "list") : 0;
}

/* Only the spelling that we write counts, so that no step has two folders. */
static bool parse_step(const char *name, int64_t *step)
{
	const char *digits = strchr(name, '-');
	char own[32];
	size_t number;

	if (!digits || !text_parse_count(digits + 1, &number) || number > INT64_MAX)
		return false;
	*step = (int64_t)number;
	snprintf(own, sizeof(own), STEP_FORMAT, *step);
	return strcmp(own, name) == 0;
}

static int compare_steps(const void *a, const void *b)
{
	return (*(const int64_t *)a < *(const int64_t *)b) -
	       (*(const int64_t *)a > *(const int64_t *)b);
}

int folder_list_steps(const char *folder, int64_t **steps, size_t *count)
{
	CLEANUP(listing_clear) struct listing listing = { NULL };
	const int r = listing_read(folder, &listing);

	*count = 0;
	if (r != 0)
		return r;
	*steps = calloc(listing.count + 1, sizeof(**steps));
	if (!*steps)
		return error_no_memory();
	for (size_t i = 0; i < listing.count; i++)
		*count += parse_step(listing.entries[i]->d_name, *steps + *count);
	qsort(*steps, *count, sizeof(**steps), compare_steps);
	return 0;
}

/* In the form, "#" stands for a number, and "*" for the random part of a data file's name. */
static bool has_form(const char *name, const char *form)
{
	for (size_t length; *form; form++, name += length) {
		length = *form == '#' ? strspn(name, "0123456789") :
			 *form == '*' ? strspn(name, "0123456789abcdef") :
					*form == *name;
		if (!length || (*form == '*' && length != RANDOM_DIGITS))
			return false;
	}
	return !*name;
}

/* Beginning a commit clears what a killed one left. A disk that is too full for that is no bar. */
static bool is_being_written(const struct environment *environment, const char *step_folder,
			     const char *name, size_t length, struct gputopo_commit **commit)
{
	struct path path;

	return path_format(&path, "%s/%.*s", step_folder, (int)length, name) == 0 &&
	       commit_begin(environment, path.text, 0, commit) == -EBUSY;
}

static bool has_live_share(const struct environment *environment, const char *step_folder,
			   const struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++) {
		const char *name = listing->entries[i]->d_name;
		struct gputopo_commit *commit = NULL;

		if (has_form(name, "." SHARE_FORM HIDDEN_SUFFIX) &&
		    is_being_written(environment, step_folder, name + 1,
				     strlen(name + 1) - strlen(HIDDEN_SUFFIX), &commit))
			return true;
		commit_free(commit);
	}
	return false;
}

static int remove_file(int folder, const char *step_folder, const char *name)
{
	const int r =
		unlinkat(folder, name, 0) < 0 && errno != ENOENT ? path_fail(name, "remove") : 0;

	return r < 0 ? error_set(r, "in %.400s: %s", step_folder, error_message()) : 0;
}

/* The record goes first, and for good, so that no checkpoint is ever there in part. */
static int drop_record(int folder, const char *step_folder)
{
	const int r = remove_file(folder, step_folder, RECORD_NAME);

	return r == 0 && file_system_sync_folder(folder) < 0 ? path_fail(step_folder, "write") : r;
}

static int load_record(const char *step_folder, struct record *record)
{
	struct path path;
	const int r = path_format(&path, "%s/" RECORD_NAME, step_folder);

	return r != 0 ? r : record_load(path.text, record);
}

/* A record that is damaged is told from a program's own file by the data files beside it. */
static bool holds_checkpoint(const char *step_folder, const struct listing *listing)
{
	AUTO_RECORD struct record record = { { 0 } };

	for (size_t i = 0; i < listing->count; i++)
		if (has_form(listing->entries[i]->d_name, DATA_FORM))
			return true;
	return load_record(step_folder, &record) == 0;
}

static int remove_unnamed(const struct environment *environment, const char *step_folder,
			  bool drops)
{
	AUTO_CLOSE int folder = open(step_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(listing_clear) struct listing listing = { NULL };
	AUTO_RECORD struct record record = { { 0 } };
	int r;

	if (folder < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : path_fail(step_folder, "open");
	r = listing_read(step_folder, &listing);
	if (r != 0 || has_live_share(environment, step_folder, &listing))
		return r;
	if (drops)
		r = holds_checkpoint(step_folder, &listing) ? drop_record(folder, step_folder) : 0;
	else if ((r = load_record(step_folder, &record)) == -ENOENT)
		r = 0;
	for (size_t i = 0; i < listing.count && r == 0; i++) {
		const char *name = listing.entries[i]->d_name;

		if (has_form(name, SHARE_FORM) ||
		    (has_form(name, DATA_FORM) && !record_has_file(&record, name)))
			r = remove_file(folder, step_folder, name);
	}
	return r;
}

bool path_is_link(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

static int drop_link(const char *step_folder)
{
	AUTO_RECORD struct record record = { { 0 } };

	return load_record(step_folder, &record) == 0 && unlink(step_folder) < 0 &&
			       errno != ENOENT ?
		       path_fail(step_folder, "remove") :
		       0;
}

int step_sweep(const struct environment *environment, const char *step_folder, bool drops)
{
	struct gputopo_commit *lock = NULL;
	int r;

	if (path_is_link(step_folder))
		return drops ? drop_link(step_folder) : 0;
	if (is_being_written(environment, step_folder, RECORD_NAME, strlen(RECORD_NAME), &lock))
		return 0;
	r = remove_unnamed(environment, step_folder, drops);
	commit_free(lock);
	rmdir(step_folder);
	return r;
}
