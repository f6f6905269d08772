/* SPDX-License-Identifier: MIT */
/* An open file. */
#pragma once

#include <sys/types.h>

#include "lib/mover/device/device.h"

struct gputopo_file {
	const struct environment *environment;
	atomic_uint references; /* the application's, and one for each region or waiting transfer */
	unsigned int flags; /* GPUTOPO_READ and GPUTOPO_WRITE */
	char *name; /* for messages */
	int fd;
	uint64_t disk; /* a number for its file system or block device, which is never 0 */
	int direct_fd; /* with O_DIRECT; or -1 */
	bool is_in_memory; /* as on tmpfs, so that no page is ever cold */
	bool is_served; /* and read, so that it uses the page cache, which all ranks share */
	atomic_int refusal; /* the errno with which O_DIRECT was refused; or 0 */
	atomic_bool warned, cannot_be_pinned, reads_ahead;
	int folder_fd; /* if we created it; or -1 */
	atomic_bool name_is_durable;
	/* Direct writes share this lock. Beside one, a write through the cache can be lost. */
	pthread_rwlock_t direct_writes;
	/* The kernel reports a failure to write back only once, to whoever syncs next. */
	pthread_mutex_t syncing;
	atomic_uint sync_failures;
	int sync_errno; /* of the last */
	struct {
		_Atomic(uint64_t) read_cached, read_in_place, read_direct, written_cached,
			written_direct, fallback;
	} bytes;
	struct list entry; /* in the context */
};

int file_open(const struct environment *environment, const char *path, unsigned int flags,
	      struct gputopo_file **file);
int file_wrap(const struct environment *environment, int fd, struct gputopo_file **file);

/* Returns a descriptor, or -1. Unlike a duplicate, it has flags and read-ahead of its own. */
int file_reopen(int fd, int flags);

/* Makes a file for writing under a name that is new in the folder. Messages call it by the path. */
int file_create(const struct environment *environment, int folder, const char *name, mode_t mode,
		const char *path, struct gputopo_file **file);

/* Returns any failure to write it back so far, also one that only close() reports. */
int file_flush(struct gputopo_file *file);

/* Returns such a failure too, and closes the file's descriptors so that nothing can write it. */
int file_close(struct gputopo_file *file);
void file_drop(struct gputopo_file *file);

/* Fails for NULL, and in a child of fork(). */
int file_check(const struct gputopo_file *file);

/* Fails in those cases, and unless the file is open for the needed GPUTOPO_READ or _WRITE. */
int file_check_open_for(const struct gputopo_file *file, unsigned int need);

/* Fails for a range that no file can have. */
int file_check_range(uint64_t offset, size_t size);

bool files_are_same(const struct gputopo_file *a, const struct gputopo_file *b);
int64_t file_size(const struct gputopo_file *file);

/* These two make errno the error of a system call on the file. The verb is such as "read". */
int file_fail(const struct gputopo_file *file, const char *verb);
int path_fail(const char *path, const char *verb);

/* Makes errno the error of a write-back, and remembers it. The caller holds the lock syncing. */
int file_fail_sync(struct gputopo_file *file);
