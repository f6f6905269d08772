/* SPDX-License-Identifier: MIT */
/*
 * Slabs under one lock, which is never held while waiting. A block that is freed on the queue that
 * it was made for goes to that queue's free list. With any other last use it waits for an event.
 */
#pragma once

#include "lib/mover/memory/free-list.h"
#include "lib/mover/memory/slab.h"

#define BUFFER_MAGIC 0x67707562U

/* The record of any block. The application has those of buffers as handles. */
struct gputopo_buffer {
	struct block block; /* with no map if it is wrapped */
	unsigned int magic;
	bool is_live;
	struct arena *arena; /* for good */
	struct gputopo_device *device;
	size_t size; /* as it was asked for */
	_Atomic(void *) memory; /* once it has been asked for, where that makes a handle */
	struct free_list *free_list; /* of the queue that it was made for; or NULL */
	struct gputopo_event *last_uses; /* a chain, while it is pending */
};

/* What the arenas of one pool share. */
struct arena_group {
	struct gputopo_device *device;
	bool counts;
	size_t idle_max;
	_Atomic(uint64_t) *due; /* when the device's pools next need tending */
	uint64_t timeout;
	/* This is at least the idle bytes. All threads would write to an exact count. */
	atomic_size_t idle_bound;
	atomic_size_t allocated, peak_allocated; /* only if it counts */
};

struct arena {
	struct spin_lock lock;
	struct arena_group *group;
	atomic_size_t held, allocated, idle; /* bytes, which may be read without the lock */
	size_t idle_bound, hits;
	struct list slabs, idle_slabs, pending; /* the last two oldest first */
	size_t pending_count;
	struct slab_index index;
	struct free_lists free_lists;
	struct list spares;
	struct vector record_batches;
	struct heap heap; /* what any queue may take */
};

/* Returns a coarse time in milliseconds. */
uint64_t arena_clock(void);
void arena_lower_due(const struct arena_group *group, uint64_t due);

int arena_new(struct arena_group *group, size_t number, struct arena **arena);

/* Frees the arena and its slabs. No queue may be left. */
void arena_free(struct arena *arena);

struct block_request {
	size_t size, rounded;
	bool strict;
	/* The block is for this queue's later work. With NULL it may be used at once. */
	struct gputopo_queue *queue;
	bool never_waits; /* for what has been freed, even if the memory then runs out */
	size_t slab_size; /* if the pool must grow; 0 leaves that to the pool */
};

/* Returns 1 with a block, or 0 if none fits. With thorough, it first looks for completed frees. */
int arena_take(struct arena *arena, const struct block_request *request, bool thorough,
	       struct gputopo_buffer **buffer);

/*
 * Adds a slab and cuts the block from it; with no request it is idle. On failure it is not added.
 */
int arena_add_slab(struct arena *arena, struct slab *slab, const struct block_request *request,
		   struct gputopo_buffer **buffer);

int arena_wrap(struct arena *arena, void *memory, size_t size, struct gputopo_buffer **buffer);

/* What may still be using a block that is freed. */
struct last_uses {
	bool own_queue; /* that of its free list */
	struct gputopo_event *events; /* a chain, which a successful free takes */
};

/* Frees the buffer, or with NULL the block at the address. Returns whether it was live here. */
bool arena_give_back(struct arena *arena, struct gputopo_buffer *buffer, const void *address,
		     struct last_uses *uses);

/* Takes back the pending blocks whose events have completed; with sweeps, the free lists' too. */
int arena_collect(struct arena *arena, bool sweeps);

/* Waits for the last uses of all that has been freed so far, and takes those blocks back. */
int arena_wait_for_frees(struct arena *arena);

/* Takes out the smallest slab that fits, is idle since then or unused, and is in no free list. */
struct slab *arena_steal(struct arena *arena, const struct block_request *request, uint64_t since);

/* Returns when the oldest idle slab became idle, or UINT64_MAX if there is none. */
uint64_t arena_oldest(struct arena *arena, bool counts_free_lists);

/* Takes out the oldest idle slab that is in no free list. Returns NULL if there is none. */
struct slab *arena_evict(struct arena *arena);

struct arena_usage {
	size_t hits, free, largest_free;
};

/* Adds the arena's figures to the sums. */
void arena_measure(struct arena *arena, struct arena_usage *usage);

/* Returns the live block that holds a host or device address, or NULL. */
struct gputopo_buffer *arena_find(struct arena *arena, const void *address,
				  struct gputopo_pointer_info *info);

/* Returns NULL for a wrapped buffer. */
static inline struct slab *buffer_slab(const struct gputopo_buffer *buffer)
{
	return buffer->block.map ? container_of(buffer->block.map, struct slab, map) : NULL;
}

static inline char *buffer_host_address(const struct gputopo_buffer *buffer)
{
	const struct slab *slab = buffer_slab(buffer);

	return slab && slab->pages.base ? slab->pages.base + buffer->block.offset : NULL;
}
