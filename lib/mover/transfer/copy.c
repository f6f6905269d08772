/* SPDX-License-Identifier: MIT */
/* One copy between any two places. */
#include "lib/mover/transfer/copy.h"

#include "lib/mover/memory/buffer.h"
#include "lib/mover/transfer/helpers.h"
#include "lib/mover/transfer/local.h"
#include "lib/mover/transfer/route.h"

struct leg_request {
	struct leg leg;
	unsigned int flags;
};

static int run_local(struct gputopo_queue *queue, const void *data)
{
	const struct leg_request *request = data;

	return local_copy(queue, &request->leg, request->flags);
}

int copy_leg(struct gputopo_queue *queue, const struct leg *leg, unsigned int flags)
{
	if (leg_joins_devices(leg) ||
	    (flags & GPUTOPO_STAGED && leg->to.device && leg->from.device))
		return route_copy(queue, leg, flags);
	return helpers_run_on(queue, leg_device(leg), run_local,
			      &(struct leg_request){ *leg, flags });
}

static int run_leg(struct gputopo_queue *queue, const void *data)
{
	const struct leg_request *request = data;

	return request->leg.size ? copy_leg(queue, &request->leg, request->flags) : 0;
}

static int copy_small(struct gputopo_queue *queue, const struct leg *leg, unsigned int flags)
{
	if (!leg->to.device != !leg->from.device && leg_device(leg) == queue->device)
		return local_copy(queue, leg, flags | COPY_COMPLETES_IF_IDLE);
	return queue_complete_if_idle(queue, run_leg, &(struct leg_request){ *leg, flags });
}

/*
 * 1 if it was a small upload to the queue's own device, and is done. All that is not plainly right
 * is left to the general path, whose steps would add a hundredth to such a copy's time. What is
 * waited for need not be known to be pinned.
 */
static inline int upload_at_once(struct gputopo_queue *queue, const struct gputopo_piece *piece)
{
	struct gputopo_device *device = queue->device;
	struct gputopo_buffer *to = piece->to.buffer;
	struct copy copy = { UPLOAD, NULL, piece->to.offset, piece->from.host, piece->size };

	if (!device->backend->stream_copy_if_idle || !copy.size ||
	    copy.size > DRIVER_INLINES_UP_TO ||
	    copy.size >= device->environment->settings.async_threshold || !to || piece->to.host ||
	    !copy.host || piece->from.buffer || piece->from.offset)
		return 0;
	copy.memory = gputopo_buffer_get_pointer(to);
	if (!copy.memory || to->device != device || !range_fits(copy.offset, copy.size, to->size) ||
	    !range_fits((uintptr_t)copy.host, copy.size, UINTPTR_MAX) ||
	    ranges_overlap((uintptr_t)copy.memory + copy.offset, (uintptr_t)copy.host, copy.size))
		return 0;
	return BACKEND(device, stream_copy_if_idle, queue->stream, &copy);
}

static int copy_piece(struct gputopo_queue *queue, const struct gputopo_piece *piece,
		      unsigned int flags, struct gputopo_event **event)
{
	struct leg leg;
	int r = copy_check(queue, &flags, GPUTOPO_STRICT | GPUTOPO_STAGED);

	if (r != 0)
		return r;
	r = flags & (GPUTOPO_STRICT | GPUTOPO_ASYNC) ? 0 : upload_at_once(queue, piece);
	if (r != 0)
		return copy_conclude(queue, r, event);
	r = leg_resolve(queue, piece, &leg);
	if (r == 0 && (event || flags & GPUTOPO_ASYNC))
		r = queue_check(queue);
	if (r != 0)
		return r;
	if (flags & GPUTOPO_ASYNC)
		return copy_defer(queue, (struct deferred_work){ run_leg },
				  &(struct leg_request){ leg, flags }, sizeof(struct leg_request),
				  event);
	if (leg.size)
		r = (leg.size < queue->device->environment->settings.async_threshold ?
			     copy_small :
			     copy_leg)(queue, &leg, flags);
	return copy_conclude(queue, r, event);
}

int gputopo_copy(struct gputopo_queue *queue, struct gputopo_place to, struct gputopo_place from,
		 size_t size, unsigned int flags, struct gputopo_event **event)
{
	return copy_piece(queue, &(struct gputopo_piece){ to, from, size }, flags, event);
}

int gputopo_upload(struct gputopo_queue *queue, struct gputopo_buffer *to, size_t offset,
		   const void *from, size_t size, unsigned int flags, struct gputopo_event **event)
{
	const struct gputopo_piece piece = { { to, NULL, offset },
					     { .host = (void *)(uintptr_t)from },
					     size };

	return copy_piece(queue, &piece, flags, event);
}

int gputopo_download(struct gputopo_queue *queue, void *to, struct gputopo_buffer *from,
		     size_t offset, size_t size, unsigned int flags, struct gputopo_event **event)
{
	const struct gputopo_piece piece = { { .host = to }, { from, NULL, offset }, size };

	return copy_piece(queue, &piece, flags, event);
}
