/* SPDX-License-Identifier: MIT */
/* A device's pools. */
#pragma once

#include "lib/mover/memory/pool.h"

struct pools {
	struct gputopo_device *device;
	struct pool *pinned, *on_device; /* near it, and its own */
	_Atomic(struct pool *) all; /* the list only grows, under the lock */
	int interleaved; /* the node that GPUTOPO_NODE_INTERLEAVED comes to */
	pthread_mutex_t lock;
	_Atomic(uint64_t) due;
	struct pools *next; /* the context's */
};

int pools_new(struct gputopo_device *device, struct pools **pools);

/* Lets others relieve them. They must then last as long as the context. */
void pools_publish(struct pools *pools);
void pools_free(struct pools *pools);

/* Checks the kind and the node, and gives the node's id, UNKNOWN or GPUTOPO_NODE_INTERLEAVED. */
int pools_resolve(struct gputopo_device *device, enum gputopo_memory_kind kind, int *node);

/* The same, and then finds or makes the pool. */
int pools_get(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
	      struct pool **pool);

void pools_tend(struct pools *pools);

/* No thread of ours may free a driver's memory, so expiry happens in the application's calls. */
static inline void pools_tend_if_due(struct pools *pools)
{
	uint64_t due = atomic_load_explicit(&pools->due, memory_order_relaxed);

	if (due != UINT64_MAX && due <= arena_clock())
		pools_tend(pools);
}

static inline bool wants_strict(const struct gputopo_device *device, unsigned int flags)
{
	return flags & GPUTOPO_STRICT || device->environment->settings.strict;
}

/* As pinned_new(), for pages outside the pools, whose fallback is still counted. */
int pools_new_pages(struct gputopo_device *device, int node, size_t size, unsigned int flags,
		    struct pages *pages);

#define pool_foreach(each, pools) for (struct pool *each = (pools)->all; each; each = each->next)

/* "pinned", and so on. */
const char *kind_name(enum gputopo_memory_kind kind);
