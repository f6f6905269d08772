/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/checkpoint/checkpoint.h"

/* Cuts the file into slices, once each source has its final phase. */
int copier_plan(struct gputopo_checkpoint *checkpoint);

/* Returns whether any slice is of that phase. */
bool copier_has_phase(const struct gputopo_checkpoint *checkpoint, enum phase phase);

/* A task that copies the slices of the next phase. It keeps its failure in the checkpoint. */
int copier_run_phase(void *checkpoint);

/* A task that frees all that the snapshot holds, once nothing uses that any more. */
int copier_end(void *checkpoint);
