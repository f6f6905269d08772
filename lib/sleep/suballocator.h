/* SPDX-License-Identifier: MIT */
/* A heap that owns its records. It cuts up small allocations, the host's copy and the file. */
#pragma once

#include "lib/mover/memory/heap.h"

struct suballocator {
	struct heap heap;
	struct list spares;
};

void suballocator_init(struct suballocator *suballocator);

/* Every slab must have been removed. */
void suballocator_clear(struct suballocator *suballocator);

/* Adds a slab that is all free. The map stands for it, and must stay put. */
int suballocator_add(struct suballocator *suballocator, struct block_map *map, size_t size);

/* Removes a slab with all its blocks, whether they are free or taken. */
void suballocator_remove(struct block_map *map);

/* Gives NULL if no free block is large enough. heap_put() frees a block. */
int suballocator_take(struct suballocator *suballocator, size_t size, struct block **block);

static inline bool suballocator_slab_is_empty(const struct block_map *map)
{
	return map->first->heap && block_is_whole_slab(map->first);
}
