/* SPDX-License-Identifier: MIT */
/*
 * The kernel's calls for anonymous pages and their NUMA nodes. A node may be
 * GPUTOPO_NODE_INTERLEAVED; any other negative one means any.
 */
#pragma once

#include "lib/base/cpuset.h"
#include "lib/base/util.h"

/* The transparent huge page of x86-64, and of aarch64 and ppc64le as they mostly run. */
#define HUGE_PAGE (2 * MIB)
#define NUMA_NODE_MAX 1024

/* Takes address space only, aligned for huge pages. Sizes are rounded up to whole pages. */
int pages_reserve(size_t size, void **address);

/* Makes reserved space usable: huge pages where the kernel has them, on the node if it can. */
int pages_commit(void *address, size_t size, int node);

/* Gives the memory back and keeps the reservation. */
int pages_decommit(void *address, size_t size);

/* Reserves and commits. The pages are not yet touched. */
int pages_map(size_t size, int node, void **address);
void pages_unmap(void *address, size_t size);

/*
 * Touches up to HUGE_PAGE of new pages. Returns the size of the pieces that they are known to have
 * come in, each on one node: all of it if that was a huge page, and else the size of a page.
 */
size_t pages_touch(void *address, size_t size);

/* The bytes of touched pieces that are on another node; -ENODATA if the kernel will not say. */
int pages_count_elsewhere(void *address, size_t size, size_t piece, int node, size_t *bytes);

/* Tries to move touched pages to the node. */
void pages_migrate(void *address, size_t size, int node);

/*
 * The one node that the resident pages are on, GPUTOPO_NODE_INTERLEAVED for several, or -ENODATA.
 * Where move_pages() is forbidden it reads numa_maps, which is slow and may not know.
 */
int pages_locate(const void *address, size_t size);

/* Sets the node of the calling thread's next pages, for a driver that allocates them, and undoes
 * that. */
struct thread_policy {
	bool changed;
	int mode;
	unsigned long nodes[NUMA_NODE_MAX / (8 * sizeof(long))];
};

struct thread_policy pages_prefer(int node);
void pages_restore(const struct thread_policy *before);

/*
 * Sets the nodes of the calling thread's pages for good. A preference is for one node; with
 * several it changes nothing. Nor does it where the user has set a policy.
 */
int pages_settle_on(const struct cpuset *nodes, bool binds);
