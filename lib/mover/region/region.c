/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/region.h"

#include "lib/base/error.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/histories.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/region/assembly.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/checkpoint.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/flush.h"
#include "lib/mover/region/group.h"
#include "lib/mover/region/managed.h"
#include "lib/mover/region/retired.h"
#include "lib/mover/region/save.h"

int manager_new(const struct environment *environment, struct region_manager **manager)
{
	AUTO_FREE struct region_manager *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->environment = environment;
	pthread_mutex_init(&made->lock, NULL);
	pthread_mutex_init(&made->gate, NULL);
	pthread_mutex_init(&made->pause_lock, NULL);
	pthread_cond_init(&made->busy_ended, NULL);
	list_init(&made->regions);
	list_init(&made->freed_regions);
	list_init(&made->checkpoints);
	list_init(&made->groups);
	list_init(&made->discarded_host_pages);
	group_init(&made->own_group, made);
	made->clock = made->round = 1;
	exit_add(made);
	*manager = steal(&made);
	return 0;
}

void manager_free(struct region_manager *manager)
{
	if (!manager)
		return;
	histories_free(manager);
	groups_free_all(manager);
	free(manager->order);
	free(manager);
}

static void delist(struct gputopo_region *region)
{
	MANAGER_LOCKED(region->manager);

	list_remove(&region->entry);
	retired_free_all(region);
	mappings_free(region);
	backing_collect(region->manager, NULL);
	group_drop(region->group);
}

void region_destroy(struct gputopo_region *region)
{
	delist(region);
	backing_free(region);
	file_drop(region->file);
	free(region->chunks);
	free(region);
}

static int enlist(struct gputopo_region *region)
{
	struct region_manager *manager = region->manager;
	MANAGER_LOCKED(manager);

	if (!manager->order) {
		manager->order = calloc(1, sizeof(*manager->order));
		if (!manager->order)
			return error_no_memory();
		predictor_reconsider(manager->order);
	}
	list_append(&manager->regions, &region->entry);
	manager->regions_in_files += region->file != NULL;
	return 0;
}

/* The new region takes the draft's reference to its file. */
static int make(const struct gputopo_region *draft, struct gputopo_region **region)
{
	struct gputopo_region *made = malloc(sizeof(*made));
	int r = 0;

	if (!made) {
		file_drop(draft->file);
		return error_no_memory();
	}
	*made = *draft;
	made->group = &made->manager->own_group;
	made->node = GPUTOPO_NODE_NEAR;
	made->mode = (enum gputopo_prefetch_mode)made->manager->environment->settings.prefetch;
	made->shape = (struct gputopo_shape){ 1, GPUTOPO_ORDER_C, 1, { made->size } };
	made->layout = (struct layout){ { made->size, 1, 1 }, { 1, 1, 1 }, { 1, 1, 1 } };
	pthread_mutex_init(&made->pinning_lock, NULL);
	list_init(&made->entry);
	list_init(&made->views);
	list_init(&made->retired_views);
	if (!made->host && !made->file)
		r = (made->flags & GPUTOPO_PACKED ? backing_reserve : backing_map)(
			made->manager, made->size, &made->host);
	if (r == 0)
		r = enlist(made);
	if (r < 0)
		region_destroy(made);
	else
		*region = made;
	return r;
}

int region_new(struct region_manager *manager, void *memory, size_t size, unsigned int flags,
	       struct gputopo_region **region)
{
	return make(&(struct gputopo_region){ manager, memory, size, flags, memory }, region);
}

int region_open(struct region_manager *manager, struct gputopo_file *file, uint64_t offset,
		size_t size, unsigned int flags, struct gputopo_region **region)
{
	struct file_access access = { file };
	int r = file_check_end(&access, offset + size);

	if (r == -ERANGE && flags & GPUTOPO_WRITE && access.size <= offset)
		r = file_extend(&access, offset + size);
	if (r < 0)
		return r;
	file->references++;
	return make(&(struct gputopo_region){ manager, NULL, size, flags, .file = file,
					      .file_offset = offset },
		    region);
}

static int all_at_rest(struct gputopo_region *region, struct gputopo_event **blocking_event)
{
	/* A call that walks all regions may queue more work on this one. */
	int r = region->flushes ? -EAGAIN : managed_at_rest(region, blocking_event);

	chunk_foreach (chunk, chunks_all(region)) {
		replica_foreach (replica, chunk)
			form_foreach (form, replica)
				if (r == 0)
					r = replica_at_rest(form, blocking_event);
		if (r == 0)
			r = chunk_ready_for_host_write(chunk, &chunk->box, blocking_event);
		if (r != 0)
			break;
	}
	return r;
}

/* Another region's eviction, or a flush of them all, may start on the region while this waits. */
static int is_left_alone(struct gputopo_region *region, struct gputopo_event **blocking_event)
{
	int r = region->flushes ? -EAGAIN : 0;

	chunk_foreach (chunk, chunks_all(region))
		if (r == 0)
			r = chunk_not_busy(chunk, blocking_event);
	return r;
}

/* No prefetch may keep the region busy while it is waited for. */
static void stop_predicting(struct gputopo_region *region)
{
	predictor_forget(region->manager->order, region);
	histories_forget(region->manager, region);
	device_foreach (device, region->manager->environment)
		if (scheduler_of(device)->predictor)
			predictor_forget(scheduler_of(device)->predictor, region);
	for (struct device_mapping *mapping = region->mappings; mapping; mapping = mapping->next)
		for (size_t i = 0; i < region->chunk_count; i++)
			form_foreach (form, &mapping->replicas[i])
				list_remove(&form->waiting_entry);
}

/* Saves the region's data and takes its memory. Force overrides held views and a failed driver. */
static int empty(struct gputopo_region *region, bool force)
{
	struct region_manager *manager = region->manager;
	struct failure failure = { 0 };
	MANAGER_LOCKED(manager);
	int r = 0;

	if (!force && !list_empty(&region->views))
		return error_set(-EBUSY, "views of the region are held; release them first");
	while (region->snapshot)
		manager_await(manager, &(struct gputopo_event *){ NULL });
	stop_predicting(region);
	/* The application's memory, or its file, gets all that was written. */
	if (region->is_wrapped || region->file)
		r = force ? region_save(region, FLUSH_ALL) :
			    region_flush(region, FLUSH_UNLESS_HELD);
	if (r < 0 && !force)
		return r;
	failure_keep(&failure, r);
	RETRY(manager, r, all_at_rest(region, &blocking_event));
	if (r < 0 && !force)
		return r;
	failure_keep(&failure, r);
	/* After a failure the driver's work cannot be waited for, but our own threads' must be. */
	for (struct gputopo_event *event = NULL; is_left_alone(region, &event) < 0;)
		manager_await(manager, &event);
	stop_predicting(region);
	/* The views' queues are gone, and so is any need to wait for those. */
	list_foreach (entry, &region->views) {
		struct gputopo_view *view = container_of(entry, struct gputopo_view, entry);

		view->queue = NULL;
		view_free(view);
	}
	mappings_empty(region);
	uses_clear(&region->uses);
	list_remove(&region->entry);
	list_append(&manager->freed_regions, &region->entry);
	manager->regions_in_files -= region->file != NULL;
	backing_collect(manager, NULL);
	return failure_raise(&failure);
}

void manager_empty(struct region_manager *manager)
{
	if (!manager)
		return;
	checkpoints_free_all(manager);
	fetch_stop_tasks(manager);
	list_foreach (entry, &manager->regions)
		if (empty(container_of(entry, struct gputopo_region, entry), true) < 0)
			log_warning(&manager->environment->log, "while freeing a region: %s",
				    error_message());
	exit_remove(manager);
	list_foreach (entry, &manager->freed_regions)
		region_destroy(container_of(entry, struct gputopo_region, entry));
	io_tasks_free(manager);
}

/* Gives up all that its retired views do not need, and returns whether any is left. */
static bool leave_to_retired_views(struct gputopo_region *region)
{
	MANAGER_LOCKED(region->manager);
	const bool keeps_backing = retired_use_backing(region);

	{
		MANAGER_UNLOCKED(region->manager);

		if (!keeps_backing)
			backing_free(region);
		file_drop(steal(&region->file));
	}
	region->is_freed = true;
	return !list_empty(&region->retired_views);
}

int gputopo_region_free(struct gputopo_region *region)
{
	int r = region ? region_check(region) : 0;

	if (r == 0 && region && (r = empty(region, false)) == 0 && !leave_to_retired_views(region))
		region_destroy(region);
	return r;
}

size_t gputopo_region_get_size(const struct gputopo_region *region)
{
	return region ? region->size : 0;
}

static void count_memory(const struct chunk *chunk, struct gputopo_region_stats *stats)
{
	stats->bytes_on_host +=
		(chunk->host ? chunk->size : 0) + (chunk->packed ? chunk->packed->size : 0);
	stats->bytes_packed += chunk->packed ? chunk->size : 0;
	stats->packed_size += chunk->packed ? chunk->packed->packed_size : 0;
	replica_foreach (replica, chunk) {
		form_foreach (form, replica)
			stats->bytes_on_devices +=
				form->state != REPLICA_ABSENT ? form->entry.size : 0;
		if (replica->packed && replica->packed->state == REPLICA_VALID)
			stats->bytes_saved_on_devices +=
				chunk->size - min_size(chunk->size, replica->packed->span.size);
	}
}

int gputopo_region_get_stats(struct gputopo_region *region, struct gputopo_region_stats *stats,
			     size_t stats_size)
{
	int r = stats ? region_check(region) : error_null_argument();

	if (r == 0) {
		MANAGER_LOCKED(region->manager);
		struct gputopo_region_stats now = region->stats;

		if (!region->chunks && !region_is_paged(region))
			now.bytes_on_host = region->size;
		chunk_foreach (chunk, chunks_all(region))
			count_memory(chunk, &now);
		fill_sized(stats, stats_size, &now, sizeof(now));
	}
	return r;
}
