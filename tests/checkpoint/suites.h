/* SPDX-License-Identifier: MIT */
/* The tests of checkpoints of arrays. Each runs in an empty folder of its own, in $TMPDIR. */
#pragma once

#include <gputopo-checkpoint.h>

#include "tests/support/support.h"

#define FOLDER "run"

Suite *box_suite(void);
Suite *snapshot_suite(void);
Suite *trust_suite(void);

void enter_new_folder(void);

/* The same, and starts the rig. */
void set_up(void);

/* Returns a part of an array of bytes, at the place. */
struct gputopo_array line_at(const char *name, size_t extent, size_t start, size_t count,
			     struct gputopo_place memory);

/* Begins a rank's share in FOLDER, with that box in it. */
struct gputopo_checkpoint *begin_with(int64_t step, int rank, int ranks, struct gputopo_array array,
				      unsigned int flags);

int restore_array(int64_t step, struct gputopo_array array);

/* Returns whether the array "line" of that step has the data of the seed. */
bool line_matches(int64_t step, size_t size, unsigned int seed);
