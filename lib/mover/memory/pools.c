/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/pools.h"

#include "lib/base/error.h"
#include "sysfs-probe/headroom.h"

const char *kind_name(enum gputopo_memory_kind kind)
{
	static const char *const names[] = { "pageable",  "pinned", "write-combined",
					     "zero-copy", "device", "cpu-visible" };

	return names[kind];
}

static int find_or_add(struct pools *pools, enum gputopo_memory_kind kind, int node,
		       struct pool **found)
{
	LOCKED(&pools->lock);
	int r;

	pool_foreach (pool, pools) {
		if (pool->kind == kind && pool->node == node) {
			*found = pool;
			return 0;
		}
	}
	r = pool_new(&pools->device, kind, node, &pools->due, &pools->reaper, found);
	if (r < 0)
		return r;
	(*found)->next = pools->all;
	pools->all = *found;
	return 0;
}

/* With one node to use, interleaving is that node. */
static int resolve_interleaved(const struct gputopo_topology *topology)
{
	const struct cpuset allowed = headroom_allowed_nodes();
	const struct gputopo_node *node;
	int only = UNKNOWN;

	vector_foreach (node, &topology->nodes)
		if (node_has_host_memory(node) && cpuset_has(&allowed, node->id))
			only = only == UNKNOWN ? node->id : GPUTOPO_NODE_INTERLEAVED;
	return only;
}

int pools_start(struct pools *pools)
{
	struct gputopo_device *device = &pools->device;
	int r = reaper_init(&pools->reaper, device);

	pools->interleaved = resolve_interleaved(device->environment->topology);
	pools->due = UINT64_MAX;
	pthread_mutex_init(&pools->lock, NULL);
	if (r == 0)
		r = find_or_add(pools, GPUTOPO_KIND_DEVICE, device->node, &pools->on_device);
	return r < 0 ? r : find_or_add(pools, GPUTOPO_KIND_PINNED, device->node, &pools->pinned);
}

void pools_stop(struct pools *pools)
{
	reaper_clear(&pools->reaper);
	for (struct pool *pool = pools->all, *next; pool; pool = next) {
		next = pool->next;
		pool_free(pool);
	}
}

/* A device's own memory is no help to the host, unless it is the host's. */
void pools_relieve(const struct environment *environment)
{
	device_foreach (device, environment)
		pool_foreach (pool, pools_of(device))
			if (pool->kind != GPUTOPO_KIND_DEVICE || device->traits.is_unified)
				device_report(device, pool_trim(pool));
}

void pools_release(struct gputopo_device *device, struct release *release)
{
	reaper_add(&pools_of(device)->reaper, release);
	pools_of(device)->due = 0;
}

int pools_resolve(struct gputopo_device *device, enum gputopo_memory_kind kind, int *node)
{
	int r = device_check(device);

	if (r != 0)
		return r;
	if (kind <= GPUTOPO_KIND_PAGEABLE || kind > GPUTOPO_KIND_CPU_VISIBLE)
		return error_set(-EINVAL, "%d is not a kind of memory that the library gives",
				 (int)kind);
	if (*node != GPUTOPO_NODE_NEAR && kind > GPUTOPO_KIND_WRITE_COMBINED)
		return error_set(-EINVAL, "%s memory has no node to choose; give GPUTOPO_NODE_NEAR",
				 kind_name(kind));
	if (*node == GPUTOPO_NODE_NEAR)
		*node = device->node;
	else if (*node == GPUTOPO_NODE_INTERLEAVED)
		*node = pools_of(device)->interleaved;
	else if (!topology_find_node(device->environment->topology, *node))
		return error_set(-EINVAL, "there is no NUMA node %d; gpu-topo show lists them",
				 *node);
	return 0;
}

int pools_get(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
	      struct pool **pool)
{
	int r = pools_resolve(device, kind, &node);

	if (r == 0 && kind == GPUTOPO_KIND_CPU_VISIBLE)
		r = error_set(
			-EINVAL,
			"cpu-visible memory has a limit, but no pool; use GPUTOPO_KIND_DEVICE");
	return r != 0 ? r : find_or_add(pools_of(device), kind, node, pool);
}

void pools_tend(struct pools *pools)
{
	pools->due = UINT64_MAX;
	pools->reaper.was_refused = false;
	pool_foreach (pool, pools)
		pool_tend(pool);
	if (!reaper_has_work(&pools->reaper))
		return;
	if (task_queue_is_empty(pools->reaper.task_queue) && reaper_has_idle_moment(&pools->reaper))
		reaper_start(&pools->reaper, false);
	arena_lower_due(&pools->pinned->group, arena_clock() + 1);
}

int pools_new_pages(struct gputopo_device *device, int node, size_t size, unsigned int flags,
		    struct pages *pages)
{
	int r;

	*pages = (struct pages){
		.size = size, .kind = GPUTOPO_KIND_PINNED, .node = node, .device = device
	};
	r = pinned_new(pages, flags);
	pools_of(device)->pinned->fallbacks += r == 0 && pages->fell_back;
	return r;
}

int gputopo_pool_reserve(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			 size_t size)
{
	struct pool *pool;
	int r = pools_get(device, kind, node, &pool);

	if (r == 0)
		r = error_check_allocation(size, 0);
	return r != 0 ? r : pool_reserve(pool, size, wants_strict(device, 0));
}

int gputopo_pool_trim(struct gputopo_device *device)
{
	int r = device_check(device);

	if (r != 0)
		return r;
	pool_foreach (pool, pools_of(device))
		if (r == 0)
			r = pool_trim(pool);
	return r;
}

int gputopo_pool_get_stats(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			   struct gputopo_pool_stats *stats, size_t stats_size)
{
	struct gputopo_pool_stats own;
	struct pool *pool;
	int r = stats ? pools_get(device, kind, node, &pool) : error_null_argument();

	if (r != 0)
		return r;
	pool_tend(pool);
	own = pool_stats(pool);
	fill_sized(stats, stats_size, &own, sizeof(own));
	return 0;
}

/* The calls below tend the pools, since the device may now be idle or its memory wanted. */
static int tend_after(struct gputopo_device *device, int result)
{
	if (result >= 0 && pools_of(device)->reaper.was_refused)
		pools_tend(pools_of(device));
	return result;
}

int gputopo_queue_finish(struct gputopo_queue *queue)
{
	int r = queue_drain(queue);

	return r != 0 ? r : tend_after(queue->device, task_queue_take_failure(queue->task_queue));
}

int gputopo_event_wait(struct gputopo_event *event)
{
	int r = event ? device_check(event->device) : error_null_argument();

	return r != 0 ? r : tend_after(event->device, event_wait(event));
}

int gputopo_device_get_free_memory(struct gputopo_device *device, size_t *bytes)
{
	int r = bytes ? device_check(device) : error_null_argument();

	if (r != 0)
		return r;
	pools_tend(pools_of(device));
	return device_free_memory(device, bytes);
}
