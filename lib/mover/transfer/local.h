/* SPDX-License-Identifier: MIT */
/* Copies that need one device: inside it, or with the host's memory at either end or both. */
#pragma once

#include "lib/mover/transfer/transfer.h"

/* Copies on a queue of that device. It takes a copy's flags. */
int local_copy(struct gputopo_queue *queue, const struct segment *segment, unsigned int flags);

/* Waits for the queue, and has the executor run a transfer that has pageable memory at an end. */
int local_run_pageable(struct gputopo_queue *queue, struct transfer transfer);

/* Returns 1 if host memory is pinned all the way, so that a copy of it only needs to be queued. */
int local_is_pinned(struct gputopo_device *device, const char *host, size_t size);

/* Returns 1 unless each of the segment's ends on the host is pinned for that many bytes. */
int local_segment_is_pageable(struct gputopo_device *device, const struct segment *segment,
			      size_t size);

/* Returns the error with which GPUTOPO_STRICT refuses pageable memory. */
int local_refuse_pageable(void);
