/* SPDX-License-Identifier: MIT */
/* Host pages near a device that are the application's own, and in no pool. */
#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/mover/memory/pinned.h"
#include "lib/mover/memory/placement.h"
#include "lib/mover/memory/pools.h"
#include "sysfs-probe/headroom.h"

/* A large block is whole granules, as the drivers' own are, so that it ends in a huge page. */
#define GRANULE (2 * MIB)

static size_t mapped_size(size_t size)
{
	return round_up(size, size >= GRANULE ? GRANULE : page_size());
}

static int fill(struct pages *pages, unsigned int flags)
{
	int r = flags & GPUTOPO_SHARED ? placement_touch_shared(pages) : placement_touch(pages);

	if (r < 0 || pages->placement == GPUTOPO_PLACEMENT_NEAR)
		return r;
	r = placement_explain(pages);
	if (wants_strict(pages->device, flags))
		return r;
	if (r != -ENODATA)
		fallback_log(pages->device, FALLBACK_FAR);
	return 0;
}

int gputopo_host_map(struct gputopo_device *device, size_t size, unsigned int flags, void **pointer)
{
	struct pages pages;
	void *base = NULL;
	int r = pointer ? device_check(device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, flags & ~(unsigned int)GPUTOPO_SHARED);
	if (r != 0)
		return r;
	size = mapped_size(min_size(size, SIZE_MAX / 2));
	r = headroom_claim(size);
	if (r < 0)
		return r;
	r = (flags & GPUTOPO_SHARED ? pages_map_shared : pages_map)(size, device->node, &base);
	pages = (struct pages){
		.base = base, .size = size, .node = device->node, .device = device
	};
	if (r == 0)
		r = fill(&pages, flags);
	headroom_settle(size);
	if (r == 0)
		*pointer = base;
	else if (base)
		pages_unmap(base, size);
	return r;
}

int gputopo_host_unmap(void *pointer, size_t size)
{
	if (pointer && munmap(pointer, mapped_size(size)) < 0)
		return error_set(
			-EINVAL,
			"%p and %zu are not a pointer from gputopo_host_map() and its size",
			pointer, size);
	return 0;
}
