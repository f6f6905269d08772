/* SPDX-License-Identifier: MIT */
/* The baseline for a disk: threads that each read or write blocks with O_DIRECT. */
#pragma once

#include "lib/base/workers.h"

struct direct_loop {
	struct workers *workers;
	int fd;
	bool writes;
	char *memory;
	size_t size;
	size_t threads, block;
};

/* A write begins with an empty file, and ends when it is all on the disk. */
int direct_loop_run(struct direct_loop *loop);

/* Sets the threads and the block to those that are fastest on the first part of the file. */
int direct_loop_tune(struct direct_loop *loop);
