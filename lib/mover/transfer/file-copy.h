/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/transfer/file.h"
#include "lib/mover/transfer/place.h"

static inline struct place place_in_file(uint64_t offset)
{
	return (struct place){ .offset = offset, .is_file = true };
}

/* Legs with a file at one end or both. The others are on any devices, or on the host. */
struct file_request {
	struct gputopo_device *device; /* whose threads serve the legs that have none */
	struct gputopo_file *to, *from; /* one may be NULL */
	unsigned int flags;
	size_t count;
	struct leg *legs; /* which it changes */
};

/* Starts at once, in no queue's order. When it returns, nothing is in flight. */
int file_request_run(const struct file_request *request);
