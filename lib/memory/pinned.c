/* SPDX-License-Identifier: MIT */
#include "lib/memory/pinned.h"

#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/topology/locality.h"
#include "sysfs-probe/headroom.h"

struct placing {
	char *base;
	size_t size;
	int node;
	atomic_size_t elsewhere; /* bytes */
	atomic_bool unverified;
};

/* Asking about each small page of a huge one would take three times as long as clearing it. */
static void verify(struct placing *placing, char *start, size_t size, size_t granule)
{
	size_t elsewhere;
	int r = pages_count_elsewhere(start, size, granule, placing->node, &elsewhere);

	/* A preference spills while the node still has page cache, which a migration drops. */
	if (r == 0 && elsewhere) {
		pages_migrate(start, size, placing->node);
		r = pages_count_elsewhere(start, size, page_size(), placing->node, &elsewhere);
	}
	if (r < 0)
		placing->unverified = true;
	else
		placing->elsewhere += elsewhere;
}

/* Clearing the pages is most of the cost of pinning, and the driver would do it on one thread. */
static int touch(struct job *job, void *data)
{
	struct placing *placing = data;
	size_t piece;

	while (job_next(job, &piece)) {
		char *start = placing->base + piece * HUGE_PAGE;
		size_t size = min_size(HUGE_PAGE, placing->size - piece * HUGE_PAGE);
		size_t granule = pages_touch(start, size);

		if (placing->node >= 0)
			verify(placing, start, size, granule);
	}
	return 0;
}

static enum gputopo_placement placement_of(const struct gputopo_device *device,
					   const struct placing *placing)
{
	bool only_node = locality_nearest_memory(device->environment->topology, UNKNOWN) >= 0;

	if (placing->elsewhere)
		return GPUTOPO_PLACEMENT_FAR;
	if (placing->node < 0 || (placing->unverified && !only_node))
		return GPUTOPO_PLACEMENT_UNKNOWN;
	return GPUTOPO_PLACEMENT_NEAR;
}

/* Sets the error to why the pages are not known to be near. */
static int explain(const struct gputopo_device *device, const struct placing *placing)
{
	if (placing->elsewhere)
		return error_set(-ENOMEM,
				 "%s of %s for %s did not get onto NUMA node %d: the node is full, "
				 "or outside the job's cpuset",
				 SIZE_TEXT(placing->elsewhere), SIZE_TEXT(placing->size),
				 device->id, placing->node);
	if (placing->node < 0)
		return error_set(-ENODATA,
				 "memory cannot be placed near %s: the firmware or hypervisor does "
				 "not give its NUMA node",
				 device->id);
	return error_set(-ENODATA,
			 "cannot verify that memory for %s is on NUMA node %d: allow move_pages()",
			 device->id, placing->node);
}

static int place(struct gputopo_device *device, unsigned int flags, struct gputopo_host_info *pages)
{
	const struct log *log = &device->environment->log;
	struct placing placing = { pages->base, round_up(pages->size, page_size()), device->node };
	int r = workers_run(device->workers, divide_up(placing.size, HUGE_PAGE),
			    flags & PINNED_BY_CALLER ? 0 : SIZE_MAX, touch, &placing);

	if (r < 0)
		return r;
	pages->placement = placement_of(device, &placing);
	if (pages->placement == GPUTOPO_PLACEMENT_NEAR)
		return 0;
	r = explain(device, &placing);
	if (flags & GPUTOPO_STRICT)
		return r;
	if (pages->placement == GPUTOPO_PLACEMENT_FAR)
		log_fallback(log, &device->warned_far, "%s", error_message());
	else
		log_info(log, "%s", error_message());
	return 0;
}

static int pin(struct gputopo_device *device, unsigned int flags, struct gputopo_host_info *pages)
{
	int r = device->backend->is_cpu ? 0 : BACKEND(device, pin, pages->base, pages->size);

	pages->pinned = r == 0;
	if (r == 0)
		return 0;
	r = error_set(r, "the driver would not pin %s for %s: %s", SIZE_TEXT(pages->size),
		      device->id, error_message());
	if (flags & GPUTOPO_STRICT)
		return r;
	log_fallback(&device->environment->log, &device->warned_pageable,
		     "%s; it stays pageable, and copies will be slower", error_message());
	return 0;
}

int pinned_new(struct gputopo_device *device, size_t size, unsigned int flags,
	       struct gputopo_host_info *pages)
{
	struct gputopo_host_info made = { .size = size, .numa_node = device->node };
	int r = headroom_check(size);

	if (r == 0)
		r = pages_map(size, device->node, &made.base);
	if (r < 0)
		return r;
	/* Copy-on-write could part this process from the pages that the device reads. */
	madvise(made.base, size, MADV_DONTFORK);
	r = place(device, flags, &made);
	if (r == 0)
		r = pin(device, flags, &made);
	if (r < 0)
		pages_unmap(made.base, size);
	else
		*pages = made;
	return r;
}

int pinned_free(struct gputopo_device *device, const struct gputopo_host_info *pages)
{
	int r = pages->pinned && !device->backend->is_cpu ? BACKEND(device, unpin, pages->base) : 0;

	if (r == 0 && pages->base)
		pages_unmap(pages->base, pages->size);
	return r;
}
