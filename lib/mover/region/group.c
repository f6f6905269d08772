/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/group.h"

#include "lib/base/fork.h"
#include "lib/base/text.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/region/checkpoint.h"
#include "lib/mover/region/resident.h"

#define HOST_BUDGET_LEAST (64 * KIB)

void group_init(struct gputopo_group *group, struct region_manager *manager)
{
	group->manager = manager;
	group->references = 1;
	group->host.budget = manager->environment->settings.region_host_budget;
	cache_init(&group->host, &host_page_ops, manager);
	list_append(&manager->groups, &group->entry);
}

int group_new(struct region_manager *manager, struct gputopo_group **group)
{
	struct gputopo_group *made = calloc(1, sizeof(*made));
	MANAGER_LOCKED(manager);

	if (!made)
		return error_no_memory();
	group_init(made, manager);
	*group = made;
	return 0;
}

static void destroy(struct gputopo_group *group)
{
	for (struct cache *cache; (cache = group->caches); free(cache))
		group->caches = cache->next;
	list_remove(&group->entry);
	if (group != &group->manager->own_group)
		free(group);
}

void group_drop(struct gputopo_group *group)
{
	if (group != &group->manager->own_group && --group->references == 0)
		destroy(group);
}

void groups_free_all(struct region_manager *manager)
{
	list_foreach (entry, &manager->groups)
		destroy(container_of(entry, struct gputopo_group, entry));
}

/* The device is NULL for the host. */
static int check(const struct gputopo_group *group, const struct gputopo_device *device)
{
	if (!group)
		return error_set(-EINVAL, "the group is NULL");
	if (device && device->environment != group->manager->environment)
		return error_set(-EINVAL,
				 "the group and the device are of different contexts; use one");
	return fork_check(group->manager->environment->generation);
}

void gputopo_group_free(struct gputopo_group *group)
{
	if (group && check(group, NULL) == 0) {
		MANAGER_LOCKED(group->manager);

		group_drop(group);
	}
}

/* Returns the bytes that it has freed. */
static size_t give_way(struct cache *cache, size_t bytes)
{
	const size_t before = cache->resident_bytes, target = before - min_size(before, bytes);
	int r;

	RETRY(cache->manager, r, replicas_shrink(cache, target, &blocking_event));
	return before - min_size(before, cache->resident_bytes);
}

bool groups_give_way(struct gputopo_device *device, size_t bytes)
{
	struct region_manager *manager = scheduler_of(device)->manager;
	MANAGER_LOCKED(manager);
	size_t freed = 0;

	for (struct list *entry = manager->groups.next;
	     entry != &manager->groups && freed < bytes;) {
		struct gputopo_group *group = container_of(entry, struct gputopo_group, entry);
		struct cache *cache = replicas_find_cache(group, device);

		/* The application may free the group while this waits. */
		group->references++;
		freed += cache ? give_way(cache, bytes - freed) : 0;
		entry = entry->next;
		group_drop(group);
	}
	return freed || checkpoints_give_way(manager, device);
}

/* Resident packed chunks share one slab of the pool, which can only be given back whole. */
static int give_back_slab(struct cache *cache)
{
	int r;

	RETRY(cache->manager, r, replicas_shrink(cache, cache->held_bytes, &blocking_event));
	if (r == 0) {
		MANAGER_UNLOCKED(cache->manager);

		r = pool_trim(pools_of(cache->scheduler->device)->on_device);
	}
	return r;
}

static int set_device_budget(struct gputopo_group *group, struct gputopo_device *device,
			     size_t budget)
{
	MANAGER_LOCKED(group->manager);
	struct cache *cache;
	size_t before;
	int r = replicas_get_cache(group, device, &cache);

	if (r < 0)
		return r;
	if (budget < cache->scheduler->granule)
		return error_set(-EINVAL, "a budget of %s is too small: %s needs at least %s",
				 SIZE_TEXT(budget), device->id,
				 SIZE_TEXT(cache->scheduler->granule));
	/*
	 * The budget is set first, or other threads would refill what is evicted while this waits.
	 */
	before = cache->budget;
	cache->budget = budget;
	r = budget < cache->held_bytes ? -ENOSPC : 0;
	if (r == 0 && budget < before && cache->residency.has_packed)
		r = give_back_slab(cache);
	if (r == 0 && cache->residency.is_on)
		r = resident_choose(cache);
	if (r == 0)
		RETRY(group->manager, r, replicas_shrink(cache, cache->budget, &blocking_event));
	if (r < 0)
		cache->budget = max_size(before, cache->budget);
	if (r == -ENOSPC && cache->held_bytes > budget)
		return error_set(
			r, "views hold %s of %s, which is over a budget of %s; release them first",
			SIZE_TEXT(cache->held_bytes), device->id, SIZE_TEXT(budget));
	return r;
}

static int set_host_budget(struct gputopo_group *group, size_t bytes)
{
	struct cache *host = &group->host;
	MANAGER_LOCKED(group->manager);
	const size_t before = max_size(host->budget, group->host_budget_lowered_from);
	int r;

	if (bytes < HOST_BUDGET_LEAST)
		return error_set(-EINVAL, "a host budget of %s is too small: give at least %s",
				 SIZE_TEXT(bytes), SIZE_TEXT(HOST_BUDGET_LEAST));
	host->budget = bytes;
	group->host_budget_lowered_from = 0;
	RETRY(group->manager, r, host_pages_make_room(group, 0, &blocking_event));
	if (r < 0)
		host->budget = max_size(before, host->budget);
	backing_collect(group->manager, NULL);
	return r;
}

int gputopo_group_set_budget(struct gputopo_group *group, struct gputopo_device *device,
			     size_t bytes)
{
	int r = check(group, device);

	if (r != 0)
		return r;
	return device ? set_device_budget(group, device, bytes) : set_host_budget(group, bytes);
}

int gputopo_group_get_budget(struct gputopo_group *group, struct gputopo_device *device,
			     size_t *bytes)
{
	int r = bytes ? check(group, device) : error_null_argument();

	if (r == 0) {
		MANAGER_LOCKED(group->manager);
		struct cache *cache = &group->host;

		if (device)
			r = replicas_get_cache(group, device, &cache);
		else
			host_pages_start(group);
		if (r == 0)
			*bytes = cache->budget;
	}
	return r;
}

int gputopo_group_keep_resident(struct gputopo_group *group, struct gputopo_device *device,
				size_t typical_view)
{
	int r = device ? check(group, device) : error_null_argument();

	if (r == 0) {
		MANAGER_LOCKED(group->manager);
		struct cache *cache;

		r = replicas_get_cache(group, device, &cache);
		if (r == 0)
			r = resident_start(group, cache, typical_view);
	}
	return r;
}

int gputopo_device_set_budget(struct gputopo_device *device, size_t bytes)
{
	int r = device_check(device);

	return r < 0 ? r :
		       set_device_budget(&scheduler_of(device)->manager->own_group, device, bytes);
}

int gputopo_device_get_budget(struct gputopo_device *device, size_t *bytes)
{
	int r = device_check(device);

	return r < 0 ? r :
		       gputopo_group_get_budget(&scheduler_of(device)->manager->own_group, device,
						bytes);
}
