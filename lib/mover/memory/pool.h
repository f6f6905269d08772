/* SPDX-License-Identifier: MIT */
/* The memory of one kind, on one node, for one device: when it grows, and what it gives back. */
#pragma once

#include "lib/mover/memory/arena.h"

struct pool {
	struct arena_group group;
	enum gputopo_memory_kind kind;
	int node;
	size_t alignment, pooled_max;
	_Atomic(struct arena *) arenas[ARENAS_MAX]; /* each made when a thread first needs it */
	struct reaper *reaper;
	struct pool *next; /* the device's */
	atomic_size_t held, peak_held, peak_live, steals, misses, fallbacks;

	atomic_bool has_retired; /* slabs that the reaper has not been started on */
	pthread_mutex_t lock; /* for choosing what to give back */
};

int pool_new(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
	     _Atomic(uint64_t) *due, struct reaper *reaper, struct pool **pool);

/* No queue may be left. */
void pool_free(struct pool *pool);

/* Gives the calling thread's arena. */
int pool_get_arena(struct pool *pool, struct arena **arena);

/* The block is for the queue's later work. With NULL it may be used at once. */
int pool_take(struct pool *pool, struct gputopo_queue *queue, size_t size, bool strict,
	      struct gputopo_buffer **buffer);
int pool_take_as_requested(struct pool *pool, struct block_request request,
			   struct gputopo_buffer **buffer);
int pool_reserve(struct pool *pool, size_t size, bool strict);

/* Frees the block that starts at the address, and says whether there was one. */
bool pool_give_back(struct pool *pool, const void *address, struct last_uses *uses);

/* Returns the live block that holds a host or device address, or NULL. */
struct gputopo_buffer *pool_find(struct pool *pool, const void *address,
				 struct gputopo_pointer_info *info);

/* Has the reaper give back what is idle for too long, or over the maximum, at an idle moment. */
void pool_tend(struct pool *pool);

/* Gives back all that is idle, and waits for that. */
int pool_trim(struct pool *pool);

size_t pool_idle_bytes(const struct pool *pool);

/* Returns the idle bytes that are over the maximum, and go at the next idle moment. */
size_t pool_excess(const struct pool *pool);

struct gputopo_pool_stats pool_stats(struct pool *pool);

static inline bool pool_is_for_buffers(const struct pool *pool)
{
	return pool->kind == GPUTOPO_KIND_DEVICE || pool->kind == GPUTOPO_KIND_ZERO_COPY;
}
