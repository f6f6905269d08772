/* SPDX-License-Identifier: MIT */
/*
 * A chunk's packed form on the host. It is made on request, or when a device first reads the chunk.
 * Any write to the chunk drops it. So it is never newer than the host's copy, and never reaches a
 * file.
 */
#pragma once

#include "lib/mover/chunk/model.h"

/*
 * Finds out whether the device can unpack, the first time, and says so if it cannot. That may wait
 * for the device, so the lock is not held.
 */
int packing_start(const struct gputopo_region *region, struct gputopo_device *device);

/*
 * Reads a box of a chunk that is not in host memory: from the packed form if one is given, or else
 * from the region's file, or as zeros. The chunk is busy, and the lock is not held.
 */
int chunk_read_stored(const struct chunk *chunk, const struct host_page *packed,
		      const struct area *to, const struct box *box);

/* For this and the functions below, the caller holds the lock. */
bool chunk_should_pack(const struct chunk *chunk);

/* Calls packing_start(), and lets go of the lock meanwhile. */
int packing_start_unlocked(const struct gputopo_region *region, struct gputopo_device *device);

/*
 * Starts to pack a chunk whose bytes are in host memory, or are zeros. If its pages are the
 * library's, they are then given back. Only at the application's request may this use a GPU for
 * the packing, or give back pinned pages, which waits for the device.
 */
int chunk_start_packing(struct chunk *chunk, bool is_prefetch, bool is_requested,
			struct gputopo_event **blocking_event);

/* Takes away any packed form on the host, once nothing reads it. */
void chunk_discard_packed(struct chunk *chunk);

/* Returns the memory that a replica takes, or would take if it were fetched now. */
size_t replica_size(const struct replica *replica);

/* Returns the replica's packed twin if the chunk has a packed form for it, and else the replica. */
static inline struct replica *replica_smallest(struct replica *replica)
{
	struct replica *packed = replica->packed;

	return packed && (packed->state == REPLICA_VALID || replica->chunk->packed) ? packed :
										      replica;
}

/* Returns the one of the two that a reader on the device would use, or would fetch. */
static inline struct replica *replica_to_read(struct replica *replica)
{
	return replica->state == REPLICA_VALID ? replica : replica_smallest(replica);
}

/* Queues the unpacking of a valid packed replica's bytes, from a multiple of PACKING_TILE on. */
int packed_replica_unpack(const struct replica *replica, struct gputopo_queue *queue,
			  struct range range, void *to);
