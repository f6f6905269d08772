/* SPDX-License-Identifier: MIT */
/*
 * A folder of checkpoints has a folder "step-N" for each. That holds each rank's data file, each
 * rank's own record until the commit, and from the commit on the record of all.
 */
#pragma once

#include <limits.h>

#include "lib/mover/device/device.h"

#define STEP_FORMAT "step-%" PRId64
#define RECORD_NAME "record"
#define SHARE_FORMAT "rank-%d-of-%d.record"
/* The random part keeps a step that is saved again clear of its older files. */
#define DATA_FORMAT "rank-%d-%08x%08x.data"

struct path {
	char text[PATH_MAX];
};

/* Fails with -ENAMETOOLONG if it does not fit. */
PRINTF(2, 3) int path_format(struct path *path, const char *format, ...);

bool path_is_link(const char *path);

/* Gives the steps that have a folder, highest first. The caller frees them. */
int folder_list_steps(const char *folder, int64_t **steps, size_t *count);

/*
 * Removes from a step's folder all of our files that its record does not name, or with drops the
 * checkpoint too, and then the folder if it is empty. It leaves a step that is being written.
 * A step that is a link is another run's, so only the link is dropped.
 */
int step_sweep(const struct environment *environment, const char *step_folder, bool drops);
