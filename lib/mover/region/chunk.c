/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/chunk.h"

#include "lib/map/topology/route.h"
#include "lib/mover/transfer/copy.h"
#include "lib/mover/transfer/peers.h"

static int is_complete(const struct replica *replica, struct gputopo_event **obstacle)
{
	int r = fence_passed(replica->arrival, obstacle);

	return r < 0 ? r : fences_passed(&replica->writes, obstacle);
}

int replica_at_rest(const struct replica *replica, struct gputopo_event **obstacle)
{
	int r = replica->chunk->in_transit ? -EAGAIN : is_complete(replica, obstacle);

	return r < 0 ? r : fences_passed(&replica->reads, obstacle);
}

int chunk_ready_for_host(const struct chunk *chunk, bool writing, struct gputopo_event **obstacle)
{
	int r = fence_passed(chunk->saving, obstacle);

	return r == 0 && writing ? fences_passed(&chunk->host_reads, obstacle) : r;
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

void replica_write_off(struct replica *replica)
{
	COUNT(replica, prefetches_unused, replica->is_prefetched);
	COUNT(replica, prefetches_pending, -(uint64_t)replica->is_prefetched);
	replica->is_prefetched = false;
}

/* The CPU's memory is just host memory to any other device. */
static struct place place_of(const struct replica *replica, const struct gputopo_device *other)
{
	struct gputopo_device *device = replica->cache->device;

	return (struct place){ device->backend->is_cpu && other ? NULL : device,
			       replica->span.address, 0, replica->span.size };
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
	struct gputopo_device *source = from->cache->device, *target = to->cache->device, *via;
	struct gputopo_route route;

	if (!devices_share_events(source, target) ||
	    peers_route(source, target, from->chunk->size, 0, &route, &via) < 0 ||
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
		AUTO_EVENT struct gputopo_event *obstacle = NULL;
		int64_t rate;

		if (peer->state != REPLICA_VALID ||
		    (!chunk->host_is_stale && is_complete(peer, &obstacle) < 0))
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

int replica_find_supply(struct replica *replica, struct supply *supply,
			struct gputopo_event **obstacle)
{
	struct gputopo_device *device = replica->cache->device;
	const struct chunk *chunk = replica->chunk;
	struct pointer_kind kind;
	int r = replica_at_rest(replica, obstacle);

	if (r < 0)
		return r;
	supply->peer = nearest_peer(replica);
	if (supply->peer) {
		supply->blocks = !devices_share_events(supply->peer->cache->device, device);
		return is_complete(supply->peer, obstacle);
	}
	r = registry_classify(device, chunk->host, false, &kind);
	supply->blocks = kind.extent < chunk->size;
	return r < 0 ? r : chunk_ready_for_host(chunk, false, obstacle);
}

/* After a failure nothing is in flight. */
static int copy_and_record(struct gputopo_queue *queue, const struct leg *leg,
			   struct gputopo_event **done)
{
	int r = copy_leg(queue, leg, 0);

	if (r == 0)
		r = queue_record(queue, done);
	return r < 0 ? queue_abandon(queue, r) : 0;
}

static int copy_unlocked(struct chunk *chunk, struct gputopo_queue *queue, const struct leg *leg,
			 struct gputopo_event **done)
{
	struct prefetcher *prefetcher = chunk->region->prefetcher;
	int r;

	chunk->in_transit = true;
	pthread_mutex_unlock(&prefetcher->lock);
	r = copy_and_record(queue, leg, done);
	if (r == 0)
		r = event_wait(*done);
	pthread_mutex_lock(&prefetcher->lock);
	chunk->in_transit = false;
	pthread_cond_broadcast(&prefetcher->transit_ended);
	return r;
}

int replica_fetch(struct replica *replica, const struct supply *supply, struct gputopo_queue *queue)
{
	struct chunk *chunk = replica->chunk;
	struct replica *peer = supply->peer;
	const struct leg leg = { place_of(replica, peer ? peer->cache->device : NULL),
				 peer ? place_of(peer, queue->device) :
					(struct place){ NULL, chunk->host },
				 chunk->size };
	struct fences *readers = peer ? &peer->reads : &chunk->host_reads;
	AUTO_EVENT struct gputopo_event *arrival = NULL;
	int r = fences_reserve(readers);

	if (r == 0)
		r = supply->blocks ? copy_unlocked(chunk, queue, &leg, &arrival) :
				     copy_and_record(queue, &leg, &arrival);
	if (r != 0)
		return r;
	if (!supply->blocks)
		fences_add(readers, arrival);
	event_drop(&replica->arrival);
	replica->arrival = steal(&arrival);
	replica->state = REPLICA_VALID;
	COUNT(replica, bytes_uploaded, peer ? 0 : chunk->size);
	COUNT(replica, bytes_from_peers, peer ? chunk->size : 0);
	return 0;
}

int chunk_save(struct chunk *chunk, struct gputopo_event **obstacle)
{
	struct replica *replica = chunk->replicas;
	struct gputopo_event *saving = NULL;
	int r;

	if (!chunk->host_is_stale)
		return 0;
	while (replica->state != REPLICA_VALID)
		replica = replica->next;
	r = is_complete(replica, obstacle);
	if (r == 0)
		r = chunk_ready_for_host(chunk, true, obstacle);
	if (r == 0)
		r = fences_reserve(&replica->reads);
	if (r == 0)
		r = copy_and_record(replica->cache->saves,
				    &(struct leg){ { NULL, chunk->host },
						   place_of(replica, NULL),
						   chunk->size },
				    &saving);
	if (r != 0)
		return r;
	fences_add(&replica->reads, saving);
	event_drop(&chunk->saving);
	chunk->saving = saving;
	chunk->host_is_stale = false;
	COUNT(replica, bytes_downloaded, chunk->size);
	return 0;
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
