/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/slab.h"

#include "lib/base/error.h"

size_t slab_alignment(const struct gputopo_device *device)
{
	return max_size(device->environment->settings.alignment, device->traits.alignment);
}

static int from_host(struct slab *slab, enum gputopo_memory_kind kind, int node, unsigned int flags)
{
	int r;

	slab->pages = (struct pages){ .size = slab->size,
				      .kind = kind,
				      .node = node,
				      .device = slab->device,
				      .owner = OWNER_POOL };
	r = pinned_new(&slab->pages, flags);
	slab->kind = slab->pages.kind;
	slab->memory = slab->pages.memory;
	slab->is_exact = !slab->pages.fell_back && slab->pages.placement == GPUTOPO_PLACEMENT_NEAR;
	slab->single_use = slab->pages.by_chance;
	return r;
}

/* Where the device's memory is the host's, it may as well be where the CPU can reach it. */
static int from_device(struct slab *slab)
{
	struct gputopo_device *device = slab->device;
	enum gputopo_bound bound;

	if (!device->traits.is_unified ||
	    pinned_check_kind(device, GPUTOPO_KIND_ZERO_COPY, &bound) < 0 ||
	    from_host(slab, GPUTOPO_KIND_ZERO_COPY, device->node, PINNED_IF_ROOM) < 0) {
		size_t room = SIZE_MAX;
		int r = device->traits.is_unified ? device_free_memory(device, &room) : 0;

		if (r == 0 && slab->size > room)
			r = error_set(
				-ENOMEM,
				"it shares the host's memory, of which the job has too little left");
		if (r == 0)
			r = BACKEND(device, memory_new, slab->size, &slab->memory);
		if (r < 0)
			return r;
		slab->kind = GPUTOPO_KIND_DEVICE;
	}
	slab->is_exact = true;
	slab->pages.fell_back = slab->single_use = false;
	return 0;
}

int slab_new(struct gputopo_device *device, enum gputopo_memory_kind kind, int node, size_t size,
	     unsigned int flags, struct slab **slab)
{
	size_t alignment = slab_alignment(device);
	bool is_mapped_by_us = kind == GPUTOPO_KIND_PINNED || kind == GPUTOPO_KIND_ZERO_COPY;
	size_t natural = is_mapped_by_us ? page_size() : device->traits.alignment;
	AUTO_FREE struct slab *made = calloc(1, sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	made->device = device;
	made->size = size + (alignment > natural ? alignment : 0);
	r = kind == GPUTOPO_KIND_DEVICE ? from_device(made) : from_host(made, kind, node, flags);
	if (r < 0)
		return r;
	/* A handle has no address to align. */
	if (made->pages.base || !device->backend->has_handles)
		made->start = -(uintptr_t)(made->pages.base ? made->pages.base : made->memory) %
			      alignment;
	made->usable = size;
	made->is_unused = true;
	list_init(&made->idle_entry);
	r = block_map_init(&made->map, made->size);
	if (r < 0)
		slab_free(steal(&made));
	else
		*slab = steal(&made);
	return r;
}

void slab_free(struct slab *slab)
{
	if (slab->kind == GPUTOPO_KIND_DEVICE)
		device_report(slab->device,
			      BACKEND(slab->device, memory_free, slab->memory, slab->size));
	else
		pinned_free(&slab->pages);
	free(slab->map.starts);
	free(slab);
}

static void insert(struct slab_index *index, struct indexed_slab entry)
{
	size_t at = index->count++;

	for (; at && (uintptr_t)index->entries[at - 1].base > (uintptr_t)entry.base; at--)
		index->entries[at] = index->entries[at - 1];
	index->entries[at] = entry;
}

/* Zero-copy memory may have another address on the device, and then has two entries. */
int slab_index_add(struct slab_index *index, struct slab *slab)
{
	const bool is_buffer =
		slab->kind == GPUTOPO_KIND_DEVICE || slab->kind == GPUTOPO_KIND_ZERO_COPY;

	if (index->count + 2 > index->capacity) {
		void *entries =
			reallocarray(index->entries, 2 * index->count + 2, sizeof(*index->entries));

		if (!entries)
			return error_no_memory();
		index->entries = entries;
		index->capacity = 2 * index->count + 2;
	}
	if (slab->pages.base)
		insert(index, (struct indexed_slab){ slab->pages.base, slab });
	if (is_buffer && !slab->device->backend->has_handles && slab->memory != slab->pages.base)
		insert(index, (struct indexed_slab){ slab->memory, slab });
	return 0;
}

void slab_index_remove(struct slab_index *index, const struct slab *slab)
{
	size_t kept = 0;

	for (size_t i = 0; i < index->count; i++)
		if (index->entries[i].slab != slab)
			index->entries[kept++] = index->entries[i];
	index->count = kept;
}

/* The search has no branch to mispredict, since each free by address comes here. */
const struct indexed_slab *slab_index_find(const struct slab_index *index, const void *address)
{
	const struct indexed_slab *found = index->entries;

	if (!index->count)
		return NULL;
	for (size_t count = index->count; count > 1; count -= count / 2)
		found += (uintptr_t)found[count / 2].base <= (uintptr_t)address ? count / 2 : 0;
	return (uintptr_t)address - (uintptr_t)found->base < found->slab->size ? found : NULL;
}
