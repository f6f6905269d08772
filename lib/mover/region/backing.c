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
	const size_t unit = pages_touch_unit(region->size, huge_page_size());
	size_t piece;

	while (job_next(job, &piece))
		pages_touch(region->host + piece * unit,
			    round_up(min_size(unit, region->size - piece * unit), page_size()));
	return 0;
}

/* What the pools hold idle counts as room. */
static int claim_memory(const struct environment *environment, size_t size)
{
	const struct registry *registry = environment->registry;
	int r = headroom_claim(size);

	if (r < 0 || !range_fits(registry->charged, size, registry->cap)) {
		pools_relieve(environment);
		return r < 0 ? headroom_claim(size) : 0;
	}
	return r;
}

int backing_new(struct gputopo_region *region)
{
	const struct environment *environment = region->prefetcher->environment;
	/* With one device open, that is where they will stay. */
	const struct gputopo_device *likeliest = environment->devices;
	int r = claim_memory(environment, region->size);
	void *host;

	if (r < 0)
		return r;
	r = pages_map(region->size, likeliest ? likeliest->node : UNKNOWN, &host);
	if (r == 0) {
		region->host = host;
		madvise(host, region->size, MADV_DONTFORK);
		r = workers_run(
			region->prefetcher->workers, likeliest ? &likeliest->near : NULL,
			divide_up(region->size, pages_touch_unit(region->size, huge_page_size())),
			SIZE_MAX, touch, region);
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

int backing_pin(const struct chunk *chunk, struct gputopo_device *device, struct pages **pinning)
{
	const struct gputopo_region *region = chunk->region;
	AUTO_FREE struct pages *pages = NULL;
	int node = region->node, r = pools_resolve(device, GPUTOPO_KIND_PINNED, &node);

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
	pools_of(device)->pinned->fallbacks += pages->fell_back;
	*pinning = steal(&pages);
	return 0;
}
