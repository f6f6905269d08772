/* SPDX-License-Identifier: MIT */
/* The ends of a copy, once they have been checked. */
#pragma once

#include "lib/mover/device/deferred.h"
#include "lib/mover/transfer/plan.h"

/* These private flags go beside the public ones. */
#define COPY_ONLY_DIRECT \
	(1U << 31) /* refuse a route that is not direct, or a batch that is not one */
#define COPY_COMPLETES_IF_IDLE (1U << 30) /* as queue_complete_if_idle() */
#define COPY_WRITE_BACK (1U << 29) /* these two give way to other copies */
#define COPY_PREFETCH (1U << 28)
#define COPY_FOR_REGION (1U << 27) /* it evicts nothing, and leaves the kernels their cores */

struct place {
	struct gputopo_device *device; /* NULL for host memory, and for a file */
	void *memory; /* an address, a back end's handle, or a struct file_access */
	size_t offset;
	size_t span_size; /* of a span, which peers cannot reach unless it is shared; or 0 */
	bool is_wrapped, is_file;
};

struct segment {
	struct place to, from;
	size_t size;
};

/* A buffer that is host memory becomes just that, for another device's queue. */
int place_resolve(const struct gputopo_queue *queue, const struct gputopo_place *given, size_t size,
		  struct place *place);

/* Resolves both places, which must not overlap. */
int segment_resolve(const struct gputopo_queue *queue, const struct gputopo_piece *given,
		    struct segment *segment);

/* Resolves that many pieces, from the first on. The error names the piece. */
int segments_resolve(const struct gputopo_queue *queue, const struct gputopo_piece *given,
		     size_t first, size_t count, struct segment *segments);

/*
 * Checks what every copy is given, and adds COPY_ONLY_DIRECT to the flags where it applies. Without
 * GPUTOPO_ASYNC, it waits for the queue's task queue, and returns any failure in that.
 */
int copy_check(struct gputopo_queue *queue, unsigned int *flags, unsigned int allowed);

/* Defers a copy with GPUTOPO_ASYNC, and gives the application its event if it asked. */
int copy_defer(struct gputopo_queue *queue, struct deferred_work work, const void *data,
	       size_t size, struct gputopo_event **event);

/* Records the event that was asked for. After a failure it leaves nothing in flight. */
int copy_conclude(struct gputopo_queue *queue, int result, struct gputopo_event **event);

static inline struct place place_after(struct place place, size_t bytes)
{
	place.offset += bytes;
	return place;
}

/* The CPU back end's memory is just host memory. */
static inline bool place_needs_device(const struct place *place)
{
	return place->device && !place->device->backend->is_cpu;
}

static inline bool copy_may_use_kernels(const struct gputopo_device *device, unsigned int flags)
{
	return device_has_kernels(device) && !(flags & GPUTOPO_NO_KERNELS);
}

static inline char *place_address(const struct place *place)
{
	return (char *)place->memory + place->offset;
}

/* Returns at most size bytes of a segment, from this far into it. */
static inline struct segment segment_part(const struct segment *segment, size_t from, size_t size)
{
	return (struct segment){ place_after(segment->to, from), place_after(segment->from, from),
				 min_size(size, segment->size - from) };
}

/* Returns the device at either end of a segment that has at most one. */
static inline struct gputopo_device *segment_device(const struct segment *segment)
{
	return segment->to.device ? segment->to.device : segment->from.device;
}

static inline bool segment_joins_devices(const struct segment *segment)
{
	return segment->to.device && segment->from.device &&
	       segment->to.device != segment->from.device;
}

/* Gives the device whose stream runs a copy between the two. */
static inline struct gputopo_device *peer_runner(struct gputopo_device *from,
						 struct gputopo_device *to)
{
	return from->backend->pulls ? to : from;
}

/* Returns a segment with one end on the host as the back end takes it. */
static inline struct copy segment_as_copy(const struct segment *segment)
{
	const struct place *own = segment->to.device ? &segment->to : &segment->from;

	return (struct copy){ segment->to.device ? UPLOAD : DOWNLOAD, own->memory, own->offset,
			      place_address(segment->to.device ? &segment->from : &segment->to),
			      segment->size };
}

/* Returns any other segment as the back end takes it. */
struct move segment_as_move(const struct segment *segment);

/* Queues one command, for a segment that the queue's device can copy as it is. */
int segment_enqueue(struct gputopo_queue *queue, const struct segment *segment);
