/* SPDX-License-Identifier: MIT */
/* How much host memory this process can still touch without meeting the OOM killer. */
#pragma once

#include <gputopo.h>

#include "lib/base/cpuset.h"

struct headroom {
	size_t bytes; /* SIZE_MAX if nothing could be read */
	enum gputopo_bound bound;
};

/* "the machine", and so on, for a message. */
const char *bound_name(enum gputopo_bound bound);

static inline struct headroom headroom_lesser(struct headroom a, struct headroom b)
{
	return b.bytes < a.bytes ? b : a;
}

struct headroom headroom_read(int root);

/* These two leave a margin, and count what other threads have claimed. */
struct headroom headroom_now(void);
struct headroom headroom_of_node(int node);

/* The nodes that the job's cpuset allows, without those that are a GPU's memory. */
struct cpuset headroom_allowed_nodes(void);

/* All the memory that the job may have, in use or not. */
size_t headroom_job_total(void);

/* Fails with -ENOMEM, naming the limit. Otherwise settle once the pages are touched or freed. */
int headroom_claim(size_t size);
void headroom_settle(size_t size);
