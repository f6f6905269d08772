/* SPDX-License-Identifier: MIT */
/* Host memory: allocating, pinning and mapping it, and telling what any pointer is. */
#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/mover/memory/buffer.h"
#include "lib/mover/memory/placement.h"
#include "lib/mover/memory/pools.h"
#include "sysfs-probe/headroom.h"

/* A large mapping is whole granules, as the drivers' own are, so that it ends in a huge page. */
#define GRANULE (2 * MIB)

static int allocate(struct pool *pool, size_t size, unsigned int flags, void **pointer)
{
	struct gputopo_device *device = pool->group.device;
	struct gputopo_buffer *block;
	int r = pointer ? error_check_allocation(size, flags) :
			  error_set(-EINVAL, "the place for the pointer is NULL");

	if (r == 0)
		r = pool_take(pool, NULL, size, wants_strict(device, flags), &block);
	if (r == 0)
		*pointer = buffer_host_address(block);
	return r;
}

int gputopo_host_alloc(struct gputopo_device *device, size_t size, unsigned int flags,
		       void **pointer)
{
	int r = device_check(device);

	return r != 0 ? r : allocate(pools_of(device)->pinned, size, flags, pointer);
}

int gputopo_host_alloc_on(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
			  size_t size, unsigned int flags, void **pointer)
{
	struct pool *pool;
	int r = pools_get(device, kind, node, &pool);

	if (r == 0 && pool_is_for_buffers(pool))
		r = error_set(-EINVAL, "%s memory is a buffer; use gputopo_buffer_new()",
			      kind_name(kind));
	return r != 0 ? r : allocate(pool, size, flags, pointer);
}

int gputopo_host_free(struct gputopo_device *device, void *pointer, struct gputopo_queue *last_use)
{
	return gputopo_host_free_after(device, pointer, &last_use, last_use != NULL);
}

int gputopo_host_free_after(struct gputopo_device *device, void *pointer,
			    struct gputopo_queue *const *last_uses, size_t count)
{
	CLEANUP(last_uses_clear) struct last_uses uses = { false };
	int r = device_check(device);

	if (r == 0 && pointer && count)
		r = last_uses_mark(device, NULL, last_uses, count, &uses);
	if (r != 0 || !pointer)
		return r;
	pool_foreach (pool, pools_of(device)) {
		if (!pool_is_for_buffers(pool) && pool_give_back(pool, pointer, &uses)) {
			pools_tend_if_due(pools_of(device));
			return 0;
		}
	}
	return error_set(-EINVAL, "%p is not from gputopo_host_alloc() for %s, or was freed",
			 pointer, device->id);
}

int gputopo_host_pin(struct gputopo_device *device, void *pointer, size_t size, unsigned int flags)
{
	AUTO_FREE struct pages *pages = NULL;
	int r = pointer ? device_check(device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, flags);
	if (r == 0 && size > UINTPTR_MAX - (uintptr_t)pointer)
		r = error_set(-ERANGE, "%zu bytes from %p pass the end of memory", size, pointer);
	if (r != 0)
		return r;
	pages = malloc(sizeof(*pages));
	if (!pages)
		return error_no_memory();
	*pages = (struct pages){ pointer,
				 size,
				 GPUTOPO_KIND_PINNED,
				 device->node,
				 .device = device,
				 .owner = OWNER_APPLICATION,
				 .is_read_only = !page_is_writable(pointer) ||
						 !page_is_writable((char *)pointer + size - 1) };
	r = pinned_adopt(pages, wants_strict(device, flags) ? GPUTOPO_STRICT : 0);
	if (r < 0)
		return r;
	pools_of(device)->pinned->fallbacks += pages->fell_back;
	steal(&pages);
	return 0;
}

int gputopo_host_unpin(struct gputopo_device *device, void *pointer, struct gputopo_queue *last_use)
{
	struct pages *pages;
	int r = device_check(device);

	if (r == 0 && last_use)
		r = queue_drain(last_use);
	if (r != 0)
		return r;
	pages = registry_take(device, pointer);
	if (!pages)
		return error_set(-EINVAL,
				 "%p was not given to gputopo_host_pin(), or is unpinned already",
				 pointer);
	pinned_drop_adopted(pages);
	return 0;
}

static size_t mapped_size(size_t size)
{
	return round_up(size, size >= GRANULE ? GRANULE : page_size());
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
		r = pinned_place(&pages,
				 flags | (wants_strict(device, flags) ? GPUTOPO_STRICT : 0));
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

static bool find_in_pools(const struct gputopo_device *device, const void *pointer,
			  struct gputopo_pointer_info *info)
{
	pool_foreach (pool, pools_of(device))
		if (pool_find(pool, pointer, info))
			return true;
	return false;
}

/* Also gives the node that the memory was meant for. */
static int identify(struct gputopo_device *device, const void *pointer,
		    struct gputopo_pointer_info *info, int *wanted)
{
	struct pointer_kind kind = { false };
	struct pages pages;
	int r;

	if (registry_find(device, pointer, &pages)) {
		*wanted = pages.node;
		if (pages.owner != OWNER_POOL)
			*info = (struct gputopo_pointer_info){ .is_ours = true,
							       .base = pages.base,
							       .size = pages.size };
		else if (!find_in_pools(pages.device, pointer, info))
			return error_set(
				-EINVAL,
				"%p is in the library's memory, but is not allocated; it may have been freed",
				pointer);
		info->kind =
			pages_are_pinned_for(&pages, device) ? pages.kind : GPUTOPO_KIND_PAGEABLE;
		return 0;
	}
	if (find_in_pools(device, pointer, info))
		return 0;
	r = device->backend->knows_pointers ? BACKEND(device, classify, pointer, &kind) : 0;
	if (kind.is_device || kind.is_pinned) {
		info->kind = kind.is_device ? GPUTOPO_KIND_DEVICE : GPUTOPO_KIND_PINNED;
		info->size = kind.extent;
	}
	return r;
}

int gputopo_pointer_get_info(struct gputopo_device *device, const void *pointer,
			     struct gputopo_pointer_info *info, size_t info_size)
{
	struct gputopo_pointer_info own = { GPUTOPO_KIND_PAGEABLE, false,
					    (void *)(uintptr_t)pointer };
	int wanted, r = info ? device_check(device) : error_null_argument();

	if (r != 0)
		return r;
	wanted = device->node;
	r = identify(device, pointer, &own, &wanted);
	if (r < 0)
		return r;
	own.numa_node = UNKNOWN;
	if (own.kind != GPUTOPO_KIND_DEVICE || device->backend->is_cpu) {
		own.numa_node = pages_locate(own.base, max_size(own.size, 1));
		own.placement = placement_of(device, wanted, own.numa_node);
	}
	/* A block of one page cannot be on several nodes. */
	if (wanted == GPUTOPO_NODE_INTERLEAVED && own.size <= page_size())
		own.placement = GPUTOPO_PLACEMENT_UNKNOWN;
	fill_sized(info, info_size, &own, sizeof(own));
	return 0;
}
