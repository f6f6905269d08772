/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/chunk.h"

#include "lib/map/topology/route.h"
#include "lib/mover/region/transit.h"
#include "lib/mover/transfer/peers.h"

static int is_complete(const struct replica *replica, struct gputopo_event **blocking_event)
{
	int r = fence_passed(replica->arrival, blocking_event);

	return r < 0 ? r : fences_passed(&replica->writes, blocking_event);
}

int chunk_not_in_transit(const struct chunk *chunk, struct gputopo_event **blocking_event)
{
	if (!chunk->in_transit)
		return 0;
	*blocking_event = event_ref(chunk->transit);
	return -EAGAIN;
}

int replica_at_rest(const struct replica *replica, struct gputopo_event **blocking_event)
{
	int r = chunk_not_in_transit(replica->chunk, blocking_event);

	if (r == 0)
		r = is_complete(replica, blocking_event);
	return r < 0 ? r : fences_passed(&replica->reads, blocking_event);
}

int chunk_ready_for_host(const struct chunk *chunk, bool writing,
			 struct gputopo_event **blocking_event)
{
	int r = fence_passed(chunk->saving, blocking_event);

	if (r == 0 && writing)
		r = chunk_not_in_transit(chunk, blocking_event);
	return r == 0 && writing ? fences_passed(&chunk->host_reads, blocking_event) : r;
}

bool chunk_is_being_written(const struct chunk *chunk)
{
	replica_foreach (replica, chunk)
		if (replica->writers)
			return true;
	return chunk->writers;
}

bool replica_is_dirty(const struct replica *replica)
{
	replica_foreach (other, replica->chunk)
		if (other != replica && other->state == REPLICA_VALID)
			return false;
	return replica->state == REPLICA_VALID && replica->chunk->host_is_stale;
}

static int64_t rate_from_host(const struct gputopo_device *device, const struct chunk *chunk)
{
	const struct end memory = { .node = chunk->pinning ? chunk->pinning->node : device->node,
				    .is_node = true };

	return device->accel ? routes_between(device->environment->topology, memory,
					      end_of_accel(device->accel), NULL)
				       .by_kind->bytes_per_second :
			       0;
}

/* A rate that is unknown counts as just above none. */
static int64_t rate_from_peer(const struct replica *from, const struct replica *to,
			      bool host_would_do)
{
	struct gputopo_device *source = from->cache->device, *target = to->cache->device;
	struct gputopo_route route;

	if (!devices_share_events(source, target) ||
	    peers_expect_route(source, target, from->chunk->size, &route) < 0 ||
	    (host_would_do && route.kind == GPUTOPO_ROUTE_STAGED))
		return 0;
	return route.bytes_per_second > 0 ? route.bytes_per_second : 1;
}

static struct replica *nearest_peer(const struct replica *replica)
{
	const struct chunk *chunk = replica->chunk;
	struct replica *nearest = NULL;
	int64_t best = -1;

	replica_foreach (peer, chunk) {
		AUTO_EVENT struct gputopo_event *blocking_event = NULL;
		int64_t rate;

		if (peer->state != REPLICA_VALID ||
		    (!chunk->host_is_stale && is_complete(peer, &blocking_event) < 0))
			continue;
		if (best < 0 && !chunk->host_is_stale)
			best = rate_from_host(replica->cache->device, chunk);
		rate = rate_from_peer(peer, replica, !chunk->host_is_stale);
		if (rate > best) {
			best = rate;
			nearest = peer;
		}
	}
	return nearest;
}

int replica_find_source(struct replica *replica, struct replica **peer,
			struct gputopo_event **blocking_event)
{
	int r = replica_at_rest(replica, blocking_event);

	if (r < 0)
		return r;
	*peer = nearest_peer(replica);
	return *peer ? is_complete(*peer, blocking_event) :
		       chunk_ready_for_host(replica->chunk, false, blocking_event);
}

int chunk_save(struct chunk *chunk, struct gputopo_event **blocking_event)
{
	struct replica *replica = chunk->replicas;
	int r;

	if (!chunk->host_is_stale)
		return 0;
	while (replica->state != REPLICA_VALID)
		replica = replica->next;
	r = is_complete(replica, blocking_event);
	if (r == 0)
		r = chunk_ready_for_host(chunk, true, blocking_event);
	if (r == 0)
		r = transit_start(&(struct transit){ TRANSIT_SAVE, replica });
	return r < 0 ? r : chunk_not_in_transit(chunk, blocking_event);
}

int replica_can_precede(const struct replica *replica, const struct gputopo_queue *queue,
			bool writing, struct gputopo_event **blocking_event)
{
	int r = fences_can_precede(&replica->writes, queue, blocking_event);

	if (r == 0 && writing)
		r = fences_can_precede(&replica->reads, queue, blocking_event);
	return r == 0 && writing ? chunk_not_in_transit(replica->chunk, blocking_event) : r;
}

int replica_precede(const struct replica *replica, struct gputopo_queue *queue, bool writing)
{
	int r = event_poll(replica->arrival);

	if (r == 0)
		r = queue_wait(queue, replica->arrival);
	if (r >= 0)
		r = fences_precede(&replica->writes, queue);
	return r == 0 && writing ? fences_precede(&replica->reads, queue) : r;
}
