/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/checkpoint/checkpoint.h"

/* A task that sums full windows and writes them. The last such task to end concludes. */
int writer_run(void *checkpoint);

/* Publishes the checkpoint unless it has failed, and ends it. The copier must have ended. */
void writer_conclude(struct gputopo_checkpoint *checkpoint);
