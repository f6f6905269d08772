/* SPDX-License-Identifier: MIT */
#include "lib/sleep/suballocator.h"

#include "lib/base/error.h"

void suballocator_init(struct suballocator *suballocator)
{
	list_init(&suballocator->spares);
	heap_init(&suballocator->heap, &suballocator->spares);
}

void suballocator_clear(struct suballocator *suballocator)
{
	list_foreach (entry, &suballocator->spares)
		free(container_of(entry, struct block, entry));
}

static int ensure_spare(struct suballocator *suballocator)
{
	struct block *spare;

	if (!list_empty(&suballocator->spares))
		return 0;
	spare = calloc(1, sizeof(*spare));
	if (!spare)
		return error_no_memory();
	list_append(&suballocator->spares, &spare->entry);
	return 0;
}

int suballocator_add(struct suballocator *suballocator, struct block_map *map, size_t size)
{
	int r = ensure_spare(suballocator);

	if (r < 0)
		return r;
	block_map_start(map, spare_take(&suballocator->spares), 0, size);
	heap_put(&suballocator->heap, map->first);
	return 0;
}

void suballocator_remove(struct block_map *map)
{
	for (struct block *block = map->first, *next; block; block = next) {
		next = block->after;
		if (block->heap)
			heap_withdraw(block);
		free(block);
	}
	free(map->starts);
	*map = (struct block_map){ NULL };
}

int suballocator_take(struct suballocator *suballocator, size_t size, struct block **block)
{
	int r = ensure_spare(suballocator);

	*block = r < 0 ? NULL : heap_find(&suballocator->heap, size);
	if (*block) {
		heap_withdraw(*block);
		heap_cut(&suballocator->heap, *block, size);
	}
	return r;
}
