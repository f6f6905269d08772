/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/coherence.h"

#include "lib/map/topology/route.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/migration.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/snapshots.h"
#include "lib/mover/transfer/peers.h"

static int is_complete(const struct replica *replica, struct gputopo_event **blocking_event)
{
	int r = fence_passed(replica->arrival, blocking_event);

	return r < 0 ? r :
		       fences_passed(&replica->uses.writes, &replica->chunk->box, blocking_event);
}

int replica_at_rest(const struct replica *replica, struct gputopo_event **blocking_event)
{
	const struct box *box = &replica->chunk->box;
	int r = chunk_not_busy(replica->chunk, blocking_event);

	if (r == 0)
		r = fence_passed(replica->arrival, blocking_event);
	return r < 0 ? r : uses_can_precede(&replica->uses, NULL, box, box, blocking_event);
}

int chunk_ready_for_host_write(const struct chunk *chunk, const struct box *box,
			       struct gputopo_event **blocking_event)
{
	int r = chunk_not_busy(chunk, blocking_event);

	return r < 0 ? r : uses_can_precede(&chunk->host_uses, NULL, box, box, blocking_event);
}

bool replica_is_dirty(const struct replica *replica)
{
	replica_foreach (other, replica->chunk)
		if (other != replica && other->state == REPLICA_VALID)
			return false;
	return replica->state == REPLICA_VALID && replica->chunk->host_is_stale;
}

static int64_t rate_from_host(const struct gputopo_device *device, struct chunk *chunk)
{
	const struct pages *pinning = backing_pinning(chunk);
	const struct end memory = { .node = pinning ? pinning->node : device->node,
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
	struct gputopo_device *source = from->scheduler->device, *target = to->scheduler->device;
	struct gputopo_route route;

	if (!devices_share_events(source, target) ||
	    peers_expect_route(source, target, from->chunk->size, &route) < 0 ||
	    (host_would_do && route.kind == GPUTOPO_ROUTE_STAGED))
		return 0;
	return route.bytes_per_second > 0 ? route.bytes_per_second : 1;
}

static struct replica *nearest_peer(const struct replica *replica)
{
	struct chunk *chunk = replica->chunk;
	const bool host_would_do = chunk_is_on_host(chunk);
	struct replica *nearest = NULL;
	int64_t best = -1;

	replica_foreach (peer, chunk) {
		AUTO_EVENT struct gputopo_event *blocking_event = NULL;
		int64_t rate;

		if (peer->state != REPLICA_VALID ||
		    (!chunk->host_is_stale && is_complete(peer, &blocking_event) < 0))
			continue;
		if (best < 0 && host_would_do)
			best = rate_from_host(replica->scheduler->device, chunk);
		rate = rate_from_peer(peer, replica, host_would_do);
		if (rate > best) {
			best = rate;
			nearest = peer;
		}
	}
	return nearest;
}

int replica_find_source(struct replica *replica, bool is_prefetch, struct replica **peer,
			struct gputopo_event **blocking_event)
{
	struct chunk *chunk = replica->chunk;
	int r = replica_at_rest(replica, blocking_event);

	if (r == 0 && replica->is_packed)
		return chunk->packed && replica_size(replica) == replica->span.size ? 0 : -ENOSPC;
	if (r < 0)
		return r;
	*peer = nearest_peer(replica);
	if (*peer)
		return is_complete(*peer, blocking_event);
	r = host_page_load(chunk, is_prefetch, blocking_event);
	return r < 0 ? r : fences_passed(&chunk->host_uses.writes, &chunk->box, blocking_event);
}

bool replica_wants_packing(struct replica *replica)
{
	return replica->packed && replica_to_read(replica)->state != REPLICA_VALID &&
	       chunk_should_pack(replica->chunk);
}

int replica_pack_source(struct replica *replica, size_t steps,
			struct gputopo_event **blocking_event)
{
	return replica_wants_packing(replica) ?
		       host_page_pack(replica->chunk, steps, false, blocking_event) :
		       0;
}

int chunk_save(struct chunk *chunk, bool is_prefetch, struct gputopo_event **blocking_event)
{
	struct replica *replica;
	int r;

	if (!chunk->host_is_stale)
		return 0;
	replica = chunk_valid_replica(chunk);
	r = chunk->unsaved == UNSAVED_ON_HOST ? snapshot_set_aside(chunk, blocking_event) : 0;
	if (r == 0)
		r = is_complete(replica, blocking_event);
	if (r == 0)
		r = chunk_ready_for_host_write(chunk, &chunk->box, blocking_event);
	if (r == 0)
		r = host_page_make(chunk, is_prefetch, blocking_event);
	if (r == 0)
		r = migration_start(&(struct migration){ MIGRATE_SAVE, replica });
	return r < 0 ? r : chunk_not_busy(chunk, blocking_event);
}

/*
 * A host page may go at any time, so only a region that is not paged can leave unsaved bytes on the
 * host.
 */
int chunk_preserve(struct chunk *chunk, bool on_host, struct gputopo_event **blocking_event)
{
	int r = 0;

	if (chunk->unsaved == UNSAVED_PRESENT) {
		chunk->write_backs++;
		r = chunk_save(chunk, false, blocking_event);
		chunk->write_backs--;
	}
	if (r < 0 || !chunk->unsaved)
		return r;
	if (!region_is_paged(chunk->region))
		chunk->unsaved = UNSAVED_ON_HOST;
	return on_host || region_is_paged(chunk->region) ?
		       snapshot_set_aside(chunk, blocking_event) :
		       0;
}
