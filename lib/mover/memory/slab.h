/* SPDX-License-Identifier: MIT */
/* One piece of memory from the kernel or the driver, which a pool cuts into blocks. */
#pragma once

#include "lib/mover/memory/heap.h"
#include "lib/mover/memory/pinned.h"
#include "lib/mover/memory/reaper.h"

struct slab {
	struct gputopo_device *device;
	enum gputopo_memory_kind kind; /* that it is */
	struct pages pages; /* if it is host memory */
	void *memory; /* the device's handle or address, for a buffer's kinds */
	size_t size;
	size_t start, usable; /* what alignment leaves */
	bool is_exact; /* good enough for a strict request */

	/* The rest is its arena's. */
	bool single_use; /* it holds one block, and goes when that is freed */
	struct block_map map;
	size_t taken; /* blocks */
	struct list entry, idle_entry;
	uint64_t idle_since;
	struct release release;
	bool is_unused; /* so far, as a reserve is */
};

/* Slabs by address: the host's, or a device's where that is an address. All zeros is empty. */
struct slab_index {
	struct indexed_slab {
		char *base;
		struct slab *slab;
	} * entries; /* in order */
	size_t count, capacity;
};

/* It takes the flags of pinned_new(). */
int slab_new(struct gputopo_device *device, enum gputopo_memory_kind kind, int node, size_t size,
	     unsigned int flags, struct slab **slab);

/* The driver may wait for all of the device's work first. */
void slab_free(struct slab *slab);

/* Returns the alignment of the start and the size of every block in the device's pools. */
size_t slab_alignment(const struct gputopo_device *device);

int slab_index_add(struct slab_index *index, struct slab *slab);
void slab_index_remove(struct slab_index *index, const struct slab *slab);

/* Returns the slab that holds the address, or NULL. */
const struct indexed_slab *slab_index_find(const struct slab_index *index, const void *address);
