/* SPDX-License-Identifier: MIT */
/*
 * A checkpoint of one region is the plain array at PATH, with its record at PATH.record. Two files
 * cannot be replaced at once, so the new record is first put at PATH.record.new. Whoever finds that
 * file takes it for the record if the data has its checksums.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/checkpoint/checkpoint.h"
#include "lib/checkpoint/folder.h"
#include "lib/checkpoint/reader.h"
#include "lib/checkpoint/record-text.h"
#include "lib/mover/region/check.h"

#define ARRAY_NAME "region"
#define RECORD_SUFFIX ".record"
#define NEW_SUFFIX RECORD_SUFFIX ".new"
#define RESTORE_TRIES 10

struct record_paths {
	struct path record, new_record;
};

/* A name that leaves no room for the suffix is cut short, and ends in its checksum. */
static int find_record_paths(const char *file, struct record_paths *paths)
{
	const char *slash = strrchr(file, '/'), *name = slash ? slash + 1 : file;
	uint64_t aligned[NAME_MAX / sizeof(uint64_t) + 1] = { 0 };
	const size_t length = strnlen(name, NAME_MAX);
	const int r =
		length + strlen(NEW_SUFFIX) <= NAME_MAX ?
			path_format(&paths->record, "%s" RECORD_SUFFIX, file) :
			path_format(&paths->record, "%.*s-%016zx" RECORD_SUFFIX,
				    (int)(name - file) + NAME_MAX / 2, file,
				    (size_t)checksum_of(memcpy(aligned, name, length), length));

	return r != 0 ? r : path_format(&paths->new_record, "%s.new", paths->record.text);
}

int gputopo_region_set_type(struct gputopo_region *region, const char *type)
{
	const int r = type ? region_check(region) : error_null_argument();

	if (r != 0)
		return r;
	if (strnlen(type, sizeof(region->type)) == sizeof(region->type))
		return error_set(-EINVAL,
				 "the type \"%.100s\" has over %zu bytes; give a shorter name",
				 type, sizeof(region->type) - 1);
	memcpy(region->type, type, strlen(type) + 1);
	return 0;
}

/* Gives the whole region as an array: as the caller says, or else by its shape and type. */
static int describe(struct gputopo_region *region, const struct gputopo_array *as,
		    struct gputopo_array *array)
{
	const int r = region_check_unmanaged(region);
	size_t size;

	if (r != 0)
		return r;
	*array = (struct gputopo_array){ ARRAY_NAME,
					 as ? as->type : region->type,
					 as ? as->element_size : region->shape.element_size,
					 as ? as->dimensions : region->shape.dimensions,
					 as ? as->order : region->shape.order,
					 .region = region };
	for (int i = 0; i < array->dimensions && i < DIMENSIONS_MAX; i++)
		array->extent[i] = array->count[i] = array->local_extent[i] =
			as ? as->extent[i] : region->shape.extent[i];
	if (array_check(array, &size) < 0)
		return -EINVAL;
	return size == region->size ?
		       0 :
		       error_set(-EINVAL, "the region has %zu bytes, so it is not %s", region->size,
				 array_text(array).text);
}

static bool is_file_of(const struct gputopo_region *region, const struct stat *status)
{
	struct stat own;

	return region->file && fstat(region->file->fd, &own) == 0 && own.st_dev == status->st_dev &&
	       own.st_ino == status->st_ino;
}

/* Release 0.2 wrote to PATH.partial under a lock, and left it there if it was killed. */
static void remove_old_partial(const struct gputopo_region *region, const char *file)
{
	struct path partial;
	struct stat status;
	AUTO_CLOSE int fd = -1;

	if (path_format(&partial, "%s.partial", file) == 0 && lstat(partial.text, &status) == 0 &&
	    S_ISREG(status.st_mode) &&
	    (!status.st_size || (size_t)status.st_size == region->size) &&
	    !is_file_of(region, &status) && (fd = open(partial.text, O_RDWR | O_CLOEXEC)) >= 0 &&
	    flock(fd, LOCK_EX | LOCK_NB) == 0)
		unlink(partial.text);
}

static char *file_of(const struct gputopo_commit *commit)
{
	return (commit->follows_link ? &commit->linked : &commit->beside)->path;
}

/* Returns 1, with the record loaded, if there is a new record and it is that of the data. */
static int load_new_record(struct gputopo_restore *restore, const struct record_paths *paths)
{
	int r = record_load(paths->new_record.text, &restore->record);

	if (r == 0 && (r = reader_check(restore, true)) == 0)
		return 1;
	record_clear(&restore->record);
	return r == -ENOENT || r == -EBADMSG ? 0 : r;
}

static int promote(struct gputopo_checkpoint *checkpoint, const struct record *record,
		   const struct record_paths *paths)
{
	const int r = record_commit(record, checkpoint->record_commit);

	if (r == 0)
		unlink(paths->new_record.text);
	return r;
}

static int lock_record(struct gputopo_checkpoint *checkpoint, const struct record_paths *paths)
{
	commit_free(steal(&checkpoint->record_commit));
	return record_begin_commit(checkpoint->manager->environment, paths->record.text,
				   &checkpoint->record_commit);
}

/* A saver that was killed may have left the only record of the data as the new one. */
static int complete_last(struct gputopo_checkpoint *checkpoint, const struct record_paths *paths)
{
	struct gputopo_restore last = { checkpoint->manager, file_of(checkpoint->commit), true };
	int r = load_new_record(&last, paths);

	if (r > 0 && (r = promote(checkpoint, &last.record, paths)) == 0)
		r = lock_record(checkpoint, paths);
	record_clear(&last.record);
	return r;
}

static int publish(struct gputopo_checkpoint *checkpoint)
{
	const struct environment *environment = checkpoint->manager->environment;
	struct gputopo_commit *commit = NULL;
	struct record_paths paths;
	int r = find_record_paths(file_of(checkpoint->commit), &paths);

	if (r == 0)
		r = complete_last(checkpoint, &paths);
	if (r == 0)
		r = record_begin_commit(environment, paths.new_record.text, &commit);
	if (r == 0)
		r = record_commit(&checkpoint->record, commit);
	commit_free(commit);
	if (r == 0)
		r = gputopo_commit_finish(checkpoint->commit);
	if (r == 0 && promote(checkpoint, &checkpoint->record, &paths) < 0)
		log_warning(&environment->log, "the checkpoint's record stays at %.400s: %s",
			    paths.new_record.text, error_message());
	return r;
}

static int check_author(const char *record_path, const char *path)
{
	AUTO_RECORD struct record old = { { 0 } };

	return access(path, F_OK) == 0 && record_load(record_path, &old) == 0 ?
		       record_check_author(&old, path) :
		       0;
}

static int begin(struct gputopo_checkpoint *checkpoint, const struct gputopo_array *array,
		 const char *path)
{
	const struct gputopo_region *region = array->region;
	struct record_paths paths;
	struct stat status;
	int r;

	if (stat(path, &status) == 0 && is_file_of(region, &status))
		return error_set(-EINVAL, "%.400s is the region's own file; give another path",
				 path);
	r = commit_begin(region->manager->environment, path, GPUTOPO_DURABLE, &checkpoint->commit);
	if (r != 0)
		return r;
	remove_old_partial(region, file_of(checkpoint->commit));
	r = find_record_paths(file_of(checkpoint->commit), &paths);
	if (r == 0)
		r = lock_record(checkpoint, &paths);
	if (r == 0)
		r = check_author(paths.record.text, path);
	if (r == 0)
		r = checkpoint_open(checkpoint, NULL);
	return r != 0 ? r : (int)gputopo_checkpoint_add(checkpoint, array, 0);
}

int gputopo_region_checkpoint_as(struct gputopo_region *region, const struct gputopo_array *as,
				 const char *path, unsigned int flags,
				 struct gputopo_checkpoint **checkpoint)
{
	struct gputopo_checkpoint *made;
	struct gputopo_array array;
	int r = path && checkpoint ? describe(region, as, &array) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, 0);
	if (r == 0)
		r = checkpoint_new(region->manager, path, &made);
	if (r != 0)
		return r;
	made->publish = publish;
	made->ranks = 1;
	made->within = region->group;
	r = begin(made, &array, path);
	if (r == 0)
		r = gputopo_checkpoint_start(made, NULL, 0, NULL);
	if (r != 0)
		checkpoint_free(made);
	else
		*checkpoint = made;
	return r;
}

int gputopo_region_checkpoint(struct gputopo_region *region, const char *path, unsigned int flags,
			      struct gputopo_checkpoint **checkpoint)
{
	return gputopo_region_checkpoint_as(region, NULL, path, flags, checkpoint);
}

static int check_source(struct gputopo_region *region, const char *path)
{
	struct gputopo_file *file;
	int r = file_open(region->manager->environment, path, GPUTOPO_READ, &file);
	int64_t size;

	if (r != 0)
		return r;
	size = file_size(file);
	if (size < 0)
		r = (int)size;
	else if (region->file && files_are_same(region->file, file))
		r = error_set(-EINVAL, "%.400s is the region's own file; give a checkpoint of it",
			      path);
	else if ((uint64_t)size != region->size)
		r = error_set(
			-ERANGE,
			"%.400s has %zu bytes, but the region %zu; give a checkpoint of the same array",
			path, (size_t)size, region->size);
	file_drop(file);
	return r;
}

static int check_unused(struct gputopo_region *region)
{
	MANAGER_LOCKED_WITH_PRIORITY(region->manager);

	return list_empty(&region->views) ?
		       0 :
		       error_set(-EBUSY, "views of the region are held; release them first");
}

/* A file without a record, as from release 0.2 or another program, is taken to be the array. */
static int make_up_record(struct record *record, const struct gputopo_array *array, size_t size)
{
	struct recorded_array *recorded;
	struct recorded_file *file;
	int r = record_add_file(record, "", &file);

	if (r == 0)
		r = record_add_array(record, array, &recorded);
	if (r != 0)
		return r;
	file->size = size;
	file->block_size = BLOCK_SIZE_MOST;
	return recorded_array_add_box(recorded, array, file, 0);
}

static bool is_line_of_bytes(const struct gputopo_array *array)
{
	return array->dimensions == 1 && array->element_size == 1;
}

/* A region without a shape says nothing of its array but the size, so it takes on the other's. */
static int match_region(const struct gputopo_restore *restore, const char *path,
			struct gputopo_array *array)
{
	const struct recorded_array *recorded = record_find(&restore->record, ARRAY_NAME);
	struct gputopo_array saved, compared = *array;

	if (!recorded || restore->record.files.count != 1)
		return error_set(-EBADMSG, "the record of %.400s is not a region's", path);
	saved = recorded_array_describe(recorded);
	if (is_line_of_bytes(array) || is_line_of_bytes(&saved)) {
		compared = saved;
		compared.type = array->type;
	}
	if (!arrays_match(&compared, &saved))
		return error_set(-EINVAL, "%.300s holds %s, but the region is %s", path,
				 array_text(&saved).text, array_text(array).text);
	saved.region = array->region;
	memcpy(saved.local_extent, saved.extent, sizeof(saved.extent));
	*array = saved;
	return 0;
}

static int restore_region(struct gputopo_restore *restore, struct gputopo_array array,
			  const char *path)
{
	struct record_paths paths;
	int r = find_record_paths(restore->path, &paths);

	/* A hub's cache links to both files, and keeps them under names that are unrelated. */
	if (r == 0 && access(paths.record.text, F_OK) < 0 &&
	    access(paths.new_record.text, F_OK) < 0 && path_is_link(path))
		r = find_record_paths(path, &paths);
	if (r == 0 && (r = load_new_record(restore, &paths)) == 0 &&
	    (r = record_load(paths.record.text, &restore->record)) == -ENOENT)
		r = make_up_record(&restore->record, &array, array.region->size);
	if (r >= 0)
		r = match_region(restore, path, &array);
	if (r == 0)
		r = reader_read(restore, NULL, &array, 1);
	if (r == -EBADMSG)
		return error_set(r, "%s, or if you changed the file yourself, remove %.300s",
				 error_message(), paths.record.text);
	return r;
}

static int restore_once(const struct gputopo_array *array, const char *path)
{
	struct gputopo_restore restore = { array->region->manager, realpath(path, NULL), true };
	const int r =
		restore.path ? restore_region(&restore, *array, path) : path_fail(path, "read");

	record_clear(&restore.record);
	free(restore.path);
	return r;
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
	       a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* A save that ends meanwhile pairs the old record with the new data, which is no damage. */
static int restore_steadily(const struct gputopo_array *array, const char *path)
{
	for (int tries = 1;; tries++) {
		struct stat before, after;
		const int r = stat(path, &before) < 0 ? path_fail(path, "read") :
							restore_once(array, path);

		if ((r != -EBADMSG && r != -EINVAL) || tries == RESTORE_TRIES ||
		    stat(path, &after) < 0 || is_unchanged(&before, &after))
			return r;
	}
}

int gputopo_region_restore_as(struct gputopo_region *region, const struct gputopo_array *as,
			      const char *path)
{
	struct gputopo_array array;
	int r = path ? describe(region, as, &array) : error_null_argument();

	if (r == 0)
		r = region_check_access(region, NULL, GPUTOPO_WRITE);
	if (r == 0)
		r = check_source(region, path);
	if (r == 0)
		r = check_unused(region);
	return r != 0 ? r : restore_steadily(&array, path);
}

int gputopo_region_restore(struct gputopo_region *region, const char *path)
{
	return gputopo_region_restore_as(region, NULL, path);
}
