/* SPDX-License-Identifier: MIT */
/*
 * Slabs under one lock. Each queue has an arena of device memory, in which what it frees can be
 * taken again at once, with no event. All else that is freed with a last use waits for an event.
 */
#pragma once

#include "lib/mover/device/queue.h"
#include "lib/mover/memory/heap.h"
#include "lib/mover/memory/slab.h"

#define BUFFER_MAGIC 0x67707562U

/* The record of any block. The application has those of buffers as handles. */
struct gputopo_buffer {
	struct block block; /* with no slab if it is wrapped */
	unsigned int magic;
	bool is_live;
	struct arena *arena; /* for good */
	struct gputopo_device *device;
	size_t size; /* as it was asked for */
	_Atomic(void *) memory; /* once it has been asked for, where that makes a handle */
	struct gputopo_event *last_use; /* while it is pending */
	struct gputopo_buffer *next_in_bucket;
};

/* What the arenas of one pool share. */
struct arena_group {
	struct gputopo_device *device;
	bool by_address; /* blocks are freed by their host address */
	bool counts;
	atomic_size_t idle; /* bytes */
	_Atomic(uint64_t) *due; /* when the device's pools next need tending */
	uint64_t timeout;
	atomic_size_t allocated, peak_allocated; /* only if it counts */
};

struct arena {
	pthread_mutex_t lock;
	struct arena_group *group;
	struct gputopo_queue *owner; /* or NULL */
	bool is_dirty; /* the owner has freed a block since the fence */
	struct gputopo_event *fence;
	struct list slabs, idle, pending; /* the last two oldest first */
	size_t held, allocated, hits;
	struct gputopo_buffer **buckets;
	size_t bucket_count, live_count;
	struct vector record_batches;
	struct arena *next; /* the pool's */
	struct heap heap;
};

/* In milliseconds, and coarse. */
uint64_t arena_clock(void);
void arena_lower_due(const struct arena_group *group, uint64_t due);

int arena_new(struct arena_group *group, struct arena **arena);

/* Frees its slabs too. No queue may be using them. */
void arena_free(struct arena *arena);

/* Gives it an owner if it has none, and says whether it did. NULL takes a finished owner away. */
bool arena_set_owner(struct arena *arena, struct gputopo_queue *owner);

struct request {
	size_t size, rounded;
	bool strict;
};

/* 1 with a block, 0 if none fits. With wait, it is one that any queue may use. */
int arena_take(struct arena *arena, const struct request *request, bool wait,
	       struct gputopo_buffer **buffer);

/* Adds a slab and cuts the block from it; with no request it is idle. On failure it is freed. */
int arena_add_slab(struct arena *arena, struct slab *slab, const struct request *request,
		   struct gputopo_buffer **buffer);

int arena_wrap(struct arena *arena, void *memory, size_t size, struct gputopo_buffer **buffer);

/* One of buffer and address is NULL. 1 if it was freed, and 0 if it is not live here. */
int arena_give_back(struct arena *arena, struct gputopo_buffer *buffer, const void *address,
		    struct gputopo_queue *last_use);

/* Frees the pending blocks whose events have completed; or all, after waiting. */
int arena_reap(struct arena *arena, bool wait);

/* Takes out the smallest idle slab that fits, if no queue can be using it; else NULL. */
struct slab *arena_steal(struct arena *arena, const struct request *request);

size_t arena_held(struct arena *arena);

/* When its oldest idle slab became so; UINT64_MAX if it has none. */
uint64_t arena_oldest(struct arena *arena);

/* Takes that slab out, with its last_use set. NULL if that cannot be recorded now. */
struct slab *arena_evict(struct arena *arena);

struct arena_usage {
	size_t allocated, hits, free, largest_free;
};

/* Adds its own to the sums. */
void arena_measure(struct arena *arena, struct arena_usage *usage);

/* The live block that holds a host or device address. */
bool arena_find(struct arena *arena, const void *address, struct gputopo_pointer_info *info);

static inline char *buffer_host_address(const struct gputopo_buffer *buffer)
{
	const struct slab *slab = buffer->block.slab;

	return slab && slab->pages.base ? slab->pages.base + buffer->block.offset : NULL;
}
