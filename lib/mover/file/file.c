/* SPDX-License-Identifier: MIT */
#include "lib/mover/file/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/base/fork.h"
#include "lib/mover/file/file-system.h"

#define NEW_FILE_MODE 0666

static const char *advice_for(int code)
{
	switch (code) {
	case ENOSPC:
	case EDQUOT:
		return "; make room there, or write elsewhere";
	case EFBIG:
		return "; check ulimit -f, and the largest file that its file system allows";
	case EIO:
		return "; see the kernel's log for the disk";
	default:
		return "";
	}
}

int path_fail(const char *path, const char *verb)
{
	const int code = errno ? errno : EIO;

	return error_set(-code, "cannot %s %.400s: %s%s", verb, path, strerror(code),
			 advice_for(code));
}

int file_fail(const struct gputopo_file *file, const char *verb)
{
	return path_fail(file->name, verb);
}

int file_fail_sync(struct gputopo_file *file)
{
	file->sync_errno = errno;
	file->sync_failures++;
	return file_fail(file, "write");
}

static int file_new(const struct environment *environment, const char *name,
		    struct gputopo_file **file)
{
	AUTO_FREE struct gputopo_file *made = calloc(1, sizeof(*made));

	if (!made || !(made->name = strdup(name)))
		return error_no_memory();
	made->environment = environment;
	made->references = 1;
	made->fd = made->direct_fd = made->folder_fd = -1;
	pthread_rwlock_init(&made->direct_writes, NULL);
	pthread_mutex_init(&made->syncing, NULL);
	*file = steal(&made);
	return 0;
}

/* NFS writes back at each close(), and reports a failure to whichever descriptor comes first. */
static int close_checked(struct gputopo_file *file, int fd)
{
	LOCKED(&file->syncing);

	if (fd >= 0 && close(fd) < 0 && file->flags & GPUTOPO_WRITE)
		return file_fail_sync(file);
	errno = file->sync_errno;
	return file->sync_failures ? file_fail(file, "write") : 0;
}

int file_flush(struct gputopo_file *file)
{
	const int copy = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 && file->fd >= 0 ? file_fail(file, "close") : close_checked(file, copy);
}

int file_close(struct gputopo_file *file)
{
	int r;

	close_checked(file, file->direct_fd);
	r = close_checked(file, file->fd);
	file->fd = file->direct_fd = -1;
	file->flags = 0;
	return r;
}

/* It leaves this thread's error as it is, since it runs on the way out of failures. */
static void close_or_warn(const struct gputopo_file *file, int fd)
{
	if (fd >= 0 && close(fd) < 0 && file->flags & GPUTOPO_WRITE && !file->sync_failures)
		log_warning(&file->environment->log, "%.400s is incomplete: %s", file->name,
			    strerror(errno));
}

void file_drop(struct gputopo_file *file)
{
	if (!file || atomic_fetch_sub(&file->references, 1) > 1)
		return;
	close_or_warn(file, file->direct_fd);
	close_or_warn(file, file->fd);
	close_at(&file->folder_fd);
	free(file->name);
	free(file);
}

int file_reopen(int fd, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return open(path, flags | O_CLOEXEC);
}

static int examine(struct gputopo_file *file, int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return file_fail(file, "examine");
	if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode))
		return error_set(
			-EINVAL, "%.400s is %s; give a regular file or a block device", file->name,
			S_ISDIR(status.st_mode) ? "a folder" : "a pipe, socket or terminal");
	file->disk = (uint64_t)(S_ISBLK(status.st_mode) ? status.st_rdev : status.st_dev) + 1;
	return 0;
}

static unsigned int flags_of_mode(int mode)
{
	return (mode == O_WRONLY ? 0 : GPUTOPO_READ) | (mode == O_RDONLY ? 0 : GPUTOPO_WRITE);
}

/*
 * Each rank's O_DIRECT would fetch a served file again, so that is read through the cache. It is
 * then written so too, since reading ahead beside a direct write can leave old bytes in the cache.
 * POSIX_FADV_RANDOM would make Lustre fetch it a page at a time.
 */
static void open_direct(struct gputopo_file *file, int mode)
{
	const enum file_system_kind kind = file_system_kind_of(file->fd);

	file->flags = flags_of_mode(mode);
	file->is_in_memory = kind == FILE_SYSTEM_MEMORY;
	file->is_served = kind == FILE_SYSTEM_SERVED && mode != O_WRONLY;
	if (file->is_in_memory || file->is_served)
		return;
	file->direct_fd = file_reopen(file->fd, mode | O_DIRECT);
	if (file->direct_fd < 0)
		file->refusal = errno;
	else if (kind == FILE_SYSTEM_DISK)
		posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
}

/* The file is opened without blocking, since it may be a named pipe. */
static int open_or_create(struct gputopo_file *file, int mode, unsigned int options)
{
	const int flags = mode | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
	AUTO_FREE char *copy = strdup(file->name);

	if (!copy)
		return error_no_memory();
	file->fd = open(file->name, flags | (options & GPUTOPO_DISCARD ? O_TRUNC : 0));
	if (file->fd < 0 && errno == ENOENT && mode != O_RDONLY && !(options & GPUTOPO_EXISTING)) {
		file->fd = open(file->name, flags | O_CREAT, NEW_FILE_MODE);
		if (file->fd >= 0)
			file->folder_fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	return file->fd < 0 || fcntl(file->fd, F_SETFL, 0) < 0 ? file_fail(file, "open") : 0;
}

int file_open(const struct environment *environment, const char *path, unsigned int flags,
	      struct gputopo_file **file)
{
	const int mode = !(flags & GPUTOPO_WRITE) ? O_RDONLY :
			 flags & GPUTOPO_READ	  ? O_RDWR :
						    O_WRONLY;
	struct gputopo_file *made;
	int r = file_new(environment, path, &made);

	if (r != 0)
		return r;
	r = open_or_create(made, mode, flags);
	if (r == 0)
		r = examine(made, made->fd);
	if (r < 0) {
		file_drop(made);
		return r;
	}
	open_direct(made, mode);
	*file = made;
	return 0;
}

int file_create(const struct environment *environment, int folder, const char *name, mode_t mode,
		const char *path, struct gputopo_file **file)
{
	struct gputopo_file *made;
	int r = file_new(environment, path, &made);

	if (r != 0)
		return r;
	made->fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	r = made->fd < 0 ? file_fail(made, "write") : examine(made, made->fd);
	if (r < 0) {
		file_drop(made);
		return r;
	}
	open_direct(made, O_WRONLY);
	*file = made;
	return 0;
}

/* The caller's descriptor serves if the file cannot be opened again, as after a chmod. */
static int adopt(struct gputopo_file *file, int fd, int flags)
{
	const int mode = flags & O_ACCMODE;

	file->fd = file_reopen(fd, mode);
	if (file->fd >= 0) {
		open_direct(file, mode);
		return 0;
	}
	if (flags & (O_DIRECT | O_APPEND))
		return error_set(-EINVAL,
				 "%.400s is open with O_DIRECT or O_APPEND; open it without",
				 file->name);
	file->refusal = errno;
	file->flags = flags_of_mode(mode);
	file->is_served = file_system_kind_of(fd) == FILE_SYSTEM_SERVED;
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return file->fd < 0 ? file_fail(file, "open") : 0;
}

int file_wrap(const struct environment *environment, int fd, struct gputopo_file **file)
{
	const int flags = fcntl(fd, F_GETFL);
	char path[32], name[PATH_MAX] = "";
	struct gputopo_file *made;
	int r;

	if (flags < 0 || flags & O_PATH)
		return error_set(-EINVAL,
				 "%d is not a descriptor that is open for reading or writing", fd);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	r = file_new(environment, readlink(path, name, sizeof(name) - 1) > 0 ? name : path, &made);
	if (r != 0)
		return r;
	r = examine(made, fd);
	if (r == 0)
		r = adopt(made, fd, flags);
	if (r < 0)
		file_drop(made);
	else
		*file = made;
	return r;
}

int file_check(const struct gputopo_file *file)
{
	return file ? fork_check(file->environment->generation) :
		      error_set(-EINVAL, "the file is NULL");
}

int file_check_open_for(const struct gputopo_file *file, unsigned int need)
{
	int r = file_check(file);

	if (r == 0 && !(file->flags & need))
		return error_set(-EINVAL, "%.400s is not open for %s", file->name,
				 need == GPUTOPO_READ ? "reading; open it with GPUTOPO_READ" :
							"writing; open it with GPUTOPO_WRITE");
	return r;
}

int file_check_range(uint64_t offset, size_t size)
{
	if (!range_fits(offset, size, INT64_MAX))
		return error_set(-ERANGE, "%zu bytes at offset %zu pass the end of any file", size,
				 (size_t)offset);
	return 0;
}

bool files_are_same(const struct gputopo_file *a, const struct gputopo_file *b)
{
	struct stat first, second;

	return fstat(a->fd, &first) == 0 && fstat(b->fd, &second) == 0 &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

int64_t file_size(const struct gputopo_file *file)
{
	struct stat status;
	uint64_t size;

	if (fstat(file->fd, &status) < 0)
		return file_fail(file, "examine");
	if (!S_ISBLK(status.st_mode))
		return status.st_size;
	return ioctl(file->fd, BLKGETSIZE64, &size) < 0 ? file_fail(file, "examine") :
							  (int64_t)size;
}

int64_t gputopo_file_get_size(const struct gputopo_file *file)
{
	int r = file_check(file);

	return r != 0 ? r : file_size(file);
}

int gputopo_file_get_stats(const struct gputopo_file *file, struct gputopo_file_stats *stats,
			   size_t stats_size)
{
	struct gputopo_file_stats own;
	int r = stats ? file_check(file) : error_null_argument();

	if (r != 0)
		return r;
	own = (struct gputopo_file_stats){ file->bytes.read_cached,    file->bytes.read_in_place,
					   file->bytes.read_direct,    file->bytes.written_cached,
					   file->bytes.written_direct, file->bytes.fallback };
	fill_sized(stats, stats_size, &own, sizeof(own));
	return 0;
}
