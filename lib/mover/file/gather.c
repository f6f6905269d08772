/* SPDX-License-Identifier: MIT */
#include "lib/mover/file/gather.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

/* Copying a gap of up to this many bytes takes less time than a system call for each row. */
#define GAP_TO_READ_MOST (2 * KIB)
#define BOUNCE_SIZE (64 * KIB)
/* A disk reads a gap of up to this many bytes in less time than it takes another request. */
#define GAP_TO_READ_AHEAD_MOST (128 * KIB)
/* The kernel takes no more of one piece of advice than its read-ahead, which is usually this. */
#define ADVICE_MOST (128 * KIB)
#define RUN_MOST (4 * MIB)
/* Each read counts a reference to its open file, for which the threads would contend. */
#define OWN_DESCRIPTOR_FROM_ROWS 16
/* So many rows lie in two huge pages at most, and small pages would take more faults. */
#define TRIAL_ROWS 32
#define TRIAL_FAULTS_MOST 2
#define MAPPED_ROWS_MOST 512

/* Rows of one plane, or a part of one row. */
struct run {
	uint64_t offset, stride;
	size_t width, count;
};

struct reader {
	const struct file_access *access;
	int fd;
	char *bounce; /* NULL if each row has a read of its own */
};

static bool add_span(uint64_t *end, size_t count, uint64_t stride)
{
	uint64_t span;

	return !__builtin_mul_overflow(count, stride, &span) &&
	       !__builtin_add_overflow(*end, span, end);
}

/* Rows that follow each other become one row, and the planes are then the rows. */
static struct file_rows simplify(const struct gputopo_file_block *block, size_t size)
{
	struct file_rows rows = { block->offset, block->width, block->rows, block->row_stride,
				  block->plane_stride };

	while (rows.width < size && (rows.count == 1 || rows.stride == rows.width)) {
		rows.width *= rows.count;
		rows.count = size / rows.width;
		rows.stride = rows.plane_stride;
	}
	return rows.width < size ? rows : (struct file_rows){ 0 };
}

int gather_describe(const struct gputopo_file_block *block, struct file_rows *rows, size_t *size,
		    uint64_t *end)
{
	*rows = (struct file_rows){ 0 };
	*size = *end = 0;
	if (!block->width || !block->rows || !block->planes)
		return 0;
	*end = block->offset;
	if (__builtin_mul_overflow(block->width, block->rows, size) ||
	    __builtin_mul_overflow(*size, block->planes, size) || !add_span(end, 1, block->width) ||
	    !add_span(end, block->rows - 1, block->row_stride) ||
	    !add_span(end, block->planes - 1, block->plane_stride))
		return error_set(-ERANGE, "its rows pass the end of any file");
	*rows = simplify(block, *size);
	return file_check_range(*end, 0);
}

static struct run next_run(const struct file_rows *rows, size_t at, size_t size)
{
	const size_t row = at / rows->width, within = at % rows->width, y = row % rows->count;
	struct run run = { rows->offset + row / rows->count * rows->plane_stride +
				   y * rows->stride + within,
			   rows->stride, min_size(rows->width - within, size), 1 };

	if (run.width == rows->width)
		run.count = min_size(min_size(size / run.width, rows->count - y),
				     RUN_MOST / max_size(run.stride, 1) + 1);
	return run;
}

static size_t span_of(const struct run *run, size_t count)
{
	return (count - 1) * run->stride + run->width;
}

/*
 * Cold rows would otherwise come from the disk one at a time. Returns true if the rows lie close
 * together, and none was found to be cold.
 */
static bool read_ahead(const struct file_access *access, size_t at, size_t size)
{
	const struct file_rows *rows = &access->rows;
	bool is_cached = true;

	if (rows->stride > rows->width + GAP_TO_READ_AHEAD_MOST)
		return false;
	for (size_t done = 0; done < size;) {
		const struct run run = next_run(rows, at + done, size - done);
		const size_t span = span_of(&run, run.count);

		done += run.count * run.width;
		if (span < BOUNCE_SIZE || file_is_cached(access, run.offset + span - 1, 1))
			continue;
		is_cached = false;
		for (size_t advised = 0; advised < span; advised += ADVICE_MOST)
			posix_fadvise(access->file->fd, (off_t)(run.offset + advised),
				      (off_t)min_size(span - advised, ADVICE_MOST),
				      POSIX_FADV_WILLNEED);
	}
	return is_cached;
}

static inline void copy_rows(char *to, const char *from, size_t width, size_t count, size_t stride)
{
	for (size_t i = 0; i < count; i++)
		memcpy(to + i * width, from + i * stride, width);
}

/* A row is often one element, which the compiler copies without a call if it knows the width. */
static void pack_rows(char *to, const char *from, const struct run *run, size_t count)
{
	if (run->width == 1)
		copy_rows(to, from, 1, count, run->stride);
	else if (run->width == 2)
		copy_rows(to, from, 2, count, run->stride);
	else if (run->width == 4)
		copy_rows(to, from, 4, count, run->stride);
	else
		copy_rows(to, from, run->width, count, run->stride);
}

static int read_run(const struct reader *reader, const struct run *run, char *to)
{
	const size_t most =
		reader->bounce ? (BOUNCE_SIZE - run->width) / max_size(run->stride, 1) + 1 : 1;
	int r = 0;

	for (size_t row = 0, count; row < run->count && r == 0; row += count) {
		count = min_size(run->count - row, most);
		r = file_read_from(reader->access->file, reader->fd,
				   run->offset + row * run->stride, span_of(run, count),
				   count > 1 ? reader->bounce : to + row * run->width);
		if (r == 0 && count > 1)
			pack_rows(to + row * run->width, reader->bounce, run, count);
	}
	return r;
}

static bool has_short_gaps(const struct file_rows *rows)
{
	return rows->width <= GAP_TO_READ_MOST && rows->stride <= rows->width + GAP_TO_READ_MOST;
}

/*
 * Has the kernel copy that many rows out of the mapping in one call, so a file that shrinks raises
 * no SIGBUS. Returns their bytes, or 0 if it has failed.
 */
static size_t copy_mapped(const struct file_access *access, size_t at, size_t size, size_t most,
			  void *to)
{
	struct iovec rows[MAPPED_ROWS_MOST], packed = { to, 0 };
	size_t count = 0;
	uint64_t end = 0;
	ssize_t copied;

	while (count < most && packed.iov_len < size) {
		const struct run run =
			next_run(&access->rows, at + packed.iov_len, size - packed.iov_len);

		for (size_t i = 0; i < run.count && count < most; i++) {
			rows[count++] = (struct iovec){ access->map + run.offset + i * run.stride,
							run.width };
			packed.iov_len += run.width;
		}
		end = max_size(end, run.offset + span_of(&run, run.count));
	}
	copied = process_vm_writev(getpid(), rows, count, &packed, 1, 0);
	/* The mapping is made without access, since most requests only ask what is cached. */
	if (copied < 0 && errno == EFAULT &&
	    mprotect(access->map, access->map_size, PROT_READ) == 0)
		copied = process_vm_writev(getpid(), rows, count, &packed, 1, 0);
	/* A page that was cut short meanwhile reads as zeros. */
	return copied == (ssize_t)packed.iov_len && file_size(access->file) >= (int64_t)end ?
		       packed.iov_len :
		       0;
}

static long page_faults(void)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

/*
 * A mapping saves a system call for each row, but pays only where the page cache has huge pages,
 * which the first rows show. Returns the bytes that it has copied, and the rest is to be read.
 */
static size_t copy_while_mapping_pays(const struct file_access *access, size_t at, size_t size,
				      char *to)
{
	const long before = page_faults();
	size_t done = copy_mapped(access, at, size, TRIAL_ROWS, to), last = done;

	if (page_faults() - before > TRIAL_FAULTS_MOST)
		return done;
	while (last && done < size) {
		last = copy_mapped(access, at + done, size - done, MAPPED_ROWS_MOST, to + done);
		done += last;
	}
	return done;
}

static int read_from_descriptor(const struct file_access *access, size_t at, size_t size, char *to)
{
	const bool reads_gaps = has_short_gaps(&access->rows);
	/* Opening a served file would ask its server. */
	const bool reopens = !reads_gaps && size / access->rows.width >= OWN_DESCRIPTOR_FROM_ROWS &&
			     !access->file->is_served;
	AUTO_CLOSE int own = reopens ? file_reopen(access->file->fd, O_RDONLY) : -1;
	AUTO_FREE char *bounce = reads_gaps ? malloc(BOUNCE_SIZE) : NULL;
	const struct reader reader = { access, own >= 0 ? own : access->file->fd, bounce };
	int r = reads_gaps && !bounce ? error_no_memory() : 0;

	for (size_t done = 0; done < size && r == 0;) {
		const struct run run = next_run(&access->rows, at + done, size - done);

		r = read_run(&reader, &run, to + done);
		done += run.count * run.width;
	}
	return r;
}

int gather_read(const struct file_access *access, size_t at, size_t size, char *to)
{
	const bool was_cached = read_ahead(access, at, size);
	const bool tries_mapping = was_cached && access->map && !access->file->is_served &&
				   !has_short_gaps(&access->rows) &&
				   size / access->rows.width >= TRIAL_ROWS;
	const size_t done = tries_mapping ? copy_while_mapping_pays(access, at, size, to) : 0;
	int r = done < size ? read_from_descriptor(access, at + done, size - done, to + done) : 0;

	access->file->bytes.read_cached += r == 0 ? size : 0;
	return r;
}
