/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/memory/arena.h"

/* Fails for NULL, for what is no buffer, and in a child of fork(). */
int buffer_check(const struct gputopo_buffer *buffer);

/* Device memory for which no region gives way. */
int buffer_new_if_room(struct gputopo_queue *queue, size_t size, struct gputopo_buffer **buffer);
