/* SPDX-License-Identifier: MIT */
/* Segments of a copy, and requests that give many of them to the library in one call. */
#pragma once

#include "python/extension/resource.h"

/* An offset in a buffer or a file, an address on a device, or with no base a host address. */
struct end {
	const struct resource *base;
	size_t offset;
};

struct segment {
	struct end to, from;
	size_t size;
	/* If this has a width, the source is these rows of a file, and not one range of it. */
	struct gputopo_file_block rows;
	PyObject *owner; /* which keeps both ends alive */
};

struct request {
	struct segment *segments;
	struct gputopo_piece *pieces;
	size_t count, capacity, bytes;
	struct gputopo_event *event;
	bool is_async;
};

/* Borrows (to's base, to's offset, source's base, source's offset, size, owner[, rows]). */
bool segment_parse(PyObject *tuple, struct segment *segment);

/* Returns NULL for an end in memory. */
struct gputopo_file *end_file(const struct end *end);

/* Takes a reference to the segment's owner. Returns false, with an exception, if it cannot. */
bool request_add(struct request *request, const struct segment *segment);

/*
 * These three need no GIL, and return the library's result. All segments have the same files. A
 * request that was submitted, even without success, must be waited for before it is cleared.
 */
int request_submit(struct request *request, struct gputopo_queue *queue, unsigned int flags);
int request_submit_block(struct request *request, struct gputopo_queue *queue,
			 const struct gputopo_block *block);
int request_wait(struct request *request);

/* Asks the library to stop it, if it is on its way. */
void request_cancel(struct request *request);

/* Frees what it has, and leaves it empty. */
void request_clear(struct request *request);
