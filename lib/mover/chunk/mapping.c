/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/mapping.h"

#include <dlfcn.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/disk.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/replicas.h"

/*
 * Mapping a chunk costs about as much as copying a few MiB, so chunks are as large as is harmless.
 */
#define AUTO_CHUNK_MAX (32 * MIB)
#define AUTO_CHUNK_MIN (64 * KIB)
#define CHUNKS_IN_WHOLE 32
#define CUDA_GRANULE (2 * MIB)

/*
 * A sandbox or WSL has GPUs that the topology does not show. The driver is not started to ask for
 * them, since no child of fork() could then use it.
 */
static bool has_cuda_driver(void)
{
	static atomic_int answer; /* 0 until it is known, and then 1 or -1 */

	if (!answer)
		answer = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) ? 1 : -1;
	return answer > 0;
}

/* Any device that may yet be opened has to be able to map a chunk. */
static size_t least_chunk(const struct environment *environment)
{
	const struct gputopo_accel *accel;

	vector_foreach (accel, &environment->topology->accels)
		if (accel_is_from(accel, PCI_VENDOR_NVIDIA))
			return CUDA_GRANULE;
	device_foreach (device, environment)
		if (device->backend->has_spaces && !device->backend->is_cpu)
			return CUDA_GRANULE;
	return has_cuda_driver() ? CUDA_GRANULE : max_size(AUTO_CHUNK_MIN, page_size());
}

size_t region_chunk_size(const struct gputopo_region *region)
{
	const struct environment *environment = region->manager->environment;
	size_t chunk = region->chunk_size ? region->chunk_size : environment->settings.region_chunk;
	size_t whole = min_size(region->size, environment->settings.region_budget - 1);

	if (region->chunks || region->is_tiled)
		return region->chunk_size;
	if (region->file)
		whole = min_size(whole, region->group->host.budget - 1);
	for (const struct cache *cache = region->group->caches; cache; cache = cache->next)
		whole = min_size(whole, cache->budget - 1);
	if (!chunk)
		for (chunk = AUTO_CHUNK_MAX; chunk > (whole + 1) / CHUNKS_IN_WHOLE;)
			chunk /= 2;
	chunk = max_size(chunk, least_chunk(environment));
	while (region->file && divide_up(region->size, chunk) > CHUNKS_MAX)
		chunk *= 2;
	return chunk;
}

static struct chunk chunk_new(struct gputopo_region *region, size_t index)
{
	const struct layout *layout = &region->layout;
	const struct box whole = layout_whole(layout);
	const struct area array = area_packed((struct place){ NULL, region->host }, &whole);
	struct chunk chunk = { region };

	for (size_t i = 0; i < AXES; index /= layout->tiles[i++]) {
		chunk.box.from[i] = index % layout->tiles[i] * layout->tile[i];
		chunk.box.to[i] = chunk.box.from[i] +
				  min_size(layout->tile[i], layout->extent[i] - chunk.box.from[i]);
	}
	chunk.size = box_size(&chunk.box);
	if (!region_is_paged(region))
		chunk.host = region->host + area_at(&array, chunk.box.from).offset;
	return chunk;
}

int region_start(struct gputopo_region *region)
{
	struct layout *layout = &region->layout;
	size_t chunk_size;

	if (region->chunks)
		return 0;
	if (region->file)
		host_pages_start(region->group);
	chunk_size = region_chunk_size(region);
	if (!region->is_tiled) {
		layout->tile[0] = chunk_size;
		layout->tiles[0] = divide_up(region->size, chunk_size);
	}
	region->chunk_count = layout->tiles[0] * layout->tiles[1] * layout->tiles[2];
	region->chunks = calloc(region->chunk_count, sizeof(*region->chunks));
	if (!region->chunks)
		return error_no_memory();
	region->chunk_size = chunk_size;
	for (size_t i = 0; i < region->chunk_count; i++)
		region->chunks[i] = chunk_new(region, i);
	return 0;
}

static void replica_init(struct replica *replica, const struct device_mapping *mapping,
			 struct chunk *chunk, struct span span)
{
	*replica = (struct replica){ chunk, mapping->scheduler, .span = span };
	cache_entry_init(&replica->entry, mapping->cache, chunk, span.size);
	list_init(&replica->waiting_entry);
}

/* The packed twins, if there are any, follow the plain replicas in the mapping. */
static void link_replicas(struct gputopo_region *region, struct device_mapping *mapping,
			  bool has_twins)
{
	const size_t unit = region->is_tiled ? mapping->scheduler->device->traits.alignment :
					       mapping->scheduler->granule;

	for (size_t i = 0; i < region->chunk_count; i++) {
		struct chunk *chunk = &region->chunks[i];
		struct replica *replica = &mapping->replicas[i];

		replica_init(replica, mapping, chunk,
			     (struct span){ mapping->space ?
						    mapping->space + i * region->chunk_size :
						    NULL,
					    round_up(chunk->size, unit) });
		replica->next = chunk->replicas;
		chunk->replicas = replica;
		if (!has_twins)
			continue;
		replica->packed = replica + region->chunk_count;
		replica_init(replica->packed, mapping, chunk, (struct span){ NULL });
		replica->packed->is_packed = true;
	}
	mapping->next = region->mappings;
	region->mappings = mapping;
}

int mapping_get(struct gputopo_region *region, struct gputopo_device *device,
		struct device_mapping **mapping)
{
	AUTO_FREE struct device_mapping *made = NULL;
	struct scheduler *scheduler = scheduler_of(device);
	const bool has_twins = region->flags & GPUTOPO_PACKED && scheduler->unpacks;
	struct cache *cache;
	void *space = NULL;
	int r;

	for (*mapping = region->mappings; *mapping; *mapping = (*mapping)->next)
		if ((*mapping)->scheduler == scheduler)
			return 0;
	r = replicas_get_cache(region->group, device, &cache);
	if (r < 0)
		return r;
	if (!region->is_tiled && region->chunk_size % scheduler->granule)
		return error_set(
			-ENOTSUP,
			"the region's chunks of %s are too small for %s; set region-chunk to %s",
			SIZE_TEXT(region->chunk_size), device->id, SIZE_TEXT(scheduler->granule));
	made = calloc(1, sizeof(*made) +
				 (1 + has_twins) * region->chunk_count * sizeof(struct replica));
	if (!made)
		return error_no_memory();
	made->cache = cache;
	made->scheduler = scheduler;
	made->space_size = round_up(region->size, scheduler->granule);
	r = !region->is_tiled && device_has_spaces(device) ?
		    BACKEND(device, space_reserve, made->space_size, region->chunk_size, &space) :
		    0;
	if (r < 0)
		return r;
	made->space = space;
	link_replicas(region, made, has_twins);
	*mapping = steal(&made);
	return 0;
}

void mappings_empty(struct gputopo_region *region)
{
	chunk_foreach (chunk, chunks_all(region)) {
		replica_foreach (replica, chunk)
			form_foreach (form, replica)
				replica_discard(form);
		chunk_discard_packed(chunk);
		host_page_discard(chunk);
		dirty_clear(chunk);
		uses_clear(&chunk->host_uses);
	}
}

void mappings_free(struct gputopo_region *region)
{
	while (region->mappings) {
		AUTO_FREE struct device_mapping *mapping = region->mappings;
		struct gputopo_device *device = mapping->scheduler->device;

		region->mappings = mapping->next;
		if (mapping->space)
			device_report(device, BACKEND(device, space_free, mapping->space,
						      mapping->space_size));
	}
}
