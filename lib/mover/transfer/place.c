/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/place.h"

#include "lib/base/error.h"
#include "lib/mover/memory/buffer.h"
#include "lib/mover/memory/pools.h"

struct gputopo_place gputopo_place_in(struct gputopo_buffer *buffer, size_t offset)
{
	return (struct gputopo_place){ buffer, NULL, offset };
}

struct gputopo_place gputopo_place_at(const void *host)
{
	return (struct gputopo_place){ NULL, (void *)(uintptr_t)host };
}

static int resolve_host(const struct gputopo_place *given, size_t size, struct place *place)
{
	if (size && !given->host)
		return error_set(-EINVAL, "the copy's buffer or host pointer is NULL");
	if (!range_fits(given->offset, size, UINTPTR_MAX - (uintptr_t)given->host))
		return error_set(-ERANGE, "%zu bytes at offset %zu from %p pass the end of memory",
				 size, given->offset, given->host);
	*place = (struct place){ NULL, given->host, given->offset };
	return 0;
}

int place_resolve(const struct gputopo_queue *queue, const struct gputopo_place *given, size_t size,
		  struct place *place)
{
	struct gputopo_buffer *buffer = given->buffer;
	const struct backend *backend;

	if (!buffer)
		return resolve_host(given, size, place);
	if (given->host)
		return error_set(-EINVAL, "a place has both a buffer and a host pointer; give one");
	*place = (struct place){ NULL, gputopo_buffer_get_pointer(buffer), given->offset };
	if (!place->memory)
		return -EINVAL;
	if (buffer->device->environment != queue->device->environment)
		return error_set(-EINVAL,
				 "the buffer and the queue are of different contexts; use one");
	if (!range_fits(given->offset, size, buffer->size))
		return error_set(-ERANGE, "%zu bytes at offset %zu do not fit in a buffer of %zu",
				 size, given->offset, buffer->size);
	backend = buffer->device->backend;
	place->is_wrapped = !buffer->block.map;
	if (buffer->device == queue->device || backend->has_handles ||
	    (!backend->is_cpu && !buffer_host_address(buffer)))
		place->device = buffer->device;
	else if (!backend->is_cpu)
		place->memory = buffer_host_address(buffer);
	return 0;
}

/* A handle is no address, so two of them are taken to be apart. */
static inline bool overlaps(const struct segment *segment)
{
	const struct gputopo_device *device = segment_device(segment);
	uintptr_t to = (uintptr_t)segment->to.memory + segment->to.offset,
		  from = (uintptr_t)segment->from.memory + segment->from.offset;

	if (segment_joins_devices(segment) ||
	    (device && device->backend->has_handles && segment->to.memory != segment->from.memory))
		return false;
	return ranges_overlap(to, from, segment->size);
}

int segment_resolve(const struct gputopo_queue *queue, const struct gputopo_piece *given,
		    struct segment *segment)
{
	int r = place_resolve(queue, &given->to, given->size, &segment->to);

	if (r == 0)
		r = place_resolve(queue, &given->from, given->size, &segment->from);
	segment->size = given->size;
	if (r == 0 && overlaps(segment))
		return error_set(
			-EINVAL,
			"the source and the destination overlap; copy through a third place");
	return r;
}

/* Most pieces have the buffers of the one before, and then only their bounds are new. */
static inline bool is_like(const struct gputopo_place *given, const struct gputopo_place *before,
			   size_t size)
{
	if (given->buffer != before->buffer || !given->buffer == !given->host)
		return false;
	return range_fits(given->offset, size,
			  given->buffer ? given->buffer->size : ~(uintptr_t)given->host);
}

/* This goes by members, since a struct that is built and then copied stalls store forwarding. */
static inline void move(struct place *place, const struct place *before,
			const struct gputopo_place *given)
{
	place->device = before->device;
	place->memory = given->host ? given->host : before->memory;
	place->offset = given->offset;
	place->span_size = 0;
	place->is_wrapped = before->is_wrapped;
	place->is_file = false;
}

int segments_resolve(const struct gputopo_queue *queue, const struct gputopo_piece *given,
		     size_t first, size_t count, struct segment *segments)
{
	const struct segment *last = NULL;

	for (const struct gputopo_piece *piece = given + first; piece < given + first + count;
	     piece++, segments++) {
		int r;

		if (last && is_like(&piece->to, &piece[-1].to, piece->size) &&
		    is_like(&piece->from, &piece[-1].from, piece->size)) {
			move(&segments->to, &last->to, &piece->to);
			move(&segments->from, &last->from, &piece->from);
			segments->size = piece->size;
			if (!overlaps(segments))
				continue;
		}
		r = segment_resolve(queue, piece, segments);
		if (r != 0)
			return error_set(r, "piece %td: %s", piece - given, error_message());
		last = segments;
	}
	return 0;
}

int copy_check(struct gputopo_queue *queue, unsigned int *flags, unsigned int allowed)
{
	int r = queue_check_handle(queue);

	if (r == 0)
		r = error_check_flags(*flags, allowed | GPUTOPO_ASYNC | GPUTOPO_ALL_CPUS);
	if (r != 0)
		return r;
	if (*flags & GPUTOPO_STRICT && *flags & GPUTOPO_STAGED)
		return error_set(-EINVAL,
				 "GPUTOPO_STRICT forbids what GPUTOPO_STAGED asks for; give one");
	if (wants_strict(queue->device, *flags))
		*flags |= COPY_ONLY_DIRECT;
	pools_tend_if_due(pools_of(queue->device));
	if (*flags & GPUTOPO_ASYNC || !queue->task_queue)
		return 0;
	queue_catch_up(queue);
	return task_queue_take_failure(queue->task_queue);
}

int copy_defer(struct gputopo_queue *queue, struct deferred_work work, const void *data,
	       size_t size, struct gputopo_event **event)
{
	struct gputopo_event *made = NULL;
	int r = queue_defer(queue, work, data, size, &made);

	if (r != 0 || !event) {
		event_drop(&made);
		return r;
	}
	made->is_copy = true;
	made->copy_size = work.size;
	device_track(queue->device, &queue->device->events, &made->entry);
	*event = made;
	return 0;
}

int copy_conclude(struct gputopo_queue *queue, int result, struct gputopo_event **event)
{
	if (result >= 0)
		result = event ? gputopo_queue_record(queue, event) : 0;
	return result < 0 && result != -ENOTSUP ? queue_abandon(queue, result) : result;
}

static struct position position_of(const struct place *place)
{
	return (struct position){ place->device ? place->device->handle : NULL, place->memory,
				  place->offset };
}

struct move segment_as_move(const struct segment *segment)
{
	return (struct move){ position_of(&segment->to), position_of(&segment->from),
			      segment->size };
}

int segment_enqueue(struct gputopo_queue *queue, const struct segment *segment)
{
	struct copy copy;
	struct move move;

	if (segment->to.device && segment->from.device) {
		move = segment_as_move(segment);
		return BACKEND(queue->device, stream_move, queue->stream, &move);
	}
	copy = segment_as_copy(segment);
	return queue_copy(queue, &copy);
}
