/* SPDX-License-Identifier: MIT */
/* The memory of one kind, on one node, for one device: when it grows, and what it gives back. */
#pragma once

#include "lib/mover/memory/arena.h"

struct pool {
	struct arena_group group;
	enum gputopo_memory_kind kind;
	int node;
	size_t alignment, pooled_max, idle_max;
	struct arena *shared; /* which has no owner */
	_Atomic(struct arena *) arenas; /* all of them; the list only grows */
	atomic_size_t held, peak_held, steals, misses, fallbacks;
	struct pool *next; /* the device's */

	pthread_mutex_t lock;
	struct list retiring; /* slabs that wait for their last use */
};

int pool_new(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
	     _Atomic(uint64_t) *due, struct pool **pool);

/* No queue may be using its memory. */
void pool_free(struct pool *pool);

/* The queue's own arena, which it is given the first time. */
int pool_arena_for(struct pool *pool, struct gputopo_queue *queue, struct arena **arena);

int pool_take(struct pool *pool, struct arena *arena, size_t size, bool strict,
	      struct gputopo_buffer **buffer);
int pool_reserve(struct pool *pool, size_t size, bool strict);

/* Gives back what is idle for too long, or over the maximum, without waiting. */
void pool_tend(struct pool *pool);

/* Gives back all that is idle, and waits for that. */
int pool_trim(struct pool *pool);

struct gputopo_pool_stats pool_stats(struct pool *pool);

static inline struct pool *pool_of(const struct arena *arena)
{
	return list_entry(arena->group, struct pool, group);
}

/* After a free. */
static inline void pool_keep_within_max(struct pool *pool)
{
	if (atomic_load_explicit(&pool->group.idle, memory_order_relaxed) > pool->idle_max)
		pool_tend(pool);
}

#define arena_foreach(each, pool) for (struct arena *each = (pool)->arenas; each; each = each->next)
