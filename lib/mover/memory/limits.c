/* SPDX-License-Identifier: MIT */
/* How much of each kind of memory can be had now, and what stops more. */
#include "lib/base/error.h"
#include "lib/mover/memory/pools.h"
#include "sysfs-probe/headroom.h"

static struct headroom plus(struct headroom room, size_t idle)
{
	room.bytes += min_size(idle, SIZE_MAX - room.bytes);
	return room;
}

/* Returns what all pools would give back to the host on that node, or with UNKNOWN on any. */
static size_t idle_on_host(const struct environment *environment, int node)
{
	size_t idle = 0;

	device_foreach (device, environment)
		pool_foreach (pool, pools_of(device))
			if ((pool->kind != GPUTOPO_KIND_DEVICE || device->traits.is_unified) &&
			    (node == UNKNOWN || pool->node == node))
				idle += pool_idle_bytes(pool);
	return idle;
}

static struct headroom room_on_host(const struct gputopo_device *device,
				    enum gputopo_memory_kind kind, int node)
{
	const struct registry *registry = device->environment->registry;
	size_t idle = idle_on_host(device->environment, UNKNOWN), charged = registry_charged();
	struct headroom room = { 0 };

	if (pinned_check_kind(device, kind, &room.bound) < 0)
		return room;
	room = (struct headroom){ registry->cap - min_size(registry->cap,
							   charged - min_size(charged, idle)),
				  GPUTOPO_BOUND_CAP };
	room = headroom_lesser(room, plus(headroom_now(), idle));
	if (node >= 0 && device->environment->topology->nodes.count > 1)
		room = headroom_lesser(room, plus(headroom_of_node(node),
						  idle_on_host(device->environment, node)));
	return room;
}

static int room_on_device(struct gputopo_device *device, enum gputopo_memory_kind kind,
			  struct headroom *room)
{
	size_t idle = pool_idle_bytes(pools_of(device)->on_device);
	int r = BACKEND(device, free_memory, &room->bytes);
	int64_t number;

	room->bound = GPUTOPO_BOUND_DEVICE;
	/* OpenCL does not know what others have taken, but the card's management driver does. */
	number = device->backend->has_handles && device->accel && device->accel->pci ?
			 gputopo_accel_get_number(device->accel, GPUTOPO_FIELD_MEMORY_AVAILABLE) :
			 UNKNOWN;
	if (number >= 0)
		room->bytes = min_size(room->bytes, (size_t)number);
	if (device->traits.is_unified)
		*room = device->backend->is_cpu ? headroom_now() :
						  headroom_lesser(*room, headroom_now());
	*room = plus(*room, idle);
	if (r < 0 || kind != GPUTOPO_KIND_CPU_VISIBLE || device->traits.is_unified)
		return r;
	number = gputopo_accel_get_number(device->accel, GPUTOPO_FIELD_BAR);
	if (number < 0)
		return error_set(-ENODATA, "the size of the BAR of %s is unknown", device->id);
	*room = headroom_lesser(*room, (struct headroom){ (size_t)number, GPUTOPO_BOUND_BAR });
	return 0;
}

int gputopo_device_get_limit(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			     struct gputopo_limit *limit, size_t limit_size)
{
	struct gputopo_limit own;
	struct headroom room;
	size_t alignment;
	int r = limit ? pools_resolve(device, kind, &node) : error_null_argument();

	if (r != 0)
		return r;
	pools_tend(pools_of(device));
	task_queue_finish(pools_of(device)->reaper.task_queue);
	if (kind < GPUTOPO_KIND_DEVICE)
		room = room_on_host(device, kind, node);
	else
		r = room_on_device(device, kind, &room);
	if (r < 0)
		return r;
	/* A card's driver takes whole pages of 2 MiB, and a few for itself. */
	alignment = max_size(slab_alignment(device), page_size());
	own = (struct gputopo_limit){ room.bytes, min_size(room.bytes, device->traits.largest),
				      room.bound };
	if (kind >= GPUTOPO_KIND_DEVICE && !device->traits.is_unified && own.largest == room.bytes)
		own.largest -= min_size(own.largest, 8 * MIB);
	own.largest -= own.largest % alignment;
	fill_sized(limit, limit_size, &own, sizeof(own));
	return 0;
}
