/* SPDX-License-Identifier: MIT */
/* A device's pools. */
#pragma once

#include "lib/mover/memory/pool.h"

/* A device, with this layer's state. */
struct pools {
	struct gputopo_device device;
	struct pool *pinned, *on_device; /* near it, and its own */
	_Atomic(struct pool *) all; /* the list only grows, under the lock */
	int interleaved; /* the node that GPUTOPO_NODE_INTERLEAVED comes to */
	pthread_mutex_t lock;
	_Atomic(uint64_t) due;
	struct reaper reaper;
	/* Has a cache free about that much of the device, and says whether it freed any. */
	bool (*shrinker)(struct gputopo_device *device, size_t bytes);
};

static inline struct pools *pools_of(const struct gputopo_device *device)
{
	return container_of(device, struct pools, device);
}

/* The caller stops the pools even after a failure. No queue may be left by then, on any device. */
int pools_start(struct pools *pools);
void pools_stop(struct pools *pools);

/* Has every pool of the context give back the host memory that it holds idle. */
void pools_relieve(const struct environment *environment);

/* Checks the kind and the node, and gives the node's id, UNKNOWN or GPUTOPO_NODE_INTERLEAVED. */
int pools_resolve(struct gputopo_device *device, enum gputopo_memory_kind kind, int *node);

/* Checks the kind and the node, and finds or makes their pool. */
int pools_get(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
	      struct pool **pool);

void pools_tend(struct pools *pools);

/* Expiry begins in the application's calls, so an idle library never calls a driver. */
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

/* Pins pages outside the pools with pinned_new(), and counts a fallback. */
int pools_new_pages(struct gputopo_device *device, int node, size_t size, unsigned int flags,
		    struct pages *pages);

/* Has the reaper run the release at an idle moment. */
void pools_release(struct gputopo_device *device, struct release *release);

#define pool_foreach(each, pools) for (struct pool *each = (pools)->all; each; each = each->next)

/* Returns a name such as "pinned". */
const char *kind_name(enum gputopo_memory_kind kind);
