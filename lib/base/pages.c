/* SPDX-License-Identifier: MIT */
#include "lib/base/pages.h"

#include <limits.h>
#include <numaif.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

#define LONG_BITS (sizeof(long) * CHAR_BIT)
#define QUERY_BATCH 512

static int mapping_failed(size_t size)
{
	return error_set(-ENOMEM, "the kernel refused to map %s: %s; check ulimit -v",
			 SIZE_TEXT(size), strerror(errno));
}

int pages_reserve(size_t size, void **address)
{
	size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0, head;
	char *mapped;

	if (size > SIZE_MAX / 2)
		return error_set(-ENOMEM, "%s does not fit in the address space", SIZE_TEXT(size));
	size = round_up(size, page_size());
	mapped = mmap(NULL, size + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mapped == MAP_FAILED)
		return mapping_failed(size);

	head = slack ? -(uintptr_t)mapped % HUGE_PAGE : 0;
	if (head)
		munmap(mapped, head);
	if (slack)
		munmap(mapped + head + size, slack - head);
	*address = mapped + head;
	return 0;
}

static bool make_mask(int node, unsigned long mask[NUMA_NODE_MAX / LONG_BITS], int *mode)
{
	memset(mask, 0, NUMA_NODE_MAX / CHAR_BIT);
	if (node == GPUTOPO_NODE_INTERLEAVED) {
		*mode = MPOL_INTERLEAVE;
		return get_mempolicy(NULL, mask, NUMA_NODE_MAX + 1, NULL, MPOL_F_MEMS_ALLOWED) == 0;
	}
	if (node >= 0 && node < NUMA_NODE_MAX)
		mask[(size_t)node / LONG_BITS] = 1UL << ((size_t)node % LONG_BITS);
	return node >= 0 && node < NUMA_NODE_MAX;
}

/* It may be refused, as in Docker. Callers learn the outcome by locating the pages. */
static void set_policy(void *address, size_t size, int node, int mode, unsigned int flags)
{
	unsigned long mask[NUMA_NODE_MAX / LONG_BITS];

	if (make_mask(node, mask, &mode))
		mbind(address, size, mode, mask, NUMA_NODE_MAX + 1, flags);
}

struct thread_policy pages_prefer(int node)
{
	unsigned long mask[NUMA_NODE_MAX / LONG_BITS];
	struct thread_policy before = { false };
	int mode = MPOL_PREFERRED;

	before.changed =
		make_mask(node, mask, &mode) &&
		get_mempolicy(&before.mode, before.nodes, NUMA_NODE_MAX + 1, NULL, 0) == 0 &&
		set_mempolicy(mode, mask, NUMA_NODE_MAX + 1) == 0;
	return before;
}

void pages_restore(const struct thread_policy *before)
{
	if (before->changed)
		set_mempolicy(before->mode, before->nodes, NUMA_NODE_MAX + 1);
}

int pages_settle_on(const struct cpuset *nodes, bool binds)
{
	int mode = MPOL_DEFAULT;

	get_mempolicy(&mode, NULL, 0, NULL, 0);
	if (!binds && (mode != MPOL_DEFAULT || cpuset_count(nodes) != 1))
		return 0;
	if (set_mempolicy(binds ? MPOL_BIND : MPOL_PREFERRED, nodes->words, NUMA_NODE_MAX + 1) < 0)
		return error_set(
			-ENOTSUP,
			"cannot set the memory policy: %s; in a container, allow set_mempolicy",
			strerror(errno));
	return 0;
}

int pages_commit(void *address, size_t size, int node)
{
	if (mprotect(address, size, PROT_READ | PROT_WRITE) < 0)
		return mapping_failed(size);
	/* Not MPOL_BIND: touching a page of a full node would get the process killed. */
	set_policy(address, size, node, MPOL_PREFERRED, 0);
	madvise(address, size, MADV_HUGEPAGE);
	return 0;
}

int pages_decommit(void *address, size_t size)
{
	if (mmap(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
	    MAP_FAILED)
		return mapping_failed(size);
	return 0;
}

int pages_map(size_t size, int node, void **address)
{
	void *reserved;
	int r = pages_reserve(size, &reserved);

	if (r < 0)
		return r;
	r = pages_commit(reserved, size, node);
	if (r < 0)
		pages_unmap(reserved, size);
	else
		*address = reserved;
	return r;
}

void pages_unmap(void *address, size_t size)
{
	munmap(address, size);
}

static bool is_resident(void *page)
{
	unsigned char state;

	return mincore(page, 1, &state) == 0 && state & 1;
}

size_t pages_touch(void *address, size_t size)
{
	size_t page = page_size();
	char *last = (char *)address + size - page;
	bool was_resident = is_resident(last); /* as under mlockall() */

	*(volatile char *)address = 0;
	if (!was_resident && is_resident(last))
		return size;
	for (size_t at = page; at < size; at += page)
		((volatile char *)address)[at] = 0;
	return page;
}

int pages_count_elsewhere(void *address, size_t size, size_t piece, int node, size_t *bytes)
{
	size_t pieces = size / piece;

	*bytes = 0;
	for (size_t first = 0; first < pieces; first += QUERY_BATCH) {
		size_t batch = min_size(QUERY_BATCH, pieces - first);
		void *addresses[QUERY_BATCH];
		int nodes[QUERY_BATCH];

		for (size_t i = 0; i < batch; i++)
			addresses[i] = (char *)address + (first + i) * piece;
		if (move_pages(0, batch, addresses, NULL, nodes, 0) < 0)
			return -ENODATA;
		for (size_t i = 0; i < batch; i++)
			*bytes += nodes[i] != node ? piece : 0;
	}
	return 0;
}

void pages_migrate(void *address, size_t size, int node)
{
	set_policy(address, size, node, MPOL_BIND, MPOL_MF_MOVE);
	set_policy(address, size, node, MPOL_PREFERRED, 0);
}

static int add_node(int so_far, int node)
{
	if (node < 0 || node == so_far)
		return so_far;
	return so_far == -ENODATA ? node : GPUTOPO_NODE_INTERLEAVED;
}

/* A line counts a whole mapping, which may have merged with its neighbours: "... N0=12 N1=3". */
static int locate_by_mapping(uintptr_t address, size_t size)
{
	FILE *maps = fopen("/proc/self/numa_maps", "re");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0, pages = 0;
	int found = -ENODATA;

	while (maps && getline(&line, &capacity, maps) > 0 &&
	       strtoull(line, NULL, 16) < address + size) {
		if (strtoull(line, NULL, 16) <= address) {
			found = -ENODATA;
			pages = 0;
		}
		for (char *at = line; (at = strstr(at, " N"));) {
			long node = strtol(at + 2, &at, 10);

			found = *at == '=' ? add_node(found, (int)node) : found;
			pages += *at == '=' ? strtoull(at + 1, NULL, 10) : 0;
		}
	}
	if (maps)
		fclose(maps);
	return found == GPUTOPO_NODE_INTERLEAVED && pages * page_size() > size ? -ENODATA : found;
}

int pages_locate(const void *address, size_t size)
{
	size_t page = page_size();
	uintptr_t first = (uintptr_t)address / page * page,
		  end = round_up((uintptr_t)address + size, page);
	int found = -ENODATA;

	for (uintptr_t at = first; at < end && found != GPUTOPO_NODE_INTERLEAVED;) {
		void *addresses[QUERY_BATCH];
		int nodes[QUERY_BATCH];
		size_t batch = 0;

		for (; batch < QUERY_BATCH && at < end; at += page)
			addresses[batch++] = (void *)at;
		if (move_pages(0, batch, addresses, NULL, nodes, 0) < 0)
			return locate_by_mapping(first, end - first);
		for (size_t i = 0; i < batch; i++)
			found = add_node(found, nodes[i]);
	}
	return found;
}
