/* SPDX-License-Identifier: MIT */
/*
 * A sleep group has a pool on each device. A pool has reservations of address space. Those are cut
 * into spans, which get and lose their memory as wholes, and spans into pieces, which are hashed,
 * packed and stored as wholes.
 */
#pragma once

#include "lib/base/vector.h"
#include "lib/mover/device/queue.h"
#include "lib/sleep/store.h"

#define SLEEP_PIECE (8 * MIB)
/* A swap hands memory from one group to the other in steps of this size. */
#define SLEEP_SPAN (256 * MIB)

struct sleep_piece {
	struct sleep_span *span;
	char *address;
	size_t size;
	/* Its saved copy, if there is one. Without a block, that is all zeros. */
	struct block *block;
	size_t packed_size; /* or NOT_PACKED */
	bool has_digest;
	struct digest digest;
};

struct sleep_span {
	struct span span;
	bool is_adopted, is_mapped;
	bool is_asleep; /* only the saved copy has its bytes, even if it is mapped */
	bool is_unsaved; /* during a sleep: the saved copy still lacks some of its bytes */
	size_t count;
	struct sleep_piece *pieces;
};

struct reservation {
	char *base;
	size_t size;
	struct sleep_pool *pool;
	struct list entry;
	struct block_map map; /* if small allocations share it */
	size_t count;
	struct sleep_span spans[];
};

struct sleep_pool {
	struct gputopo_device *device;
	size_t granule;
	atomic_bool has_warned; /* of a fallback */
	const struct hash_key *key;
	struct gputopo_queue *copies, *kernels;
	struct list reservations;
	struct suballocator small;
	struct store store;
	struct gputopo_sleep_stats last; /* only the counts of the last sleep and wake */
};

#define reservation_foreach(each, pool)                                                  \
	for (struct reservation *each =                                                  \
		     container_of((pool)->reservations.next, struct reservation, entry); \
	     &each->entry != &(pool)->reservations;                                      \
	     each = container_of(each->entry.next, struct reservation, entry))

#define span_foreach(each, pool)                                    \
	reservation_foreach (each##_owner, pool)                    \
		for (struct sleep_span *each = each##_owner->spans; \
		     each < each##_owner->spans + each##_owner->count; each++)

#define piece_foreach(each, of) \
	for (struct sleep_piece *each = (of)->pieces; each < (of)->pieces + (of)->count; each++)

/* The size is rounded up to the granule. It is not yet in the pool's list. */
int reservation_new(struct sleep_pool *pool, size_t size, struct reservation **reservation);
int reservation_adopt(struct sleep_pool *pool, void *base, size_t size,
		      struct reservation **reservation);

/* It takes NULL. No work may be using the memory. */
void reservation_free(struct reservation *reservation);

/* These two do nothing to adopted memory, or if it is done already. A failure changes nothing. */
int span_map(struct sleep_pool *pool, struct sleep_span *span);
int span_unmap(struct sleep_pool *pool, struct sleep_span *span);

/* These forget the saved copy, which then counts as zeros. */
void piece_drop_copy(struct sleep_pool *pool, struct sleep_piece *piece);
void span_drop_copy(struct sleep_pool *pool, struct sleep_span *span);

/* 1 if the device can pack and hash, and 0 if it never will. */
int sleep_pool_load_kernels(struct sleep_pool *pool);

/* Frees the saved copy of the spans that are awake. */
void sleep_pool_drop_copy(struct sleep_pool *pool);
