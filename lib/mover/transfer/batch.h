/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/transfer/transfer.h"

/* Does for a batch what copy_check() does for one copy. */
int batch_check(struct gputopo_queue *queue, unsigned int *flags);

/* Copies a block's rows as a batch. */
int batch_run_rows(struct gputopo_queue *queue, const struct transfer *rows);

/* This is like copy_conclude(), but a batch may be refused when part of it is on its way. */
int batch_conclude(struct gputopo_queue *queue, int result, struct gputopo_event **event);
