/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/backing.h"

#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/memory/pinned.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/transfer/local.h"
#include "sysfs-probe/headroom.h"

static int touch(struct job *job, void *data)
{
	const struct pages *pages = data;
	const size_t unit = pages_touch_unit(pages->size, huge_page_size());
	size_t piece;

	while (job_next(job, &piece))
		pages_touch(pages->base + piece * unit,
			    round_up(min_size(unit, pages->size - piece * unit), page_size()));
	return 0;
}

/* The memory that the pools hold idle counts as room. */
static int claim_memory(const struct environment *environment, size_t size)
{
	const struct registry *registry = environment->registry;
	int r = headroom_claim(size);

	if (r < 0 || !range_fits(registry_charged(), size, registry->cap)) {
		pools_relieve(environment);
		return r < 0 ? headroom_claim(size) : 0;
	}
	return r;
}

/* With one device open, the pages will stay near that device. */
static const struct gputopo_device *likeliest_device(const struct region_manager *manager)
{
	return manager->environment->devices;
}

static int map(struct region_manager *manager, size_t size, bool is_sparse, char **address)
{
	const struct gputopo_device *likeliest = likeliest_device(manager);
	const int node = likeliest ? likeliest->node : UNKNOWN;
	void *base;
	int r = is_sparse ? pages_map_sparse(size, huge_page_size(), node, &base) :
			    pages_map(size, node, &base);

	if (r < 0)
		return r;
	madvise(base, size, MADV_DONTFORK);
	*address = base;
	return 0;
}

int backing_reserve(struct region_manager *manager, size_t size, char **address)
{
	return map(manager, size, true, address);
}

static int touch_all(struct region_manager *manager, char *base, size_t size)
{
	const struct gputopo_device *likeliest = likeliest_device(manager);

	return workers_run(manager->environment->workers, likeliest ? &likeliest->near : NULL,
			   divide_up(size, pages_touch_unit(size, huge_page_size())), SIZE_MAX,
			   touch, &(struct pages){ base, size });
}

int backing_touch(struct region_manager *manager, char *base, size_t size)
{
	int r = claim_memory(manager->environment, size);

	if (r < 0)
		return r;
	r = touch_all(manager, base, size);
	headroom_settle(size);
	return r;
}

int backing_map(struct region_manager *manager, size_t size, char **address)
{
	char *base = NULL;
	int r = claim_memory(manager->environment, size);

	if (r < 0)
		return r;
	r = map(manager, size, false, &base);
	if (r == 0 && (r = touch_all(manager, base, size)) < 0)
		pages_unmap(base, size);
	if (r == 0)
		*address = base;
	headroom_settle(size);
	return r;
}

int backing_fill(struct chunk *chunk)
{
	char *pages = chunk->region->host + chunk->box.from[0];
	int r;

	{
		MANAGER_UNLOCKED(chunk->region->manager);

		r = backing_touch(chunk->region->manager, pages, chunk->size);
	}
	chunk->host = r == 0 ? pages : NULL;
	return r;
}

void backing_empty(struct chunk *chunk)
{
	char *pages = steal(&chunk->host);

	chunk->is_loaded = false;
	{
		MANAGER_UNLOCKED(chunk->region->manager);

		backing_unpin(atomic_exchange(&chunk->pinning, NULL));
		pages_discard(pages, round_up(chunk->size, page_size()));
	}
}

void backing_unpin(struct pages *pinning)
{
	if (pinning)
		pinned_free(pinning);
	free(pinning);
}

/* A packed form may have been dropped while it was being uploaded or unpacked. */
static bool is_being_read(const struct host_page *host_page, const struct chunk *packing)
{
	return host_page->packed_size && host_page->entry.chunk->is_busy &&
	       host_page->entry.chunk != packing;
}

static void host_page_free(struct host_page *host_page)
{
	for (size_t i = 0; i < host_page->uploads.count; i++)
		for (int tries = 0; tries < WAIT_TRIES; tries++)
			if (event_wait(host_page->uploads.all[i].event) == 0)
				break;
	fences_clear(&host_page->uploads);
	backing_unpin(host_page->pinning);
	if (host_page->base)
		pages_unmap(host_page->base, host_page->size);
	free(host_page);
}

void backing_collect(struct region_manager *manager, const struct chunk *packing)
{
	struct list unused;

	list_init(&unused);
	list_foreach (link, &manager->discarded_host_pages) {
		if (is_being_read(container_of(link, struct host_page, entry.in_tier), packing))
			continue;
		list_remove(link);
		list_append(&unused, link);
	}
	if (!list_empty(&unused)) {
		MANAGER_UNLOCKED(manager);

		list_foreach (link, &unused)
			host_page_free(container_of(link, struct host_page, entry.in_tier));
	}
}

void backing_free(struct gputopo_region *region)
{
	chunk_foreach (chunk, chunks_all(region))
		backing_unpin(atomic_exchange(&chunk->pinning, NULL));
	backing_unpin(atomic_exchange(&region->pinning, NULL));
	if (region->host && !region->is_wrapped)
		pages_unmap(steal(&region->host), region->size);
}

struct pages *backing_pinning(struct chunk *chunk)
{
	if (chunk->host_page)
		return chunk->host_page->pinning;
	return chunk->region->is_tiled ? chunk->region->pinning : chunk->pinning;
}

static int pin(const struct gputopo_region *region, struct pages wanted,
	       _Atomic(struct pages *) *pinning)
{
	AUTO_FREE struct pages *pages = NULL;
	struct gputopo_device *device = wanted.device;
	int r;

	wanted.kind = GPUTOPO_KIND_PINNED;
	wanted.owner = OWNER_REGION;
	wanted.node = region->node;
	r = pools_resolve(device, GPUTOPO_KIND_PINNED, &wanted.node);
	if (r < 0)
		return r;
	pages = malloc(sizeof(*pages));
	if (!pages)
		return error_no_memory();
	*pages = wanted;
	/* A binding may have let children inherit these pages, before any device read them. */
	if (!device->backend->is_cpu && !region->is_wrapped)
		madvise(wanted.base, wanted.size, MADV_DONTFORK);
	r = pinned_adopt(pages, wants_strict(device, region->flags) ? GPUTOPO_STRICT : 0);
	if (r < 0)
		return r;
	pools_of(device)->pinned->fallbacks += pages->fell_back;
	*pinning = steal(&pages);
	return 0;
}

static int pin_all(struct gputopo_region *region, struct gputopo_device *device)
{
	LOCKED(&region->pinning_lock);

	return region->pinning ?
		       0 :
		       pin(region, (struct pages){ region->host, region->size, .device = device },
			   &region->pinning);
}

int backing_pin_host_page(struct host_page *host_page, struct gputopo_device *device)
{
	return host_page->pinning ?
		       0 :
		       pin(host_page->entry.chunk->region,
			   (struct pages){ host_page->base, host_page->size, .device = device },
			   &host_page->pinning);
}

static int pin_chunk(struct chunk *chunk, struct gputopo_device *device)
{
	if (chunk->host_page)
		return backing_pin_host_page(chunk->host_page, device);
	if (chunk->region->is_tiled)
		return pin_all(chunk->region, device);
	return pin(chunk->region, (struct pages){ chunk->host, chunk->size, .device = device },
		   &chunk->pinning);
}

int backing_pin(struct chunk *chunk, struct gputopo_device *device)
{
	int r = backing_needs_pinning(chunk) ? pin_chunk(chunk, device) : 0;

	/* Not even a strict region gives up writes for want of pinned memory. */
	if (r == 0 || !chunk->write_backs)
		return r;
	fallback_log(device, FALLBACK_PAGEABLE);
	return 0;
}

int backing_is_pinned(const struct chunk *chunk, struct gputopo_device *device)
{
	const struct area area = chunk_host_area(chunk);

	return local_is_pinned(device, chunk->host, area_reach(&area, &chunk->box));
}
