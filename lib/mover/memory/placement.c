/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/placement.h"

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/map/topology/locality.h"

struct placing {
	char *base;
	size_t size;
	int node;
	size_t unit;
	size_t (*touch)(void *address, size_t size);
	atomic_bool elsewhere, unverified;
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
	else if (elsewhere)
		placing->elsewhere = true;
}

/* Clearing the pages is most of the cost of pinning, and the driver would do it on one thread. */
static int touch(struct job *job, void *data)
{
	struct placing *placing = data;
	size_t piece;

	while (job_next(job, &piece)) {
		char *start = placing->base + piece * placing->unit;
		size_t size = min_size(placing->unit, placing->size - piece * placing->unit);
		size_t granule = placing->touch(start, size);

		if (placing->node >= 0)
			verify(placing, start, size, granule);
	}
	return 0;
}

enum gputopo_placement placement_of(const struct gputopo_device *device, int wanted, int found)
{
	if (found == UNKNOWN)
		found = locality_nearest_memory(device->environment->topology, UNKNOWN, NULL);
	if (wanted == UNKNOWN || found == UNKNOWN)
		return GPUTOPO_PLACEMENT_UNKNOWN;
	return found == wanted ? GPUTOPO_PLACEMENT_NEAR : GPUTOPO_PLACEMENT_FAR;
}

void placement_locate(struct pages *pages)
{
	pages->placement =
		placement_of(pages->device, pages->node, pages_locate(pages->base, pages->size));
}

void placement_move(struct pages *pages)
{
	placement_locate(pages);
	if (pages->placement != GPUTOPO_PLACEMENT_FAR)
		return;
	pages_migrate(pages->base, round_up(pages->size, page_size()), pages->node);
	placement_locate(pages);
}

int placement_touch(struct pages *pages, bool is_shared)
{
	const size_t unit = is_shared ? pages_shared_touch_unit(pages->size) :
					pages_touch_unit(pages->size, huge_page_size());
	struct gputopo_device *device = pages->device;
	struct placing placing = { pages->base, round_up(pages->size, page_size()), pages->node,
				   unit, is_shared ? pages_touch_shared : pages_touch };
	struct cpuset near = device->near;
	int r;

	/* Where mbind() is forbidden, the thread that first touches a page decides its node. */
	if (pages->node != device->node)
		locality_nearest_cpus(device->environment->topology, pages->node, &near);
	r = workers_run(device->environment->workers, &near, divide_up(placing.size, placing.unit),
			SIZE_MAX, touch, &placing);
	if (r < 0 || pages->node == UNKNOWN)
		return r;
	if (placing.unverified || pages->node == GPUTOPO_NODE_INTERLEAVED)
		placement_locate(pages);
	else
		pages->placement =
			placing.elsewhere ? GPUTOPO_PLACEMENT_FAR : GPUTOPO_PLACEMENT_NEAR;
	return 0;
}

int placement_explain(const struct pages *pages)
{
	const char *id = pages->device->id;

	if (pages->node == UNKNOWN)
		return error_set(
			-ENODATA,
			"memory cannot be placed near %s: the firmware or hypervisor does not give its NUMA node; name a node, or set hint",
			id);
	if (pages->placement == GPUTOPO_PLACEMENT_UNKNOWN && error_check_descriptors() < 0)
		return error_set(-ENODATA, "cannot verify where the memory for %s is: %s", id,
				 error_message());
	if (pages->placement == GPUTOPO_PLACEMENT_UNKNOWN)
		return error_set(-ENODATA,
				 "cannot verify where the memory for %s is: allow move_pages()",
				 id);
	if (pages->node == GPUTOPO_NODE_INTERLEAVED)
		return error_set(
			-ENOMEM,
			"%s for %s is all on one NUMA node: the others are full, or mbind() is forbidden",
			SIZE_TEXT(pages->size), id);
	return error_set(
		-ENOMEM,
		"not all of %s for %s got onto NUMA node %d: it is full or outside the job's cpuset, or mbind() is forbidden",
		SIZE_TEXT(pages->size), id, pages->node);
}
