/* SPDX-License-Identifier: MIT */
/* One copy between any two places. */
#include "lib/mover/transfer/copy.h"

#include "lib/mover/memory/buffer.h"
#include "lib/mover/transfer/engine.h"
#include "lib/mover/transfer/executor.h"
#include "lib/mover/transfer/local.h"
#include "lib/mover/transfer/peers.h"
#include "lib/mover/transfer/resources.h"

/* A command cannot be called back, so a copy that may be cancelled has one for so many buffers. */
#define BUFFERS_IN_SLICE 256

struct segment_request {
	struct segment segment;
	unsigned int flags;
};

/* Fails with -EAGAIN if a peer copy was refused, so that the next route will be another. */
static int hop(struct gputopo_queue *queue, const void *data)
{
	const struct segment *segment = data;
	int r = segment_enqueue(queue, segment);

	if (r == 0 || !segment_joins_devices(segment))
		return r;
	peers_note_refusal(segment->from.device, segment->to.device);
	return -EAGAIN;
}

/* Lets the sender reach the destination, if that is a span. It fails as hop() does. */
static int share(const struct segment *segment, struct gputopo_device *sender)
{
	struct gputopo_device *to = segment->to.device;

	if (!segment->to.span_size || !to->backend->closes_memory ||
	    BACKEND(to, span_share, &(struct span){ segment->to.memory, segment->to.span_size },
		    sender->handle) == 0)
		return 0;
	peers_note_refusal(sender, to);
	return -EAGAIN;
}

static int take_staged_route(struct gputopo_queue *queue, const struct segment *segment,
			     const struct staged_route *through)
{
	int r = through->is_chained ? queue_follow(through->queues[0], queue) : queue_finish(queue);

	if (r == 0)
		r = executor_run(&(struct transfer){ segment->from.device, segment, 1,
						     .staged_route = through, .queue = queue });
	return r == 0 && through->is_chained ? queue_follow(queue, through->queues[1]) : r;
}

/* Copies through the device, or with NULL through the node's memory. */
static int copy_through(struct gputopo_queue *queue, const struct segment *segment,
			struct gputopo_device *via, int node)
{
	struct gputopo_device *from = segment->from.device, *to = segment->to.device;
	struct staged_route through = { .enqueue = hop };
	AUTO_RESOURCES struct resources *resources = NULL;
	bool is_pinned = true;
	int r = resources_enter(queue, &resources);

	if (r != 0)
		return r;
	r = via ? resources_device_memory(resources, via, false, &through.blocks) : -ENOMEM;
	/* A relay that is full is no reason to fail. */
	if (r == -ENOMEM) {
		if (via)
			log_fallback(&from->environment->log, &engine_of(from)->warned_of_route,
				     "%s; the copy is staged instead", error_message());
		node = via ? to->node : node;
		via = NULL;
		r = resources_host_memory(resources, from, to, node, &through.blocks, &is_pinned);
	}
	if (r == 0)
		r = resources_stream(resources, via ? peer_runner(from, via) : from, DOWNLOAD,
				     &through.queues[0]);
	if (r == 0)
		r = resources_stream(resources, via ? peer_runner(via, to) : to, UPLOAD,
				     &through.queues[1]);
	if (r != 0)
		return r;
	/* A driver may read pageable memory at once. */
	through.is_chained = is_pinned && devices_share_events(through.queues[0]->device,
							       through.queues[1]->device);
	r = take_staged_route(queue, segment, &through);
	if (r < 0)
		return resources_abandon(resources, r);
	engine_of(from)->bytes_by_route[via ? GPUTOPO_ROUTE_RELAYED : GPUTOPO_ROUTE_STAGED] +=
		segment->size;
	return 0;
}

static int copy_straight(struct gputopo_queue *queue, const struct segment *segment)
{
	int r = queue_run_on(queue, peer_runner(segment->from.device, segment->to.device), hop,
			     segment);

	queue_note_plan(queue, plan_of_one_stage(REASON_PEER, STAGE_DMA));
	if (r == 0)
		engine_of(segment->from.device)->bytes_by_route[GPUTOPO_ROUTE_DIRECT] +=
			segment->size;
	return r;
}

/* The driver would stage a copy into memory that is closed to the sender, and not say so. */
static int avoid_closed_memory(const struct segment *segment, struct gputopo_device *via,
			       unsigned int flags, struct gputopo_route *route)
{
	struct gputopo_device *from = segment->from.device, *sender = route->via ? via : from;
	int r;

	if (route->kind == GPUTOPO_ROUTE_STAGED || !segment->to.is_wrapped ||
	    !sender->backend->closes_memory)
		return 0;
	r = BACKEND(sender, peer_reaches, place_address(&segment->to));
	if (r != 0)
		return r < 0 ? r : 0;
	r = error_set(
		-ENOTSUP,
		"the memory wrapped on %s is closed to %s; open it with cuMemSetAccess() or cuMemPoolSetAccess()",
		segment->to.device->id, sender->id);
	if (flags & COPY_ONLY_DIRECT)
		return r;
	log_fallback(&from->environment->log, &engine_of(from)->warned_of_route,
		     "%s; the copy is staged instead", error_message());
	*route = (struct gputopo_route){ GPUTOPO_ROUTE_STAGED, NULL, segment->to.device->node };
	return 0;
}

/* Copies between two buffers by a route: direct, relayed or staged. */
static int route_copy(struct gputopo_queue *queue, const struct segment *segment,
		      unsigned int flags)
{
	int r = queue_check(queue);

	for (r = r < 0 ? r : -EAGAIN; r == -EAGAIN;) {
		struct gputopo_device *via = NULL;
		struct gputopo_route route;

		r = peers_route(segment->from.device, segment->to.device, segment->size, flags,
				&route, &via);
		if (r == 0)
			r = avoid_closed_memory(segment, via, flags, &route);
		if (r == 0 && route.kind != GPUTOPO_ROUTE_STAGED)
			r = share(segment, route.via ? via : segment->from.device);
		if (r == 0 && route.kind == GPUTOPO_ROUTE_DIRECT)
			r = copy_straight(queue, segment);
		else if (r == 0)
			r = copy_through(queue, segment, route.via ? via : NULL, route.numa_node);
	}
	return r;
}

static int run_local(struct gputopo_queue *queue, const void *data)
{
	const struct segment_request *request = data;

	return local_copy(queue, &request->segment, request->flags);
}

int copy_segment(struct gputopo_queue *queue, const struct segment *segment, unsigned int flags)
{
	if (segment_joins_devices(segment) ||
	    (flags & GPUTOPO_STAGED && segment->to.device && segment->from.device))
		return route_copy(queue, segment, flags);
	if (segment_device(segment) == queue->device)
		return local_copy(queue, segment, flags);
	return queue_run_on(queue, segment_device(segment), run_local,
			    &(struct segment_request){ *segment, flags });
}

static int run_segment(struct gputopo_queue *queue, const void *data)
{
	const struct segment_request *request = data;

	return request->segment.size ? copy_segment(queue, &request->segment, request->flags) : 0;
}

/* The executor reports on what passes through it, and this does so for plain commands. */
static int run_deferred(struct gputopo_queue *proxy, const void *data)
{
	const struct segment_request *request = data;
	const struct segment *whole = &request->segment;
	const size_t most = BUFFERS_IN_SLICE * proxy->device->environment->settings.staging_chunk;
	struct gputopo_device *device = segment_device(whole);
	int r = whole->size <= most ? 1 :
				      local_segment_is_pageable(device ? device : proxy->device,
								whole, whole->size);

	if (r != 0)
		return r < 0 ? r : run_segment(proxy, request);
	for (size_t at = 0; at < whole->size && r == 0; at += most) {
		const struct segment slice = segment_part(whole, at, most);

		r = copy_segment(proxy, &slice, request->flags);
		if (r == 0)
			r = queue_finish(proxy);
		if (r == 0)
			r = task_report(slice.size);
	}
	return r;
}

static int copy_small(struct gputopo_queue *queue, const struct segment *segment,
		      unsigned int flags)
{
	if (!segment->to.device != !segment->from.device &&
	    segment_device(segment) == queue->device)
		return local_copy(queue, segment, flags | COPY_COMPLETES_IF_IDLE);
	return queue_complete_if_idle(queue, run_segment,
				      &(struct segment_request){ *segment, flags });
}

/*
 * Returns 1 if it was a small upload to the queue's own device, and is done. All that is not
 * plainly right is left to the general path, whose steps would add a hundredth to such a copy's
 * time. Memory whose copy is waited for need not be known to be pinned.
 */
static inline int upload_at_once(struct gputopo_queue *queue, const struct gputopo_piece *piece)
{
	struct gputopo_device *device = queue->device;
	struct gputopo_buffer *to = piece->to.buffer;
	struct copy copy = { UPLOAD, NULL, piece->to.offset, piece->from.host, piece->size };
	int r;

	if (!device->backend->copies_if_idle || !copy.size || copy.size > DRIVER_INLINES_UP_TO ||
	    copy.size >= device->environment->settings.async_threshold || !to || piece->to.host ||
	    !copy.host || piece->from.buffer || piece->from.offset)
		return 0;
	copy.memory = gputopo_buffer_get_pointer(to);
	if (!copy.memory || to->device != device || !range_fits(copy.offset, copy.size, to->size) ||
	    !range_fits((uintptr_t)copy.host, copy.size, UINTPTR_MAX) ||
	    ranges_overlap((uintptr_t)copy.memory + copy.offset, (uintptr_t)copy.host, copy.size))
		return 0;
	r = BACKEND(device, stream_copy_if_idle, queue->stream, &copy, queue_is_known_idle(queue));
	if (r > 0) {
		queue_note_plan(queue, plan_of_one_stage(REASON_SMALL, STAGE_DRIVER));
		queue_note_idle(queue);
	}
	return r;
}

static int copy_piece(struct gputopo_queue *queue, const struct gputopo_piece *piece,
		      unsigned int flags, struct gputopo_event **event)
{
	struct segment segment;
	int r = copy_check(queue, &flags, GPUTOPO_STRICT | GPUTOPO_STAGED);

	if (r != 0)
		return r;
	r = flags & (GPUTOPO_STRICT | GPUTOPO_ASYNC) ? 0 : upload_at_once(queue, piece);
	if (r != 0)
		return copy_conclude(queue, r, event);
	queue_note_work(queue);
	r = segment_resolve(queue, piece, &segment);
	if (r == 0 && (event || flags & GPUTOPO_ASYNC))
		r = queue_check(queue);
	if (r != 0)
		return r;
	if (flags & GPUTOPO_ASYNC)
		return copy_defer(queue, (struct deferred_work){ run_deferred, NULL, segment.size },
				  &(struct segment_request){ segment, flags },
				  sizeof(struct segment_request), event);
	if (segment.size)
		r = (segment.size < queue->device->environment->settings.async_threshold ?
			     copy_small :
			     copy_segment)(queue, &segment, flags);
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
