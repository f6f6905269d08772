/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/routed.h"

#include "lib/base/error.h"
#include "lib/mover/transfer/bridge.h"
#include "lib/mover/transfer/peers.h"
#include "lib/mover/transfer/proof.h"

/* A smaller chunk takes less time than the commands around it. */
#define CHUNK_MIN (256 * KIB)
#define CHUNKS_IN_COPY 8

/* The first half of each chunk goes into a slot, while the second half of the last leaves one. */
struct pipeline {
	const struct leg *leg;
	struct gputopo_queue *filler, *emptier;
	struct place slots;
	size_t chunk;
	bool blocks; /* the slots are pageable, which a driver may read at once */
	struct gputopo_event *filled[BRIDGE_SLOTS], *emptied[BRIDGE_SLOTS];
};

/* -EAGAIN if a peer copy was refused, so that the next route will be another. */
static int hop(struct gputopo_queue *queue, const void *data)
{
	const struct leg *leg = data;
	struct gputopo_device *to = leg->to.device;
	int r = 0;

	if (leg_joins_devices(leg) && leg->to.span_size && !leg->to.offset &&
	    to->backend->span_share)
		r = BACKEND(to, span_share, &(struct span){ leg->to.memory, leg->to.span_size },
			    queue->device->handle);
	if (r == 0)
		r = leg_enqueue(queue, leg);
	if (r == 0 || !leg_joins_devices(leg))
		return r;
	peers_note_refusal(leg->from.device, leg->to.device);
	return -EAGAIN;
}

static int hop_between(const struct pipeline *pipeline, struct gputopo_queue *queue,
		       struct gputopo_event *after, const struct leg *leg,
		       struct gputopo_event **done)
{
	int r = pipeline->blocks ? event_wait(after) : queue_wait(queue, after);

	if (r == 0)
		r = hop(queue, leg);
	event_drop(done);
	return r < 0 ? r : queue_record(queue, done);
}

static int move_half(struct pipeline *pipeline, size_t index, bool is_filling)
{
	const size_t slot = index % BRIDGE_SLOTS;
	struct leg half = leg_part(pipeline->leg, index * pipeline->chunk, pipeline->chunk);

	*(is_filling ? &half.to : &half.from) =
		place_after(pipeline->slots, slot * pipeline->chunk);
	if (is_filling)
		return hop_between(pipeline, pipeline->filler, pipeline->emptied[slot], &half,
				   &pipeline->filled[slot]);
	return hop_between(pipeline, pipeline->emptier, pipeline->filled[slot], &half,
			   &pipeline->emptied[slot]);
}

/* Filling is a step ahead, so that both directions are busy even where each wait blocks. */
static int run_pipeline(struct gputopo_queue *queue, struct pipeline *pipeline)
{
	const size_t count = divide_up(pipeline->leg->size, pipeline->chunk);
	int r = pipeline->blocks ? queue_finish(queue) : queue_follow(pipeline->filler, queue);

	for (size_t step = 0; step <= count && r == 0; step++) {
		if (step < count)
			r = move_half(pipeline, step, true);
		if (step > 0 && r == 0)
			r = move_half(pipeline, step - 1, false);
	}
	if (r == 0 && (pipeline->blocks ||
		       !devices_share_events(pipeline->filler->device, pipeline->emptier->device)))
		r = queue_finish(pipeline->emptier);
	if (r == 0)
		r = queue_wait(queue, pipeline->emptied[(count - 1) % BRIDGE_SLOTS]);
	for (size_t i = 0; i < BRIDGE_SLOTS; i++) {
		event_drop(&pipeline->filled[i]);
		event_drop(&pipeline->emptied[i]);
	}
	return r;
}

/* Through the device, or with NULL through the node's memory. */
static int copy_through(struct gputopo_queue *queue, const struct leg *leg,
			struct gputopo_device *via, int node)
{
	struct gputopo_device *from = leg->from.device, *to = leg->to.device;
	struct pipeline pipeline = {
		leg, .chunk = min_size(round_up(divide_up(leg->size, CHUNKS_IN_COPY), CHUNK_MIN),
				       from->environment->settings.staging_chunk)
	};
	AUTO_BRIDGE struct bridge *bridge = NULL;
	bool is_pinned = true;
	int r = bridge_enter(queue, &bridge);

	if (r != 0)
		return r;
	r = via ? bridge_device_memory(bridge, via, &pipeline.slots) : -ENOMEM;
	/* A relay that is full is no reason to fail. */
	if (r == -ENOMEM) {
		if (via)
			log_fallback(&from->environment->log, &from->warned_of_route,
				     "%s; the copy is staged instead", error_message());
		node = via ? to->node : node;
		via = NULL;
		r = bridge_host_memory(bridge, from, to, node, &pipeline.slots, &is_pinned);
	}
	if (r == 0)
		r = bridge_helper(bridge, via ? peer_runner(from, via) : from, DOWNLOAD,
				  &pipeline.filler);
	if (r == 0)
		r = bridge_helper(bridge, via ? peer_runner(via, to) : to, UPLOAD,
				  &pipeline.emptier);
	if (r != 0)
		return r;
	pipeline.blocks = !is_pinned;
	r = run_pipeline(queue, &pipeline);
	if (r < 0)
		return bridge_abandon(bridge, r);
	from->bytes_by_route[via ? GPUTOPO_ROUTE_RELAYED : GPUTOPO_ROUTE_STAGED] += leg->size;
	return 0;
}

static int copy_straight(struct gputopo_queue *queue, const struct leg *leg)
{
	int r = bridge_run_on(queue, peer_runner(leg->from.device, leg->to.device), hop, leg);

	if (r == 0)
		leg->from.device->bytes_by_route[GPUTOPO_ROUTE_DIRECT] += leg->size;
	return r;
}

/* The driver would stage a copy into memory that is closed to the sender, and not say so. */
static int avoid_closed_memory(const struct leg *leg, struct gputopo_device *via,
			       unsigned int flags, struct gputopo_route *route)
{
	struct gputopo_device *from = leg->from.device, *sender = route->via ? via : from;
	int r;

	if (route->kind == GPUTOPO_ROUTE_STAGED || !leg->to.is_wrapped ||
	    !sender->backend->peer_reaches)
		return 0;
	r = BACKEND(sender, peer_reaches, place_address(&leg->to));
	if (r != 0)
		return r < 0 ? r : 0;
	r = error_set(
		-ENOTSUP,
		"the memory wrapped on %s is closed to %s; open it with cuMemSetAccess() or cuMemPoolSetAccess()",
		leg->to.device->id, sender->id);
	if (flags & COPY_ONLY_DIRECT)
		return r;
	log_fallback(&from->environment->log, &from->warned_of_route,
		     "%s; the copy is staged instead", error_message());
	*route = (struct gputopo_route){ GPUTOPO_ROUTE_STAGED, NULL, leg->to.device->node };
	return 0;
}

int routed_copy(struct gputopo_queue *queue, const struct leg *leg, unsigned int flags)
{
	int r = queue_check(queue);

	for (r = r < 0 ? r : -EAGAIN; r == -EAGAIN;) {
		struct gputopo_device *via = NULL;
		struct gputopo_route route;

		r = peers_route(leg->from.device, leg->to.device, leg->size, flags, &route, &via);
		if (r == 0)
			r = avoid_closed_memory(leg, via, flags, &route);
		if (r == 0 && route.kind == GPUTOPO_ROUTE_DIRECT)
			r = copy_straight(queue, leg);
		else if (r == 0)
			r = copy_through(queue, leg, route.via ? via : NULL, route.numa_node);
	}
	return r;
}
