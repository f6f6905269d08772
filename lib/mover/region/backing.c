/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/backing.h"

#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/mover/memory/pinned.h"
#include "lib/mover/memory/pools.h"
#include "sysfs-probe/headroom.h"

static int touch(struct job *job, void *data)
{
	const struct gputopo_region *region = data;
	size_t piece;

	while (job_next(job, &piece))
		pages_touch(region->host + piece * HUGE_PAGE,
			    round_up(min_size(HUGE_PAGE, region->size - piece * HUGE_PAGE),
				     page_size()));
	return 0;
}

/* What the pools hold idle counts as room. */
static int claim(struct registry *registry, size_t size)
{
	int r = headroom_claim(size);

	if (registry->relieve && (r < 0 || !range_fits(registry->charged, size, registry->cap))) {
		registry->relieve(registry);
		return r < 0 ? headroom_claim(size) : 0;
	}
	return r;
}

int backing_new(struct gputopo_region *region)
{
	const struct environment *environment = region->prefetcher->environment;
	/* With one device open, that is where they will stay. */
	const struct gputopo_device *likeliest = environment->devices;
	int r = claim(environment->registry, region->size);
	void *host;

	if (r < 0)
		return r;
	r = pages_map(region->size, likeliest ? likeliest->node : UNKNOWN, &host);
	if (r == 0) {
		region->host = host;
		madvise(host, region->size, MADV_DONTFORK);
		r = workers_run(region->prefetcher->workers, likeliest ? &likeliest->near : NULL,
				divide_up(region->size, HUGE_PAGE), SIZE_MAX, touch, region);
	}
	headroom_settle(region->size);
	return r;
}

void backing_free(struct gputopo_region *region)
{
	for (size_t i = 0; region->chunks && i < region->chunk_count; i++) {
		if (region->chunks[i].pinning)
			pinned_free(region->chunks[i].pinning);
		free(region->chunks[i].pinning);
	}
	if (region->host && !region->is_wrapped)
		pages_unmap(region->host, region->size);
}

int backing_settle(struct chunk *chunk, struct gputopo_device *device)
{
	const struct gputopo_region *region = chunk->region;
	AUTO_FREE struct pages *pages = NULL;
	int node = region->node, r;

	if (chunk->pinning || region->is_wrapped)
		return 0;
	r = pools_resolve(device, GPUTOPO_KIND_PINNED, &node);
	if (r < 0)
		return r;
	pages = malloc(sizeof(*pages));
	if (!pages)
		return error_no_memory();
	*pages = (struct pages){ chunk->host, chunk->size,	GPUTOPO_KIND_PINNED,
				 node,	      .device = device, .owner = OWNER_REGION };
	r = pinned_adopt(pages, wants_strict(device, region->flags) ? GPUTOPO_STRICT : 0);
	if (r < 0)
		return r;
	device->pools->pinned->fallbacks += pages->fell_back;
	chunk->pinning = steal(&pages);
	return 0;
}
