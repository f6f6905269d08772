/* SPDX-License-Identifier: MIT */
/* Reads boxes out of a checkpoint's files, and checks each block before any of it is passed on. */
#pragma once

#include "lib/checkpoint/record.h"
#include "lib/mover/chunk/model.h"

struct gputopo_restore {
	struct region_manager *manager;
	char *path; /* the folder of the files, or with is_file the only file */
	bool is_file;
	struct record record;
};

/* As gputopo_restore_read(), with a queue that has been checked and is idle. */
int reader_read(const struct gputopo_restore *restore, struct gputopo_queue *queue,
		const struct gputopo_array *arrays, size_t count);

/* Fails unless each file is there at its size, and if it reads them, has the right checksums. */
int reader_check(const struct gputopo_restore *restore, bool reads);
