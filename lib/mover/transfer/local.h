/* SPDX-License-Identifier: MIT */
/* Copies that need one device: inside it, or with the host's memory at either end or both. */
#pragma once

#include "lib/mover/transfer/place.h"

#define DRIVER_INLINES_UP_TO (32 * KIB) /* an upload goes inside the command */

/* As queue_complete_if_idle(), which a pageable copy is spared since it completes anyway. */
#define LOCAL_COMPLETES_IF_IDLE (1U << 30)

/* The queue is that device's. It takes that and GPUTOPO_STRICT. */
int local_copy(struct gputopo_queue *queue, const struct leg *leg, unsigned int flags);

/* For GPUTOPO_STRICT. */
int local_refuse_pageable(void);
