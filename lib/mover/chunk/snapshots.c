/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/snapshots.h"

#include "lib/base/pages.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/packed.h"
#include "sysfs-probe/headroom.h"

void snapshot_start(struct gputopo_region *region, struct snapshot *snapshot)
{
	const size_t room = headroom_now().bytes / 2 / region->manager->environment->ranks;

	list_init(&snapshot->full);
	list_init(&snapshot->spare);
	snapshot->limit = max_size(room / disk_area_size(region), 1);
	snapshot->unsaved = region->chunk_count;
	region->snapshot = snapshot;
	chunk_foreach (chunk, chunks_all(region))
		chunk->unsaved = UNSAVED_PRESENT;
}

void snapshot_fail(struct gputopo_region *region, int failure)
{
	failure_keep(&region->snapshot->failure, failure);
	region->snapshot->unsaved = 0;
	chunk_foreach (chunk, chunks_all(region))
		chunk->unsaved = UNSAVED_NOTHING;
}

static int copy_new(struct gputopo_region *region, struct snapshot_copy **copy)
{
	AUTO_FREE struct snapshot_copy *made = calloc(1, sizeof(*made));
	MANAGER_UNLOCKED(region->manager);
	int r = made ? backing_map(region->manager, disk_area_size(region), &made->pages) :
		       error_no_memory();

	if (r == 0)
		*copy = steal(&made);
	return r;
}

static int fill(struct snapshot_copy *copy, const struct chunk *chunk)
{
	struct gputopo_region *region = chunk->region;
	const struct host_page *packed = chunk->packed;
	const struct area host = chunk_host_area(chunk);
	const bool is_paged_out = region_is_paged(region) && !chunk->is_loaded;
	MANAGER_UNLOCKED(region->manager);

	copy->chunk = chunk;
	copy->area = disk_area(&region->snapshot->stored, &chunk->box, copy->pages);
	return is_paged_out ? chunk_read_stored(chunk, packed, &copy->area, &chunk->box) :
			      area_copy_by_cpu(region->manager->environment, &copy->area, &host,
					       &chunk->box);
}

/* A failure here is the checkpoint's, and not that of whoever waits to write the chunk. */
static int set_aside(struct chunk *chunk, bool is_prefetch)
{
	struct snapshot *snapshot = chunk->region->snapshot;
	struct list *spare = list_pop(&snapshot->spare);
	struct snapshot_copy *copy =
		spare ? container_of(spare, struct snapshot_copy, entry) : NULL;
	int r = copy ? 0 : copy_new(chunk->region, &copy);

	if (r == 0)
		r = fill(copy, chunk);
	if (r == 0 && chunk->unsaved) {
		list_append(&snapshot->full, &copy->entry);
		chunk->unsaved = UNSAVED_NOTHING;
		snapshot->unsaved--;
		return 0;
	}
	if (copy)
		list_append(&snapshot->spare, &copy->entry);
	snapshot->count--;
	if (r == -ENOMEM && snapshot->count)
		snapshot->limit = snapshot->count;
	else if (r < 0)
		snapshot_fail(chunk->region, r);
	return 0;
}

int snapshot_set_aside(struct chunk *chunk, struct gputopo_event **blocking_event)
{
	struct snapshot *snapshot = chunk->region->snapshot;
	int r;

	if (!chunk->unsaved)
		return 0;
	r = chunk_ready_for_host_read(chunk, blocking_event);
	if (r < 0 || snapshot->count >= snapshot->limit)
		return r < 0 ? r : -EAGAIN;
	r = io_task_start(chunk, false, set_aside, blocking_event);
	snapshot->count += r == -EAGAIN;
	return r;
}

static void free_all(struct list *list, size_t size)
{
	for (struct list *entry; (entry = list_pop(list));) {
		AUTO_FREE struct snapshot_copy *copy =
			container_of(entry, struct snapshot_copy, entry);

		pages_unmap(copy->pages, size);
	}
}

void snapshot_stop(struct gputopo_region *region)
{
	struct snapshot *snapshot = region->snapshot;

	for (;;) {
		for (struct list *entry; (entry = list_pop(&snapshot->full)); snapshot->count--)
			list_append(&snapshot->spare, entry);
		if (!snapshot->count)
			break;
		manager_await(region->manager, &(struct gputopo_event *){ NULL });
	}
	{
		MANAGER_UNLOCKED(region->manager);

		free_all(&snapshot->spare, disk_area_size(region));
	}
}
