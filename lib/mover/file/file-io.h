/* SPDX-License-Identifier: MIT */
/* Reading and writing a file, through the page cache or around it. */
#pragma once

#include "lib/mover/file/file.h"

/* Offsets, sizes and addresses must be multiples of this, for I/O around the page cache. */
#define FILE_ALIGNMENT 4096

/* Rows that lie apart in a file, in planes of count rows each. */
struct file_rows {
	uint64_t offset;
	size_t width, count;
	uint64_t stride, plane_stride;
};

/* One transfer's use of a file. */
struct file_access {
	struct gputopo_file *file;
	bool is_strict, is_durable;
	uint64_t size; /* when it was last checked */
	char *map; /* which only the kernel touches; NULL if it cannot say what is cached */
	size_t map_size;
	struct file_rows rows; /* if they have a width, it is one segment's: see gather_read() */
};

/* Fails if the file now ends before that. */
int file_check_end(struct file_access *access, uint64_t end);

/* These two begin an access up to that end. The caller fills in the first three members. */
int file_begin_reading(struct file_access *access, uint64_t end);
int file_begin_writing(struct file_access *access, uint64_t end);
void file_end_access(struct file_access *access);

/* Has the disk set a range aside, so that writes to it can go side by side. */
int file_allocate(const struct file_access *access, uint64_t offset, size_t size);

/* Extends the file with zeros. It never shortens it, whatever other processes do meanwhile. */
int file_extend(struct file_access *access, uint64_t end);

/*
 * Waits until the disk has taken what the page cache has of a range. failures is the file's
 * sync_failures from before that was written, since another thread may be told of its failure.
 */
int file_write_back(struct gputopo_file *file, uint64_t offset, size_t size, unsigned int failures);

/* Waits until all that was written is on the disk, with the name of a file that is new. */
int file_make_durable(struct gputopo_file *file);

/* Returns whether asking what is cached leaves the cache as it is. */
static inline bool file_may_be_sampled(const struct file_access *access)
{
	return access->map || access->file->is_in_memory;
}

/* Returns whether the whole range is known to be in the page cache. */
bool file_is_cached(const struct file_access *access, uint64_t offset, size_t size);

/* Returns whether file_read() would take the whole range through the page cache. */
bool file_is_read_cached(const struct file_access *access, uint64_t offset, size_t size);
int file_read_cached(const struct file_access *access, uint64_t offset, size_t size, char *to);

/* Reads from any descriptor of the file, and counts no bytes. */
int file_read_from(const struct gputopo_file *file, int fd, uint64_t offset, size_t size, char *to);

/*
 * These two go around the cache only if the address is aligned as the offset is. A read may then
 * overwrite the rest of its first and last blocks.
 */
int file_read(const struct file_access *access, uint64_t offset, size_t size, char *to);
int file_write(const struct file_access *access, uint64_t offset, size_t size, const char *from);

/* Writes all the bytes to a descriptor. The path is for the message. */
int path_write(const char *path, int fd, uint64_t offset, size_t size, const char *from);
