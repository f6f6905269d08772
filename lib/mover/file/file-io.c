/* SPDX-License-Identifier: MIT */
#include "lib/mover/file/file-io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "lib/mover/file/file-system.h"

#define CACHESTAT 451 /* the system call, from Linux 6.5 on */
#define PAGES_AT_ONCE 1024
/* Fewer cached bytes than this among cold ones are not worth a read of their own. */
#define CACHED_RUN_LEAST (64 * KIB)

enum residence { PAGES_COLD, PAGES_CACHED, PAGES_UNKNOWN };

static int ends_early(const struct gputopo_file *file, uint64_t size, uint64_t wanted)
{
	return error_set(-ERANGE,
			 "%.400s ends after %" PRIu64
			 " bytes, but is to be read up to byte %" PRIu64
			 "; it may have been cut short",
			 file->name, size, wanted);
}

/* For a file that is not ours, the kernel says that every page is cached, even past its end. */
static void map_for_asking(struct file_access *access)
{
	const size_t past_end = round_up(access->size, page_size()) + GIB;
	unsigned char state = 1;
	char *map = mmap(NULL, past_end + page_size(), PROT_NONE, MAP_SHARED, access->file->fd, 0);

	if (map == MAP_FAILED)
		return;
	access->map = map;
	access->map_size = past_end + page_size();
	if (mincore(map + past_end, 1, &state) < 0 || state & 1)
		file_end_access(access);
}

int file_check_end(struct file_access *access, uint64_t end)
{
	const int64_t size = file_size(access->file);

	if (size < 0)
		return (int)size;
	access->size = (uint64_t)size;
	return end > access->size ? ends_early(access->file, access->size, end) : 0;
}

int file_begin_reading(struct file_access *access, uint64_t end)
{
	int r = file_check_end(access, end);

	if (r == 0 && !access->file->is_in_memory)
		map_for_asking(access);
	return r;
}

/* Past the process's limit on a file's size, the kernel would send SIGXFSZ. */
int file_begin_writing(struct file_access *access, uint64_t end)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ||
	    end <= limit.rlim_cur)
		return 0;
	errno = EFBIG;
	return file_fail(access->file, "write");
}

void file_end_access(struct file_access *access)
{
	if (access->map)
		munmap(steal(&access->map), access->map_size);
}

/* Where the file system cannot allocate ahead, the writes find out about the room. */
int file_allocate(const struct file_access *access, uint64_t offset, size_t size)
{
	if (fallocate(access->file->fd, 0, (off_t)offset, (off_t)size) < 0 &&
	    (errno == ENOSPC || errno == EDQUOT))
		return file_fail(access->file, "write");
	return 0;
}

int file_extend(struct file_access *access, uint64_t end)
{
	int r = file_begin_writing(access, end);

	if (r == 0 && (errno = posix_fallocate(access->file->fd, (off_t)end - 1, 1)) != 0)
		return file_fail(access->file, "extend");
	return r;
}

static int await_range(struct gputopo_file *file, uint64_t offset, size_t size,
		       unsigned int failures)
{
	LOCKED(&file->syncing);

	if (sync_file_range(file->fd, (off_t)offset, (off_t)size,
			    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
				    SYNC_FILE_RANGE_WAIT_AFTER) < 0 &&
	    (errno == EIO || errno == ENOSPC || errno == EDQUOT))
		return file_fail_sync(file);
	errno = file->sync_errno;
	return file->sync_failures == failures ? 0 : file_fail(file, "write");
}

/* The write-back starts first, so that only the waits take turns. A wait reports its failure. */
int file_write_back(struct gputopo_file *file, uint64_t offset, size_t size, unsigned int failures)
{
	sync_file_range(file->fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
	return await_range(file, offset, size, failures);
}

int file_make_durable(struct gputopo_file *file)
{
	LOCKED(&file->syncing);

	if (fdatasync(file->fd) < 0)
		return file_fail_sync(file);
	if (file->folder_fd < 0 || file->name_is_durable)
		return 0;
	if (file_system_sync_folder(file->folder_fd) < 0)
		return file_fail(file, "write the folder of");
	file->name_is_durable = true;
	return 0;
}

/*
 * Where the kernel will not say, a read that refuses to wait shows it for the first page. A file
 * system that has no such read, as an overlay, is read through the cache, which must then read
 * ahead.
 */
static enum residence probe_first_page(struct gputopo_file *file, uint64_t offset)
{
	char byte;

	if (preadv2(file->fd, &(struct iovec){ &byte, 1 }, 1, (off_t)offset, RWF_NOWAIT) >= 0)
		return PAGES_CACHED;
	if (errno == EAGAIN)
		return PAGES_COLD;
	if (file->flags == GPUTOPO_READ && !atomic_exchange(&file->reads_ahead, true))
		posix_fadvise(file->fd, 0, 0, POSIX_FADV_NORMAL);
	return PAGES_UNKNOWN;
}

/*
 * Asking page by page takes a sixth as long as reading them. Only a yes counts: an overlay's file
 * has no pages of its own.
 */
static bool is_counted_as_cached(const struct gputopo_file *file, uint64_t offset, size_t pages)
{
	const uint64_t range[] = { offset, pages * page_size() };
	struct {
		uint64_t cached, others[4];
	} counts = { 0 };

	return syscall(CACHESTAT, file->fd, range, &counts, 0) == 0 && counts.cached >= pages;
}

/* Returns how many of the bytes, from the first on, are alike in being cached or not. */
static size_t measure_run(const struct file_access *access, uint64_t offset, size_t size,
			  enum residence *residence)
{
	const size_t page = page_size(), lead = offset % page;
	const size_t pages = min_size(divide_up(lead + size, page), PAGES_AT_ONCE);
	unsigned char states[PAGES_AT_ONCE];
	size_t run = 1;
	bool is_cached;

	*residence = PAGES_CACHED;
	if (access->map && is_counted_as_cached(access->file, offset - lead, pages))
		return min_size(size, pages * page - lead);
	if (!access->map || mincore(access->map + offset - lead, pages * page, states) < 0) {
		if (!access->file->is_in_memory)
			*residence = probe_first_page(access->file, offset);
		return size;
	}
	is_cached = *states & 1;
	*residence = is_cached ? PAGES_CACHED : PAGES_COLD;
	for (size_t cached = 0, i = 1; i < pages && cached * page < CACHED_RUN_LEAST; i++) {
		if ((states[i] & 1) == is_cached) {
			run = i + 1;
			cached = 0;
		} else if (is_cached) {
			break;
		} else {
			cached++;
		}
	}
	return min_size(size, run * page - lead);
}

bool file_is_cached(const struct file_access *access, uint64_t offset, size_t size)
{
	enum residence residence;

	return measure_run(access, offset, size, &residence) == size && residence == PAGES_CACHED;
}

bool file_is_read_cached(const struct file_access *access, uint64_t offset, size_t size)
{
	enum residence residence;

	return access->file->is_served ||
	       (measure_run(access, offset, size, &residence) == size && residence != PAGES_COLD);
}

/* Asks for size bytes, and fails unless the least of them come. */
static int read_fully(const struct gputopo_file *file, int fd, uint64_t offset, size_t least,
		      size_t size, char *to)
{
	for (size_t done = 0; done < least;) {
		ssize_t count = pread(fd, to + done, size - done, (off_t)(offset + done));

		if (count < 0 && errno != EINTR)
			return file_fail(file, "read");
		if (count == 0)
			return ends_early(file, offset + done, offset + least);
		done += count < 0 ? 0 : (size_t)count;
	}
	return 0;
}

int path_write(const char *path, int fd, uint64_t offset, size_t size, const char *from)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = pwrite(fd, from + done, size - done, (off_t)(offset + done));

		if (count == 0)
			errno = ENOSPC;
		if (count <= 0 && errno != EINTR)
			return path_fail(path, "write");
		done += count < 0 ? 0 : (size_t)count;
	}
	return 0;
}

int file_read_from(const struct gputopo_file *file, int fd, uint64_t offset, size_t size, char *to)
{
	return read_fully(file, fd, offset, size, size, to);
}

int file_read_cached(const struct file_access *access, uint64_t offset, size_t size, char *to)
{
	int r = read_fully(access->file, access->file->fd, offset, size, size, to);

	access->file->bytes.read_cached += r == 0 ? size : 0;
	return r;
}

/* Some file systems open a file with O_DIRECT, and refuse only its use. */
static bool is_refusal(struct gputopo_file *file, int result)
{
	if (result != -EINVAL && result != -EFAULT && result != -ENOTSUP)
		return false;
	file->refusal = -result;
	return true;
}

static int fall_back(const struct file_access *access, size_t size)
{
	struct gputopo_file *file = access->file;
	int r = error_set(-ENOTSUP, "%.400s cannot be used with O_DIRECT: %s", file->name,
			  strerror(file->refusal));

	if (access->is_strict)
		return r;
	if (!atomic_exchange(&file->warned, true))
		log_warning(&file->environment->log, "%s; it goes through the page cache",
			    error_message());
	file->bytes.fallback += size;
	return 0;
}

static bool is_aligned_alike(const char *address, uint64_t offset)
{
	return ((uintptr_t)address - offset) % FILE_ALIGNMENT == 0;
}

static int read_cold(const struct file_access *access, uint64_t offset, size_t size, char *to)
{
	struct gputopo_file *file = access->file;
	const size_t lead = offset % FILE_ALIGNMENT;
	int r;

	if (!file->refusal) {
		r = read_fully(file, file->direct_fd, offset - lead, lead + size,
			       round_up(lead + size, FILE_ALIGNMENT), to - lead);
		/* Asking has brought the first page in, which would make it all seem cached. */
		if (!access->map)
			posix_fadvise(file->fd, (off_t)(offset - offset % page_size()),
				      (off_t)page_size(), POSIX_FADV_DONTNEED);
		file->bytes.read_direct += r == 0 ? size : 0;
		if (!is_refusal(file, r))
			return r;
	}
	r = fall_back(access, size);
	return r < 0 ? r : read_fully(file, file->fd, offset, size, size, to);
}

int file_read(const struct file_access *access, uint64_t offset, size_t size, char *to)
{
	int r = 0;

	if (access->file->is_served || !is_aligned_alike(to, offset))
		return file_read_cached(access, offset, size, to);
	for (size_t at = 0, run; at < size && r == 0; at += run) {
		enum residence residence;

		run = measure_run(access, offset + at, size - at, &residence);
		r = (residence == PAGES_COLD ? read_cold : file_read_cached)(access, offset + at,
									     run, to + at);
	}
	return r;
}

static int write_cached(const struct file_access *access, uint64_t offset, size_t size,
			const char *from)
{
	struct gputopo_file *file = access->file;
	const bool excludes = access->is_durable && size;
	int r;

	if (excludes)
		pthread_rwlock_wrlock(&file->direct_writes);
	r = path_write(file->name, file->fd, offset, size, from);
	if (excludes)
		pthread_rwlock_unlock(&file->direct_writes);
	file->bytes.written_cached += r == 0 ? size : 0;
	return r;
}

static int write_direct(const struct file_access *access, uint64_t offset, size_t size,
			const char *from)
{
	struct gputopo_file *file = access->file;
	int r;

	if (!file->refusal) {
		pthread_rwlock_rdlock(&file->direct_writes);
		r = path_write(file->name, file->direct_fd, offset, size, from);
		pthread_rwlock_unlock(&file->direct_writes);
		file->bytes.written_direct += r == 0 ? size : 0;
		if (!is_refusal(file, r))
			return r;
	}
	r = fall_back(access, size);
	return r < 0 ? r : write_cached(access, offset, size, from);
}

/*
 * What must reach the disk anyway gains nothing from the cache, but for its ragged ends. Those are
 * up to a page long, since another process may be writing the rest of that page through the cache.
 */
int file_write(const struct file_access *access, uint64_t offset, size_t size, const char *from)
{
	const size_t unit = max_size(FILE_ALIGNMENT, page_size());
	const size_t head = min_size(size, -offset % unit);
	const size_t body = (size - head) / unit * unit, tail = head + body;
	int r;

	if (!access->is_durable || access->file->is_in_memory || access->file->is_served || !body ||
	    !is_aligned_alike(from, offset))
		return write_cached(access, offset, size, from);
	r = write_direct(access, offset + head, body, from + head);
	if (r == 0)
		r = write_cached(access, offset, head, from);
	return r < 0 ? r : write_cached(access, offset + tail, size - tail, from + tail);
}
