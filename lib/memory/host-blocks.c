/* SPDX-License-Identifier: MIT */
#include "lib/memory/host-blocks.h"

#include <search.h>

#include "lib/base/error.h"
#include "lib/memory/pinned.h"

struct host_block {
	struct gputopo_host_info pages;
	struct gputopo_device *device;
	enum block_owner owner;
};

struct host_blocks {
	pthread_mutex_t lock;
	void *tree;
};

/* Blocks never overlap, so one that overlaps the key is the match. */
static int by_range(const void *a, const void *b)
{
	const struct gputopo_host_info *first = &((const struct host_block *)a)->pages;
	const struct gputopo_host_info *second = &((const struct host_block *)b)->pages;
	uintptr_t first_base = (uintptr_t)first->base, second_base = (uintptr_t)second->base;

	if (first_base < second_base)
		return second_base - first_base < first->size ? 0 : -1;
	return first_base - second_base < second->size ? 0 : 1;
}

/* With the lock held. */
static struct host_block *find(struct host_blocks *blocks, const void *address)
{
	struct host_block key = { .pages = { .base = (void *)(uintptr_t)address, .size = 1 } };
	struct host_block **found = tfind(&key, &blocks->tree, by_range);

	return found ? *found : NULL;
}

static bool look_up(const struct gputopo_device *device, const void *address,
		    struct host_block *block)
{
	struct host_blocks *blocks = device->environment->host_blocks;
	LOCKED(&blocks->lock);
	const struct host_block *found = find(blocks, address);

	if (found)
		*block = *found;
	return found;
}

static int insert(struct host_block *block)
{
	struct host_blocks *blocks = block->device->environment->host_blocks;
	LOCKED(&blocks->lock);

	return tsearch(block, &blocks->tree, by_range) ? 0 : error_no_memory();
}

static struct host_block *take_out(struct host_blocks *blocks, const void *base,
				   enum block_owner owner)
{
	LOCKED(&blocks->lock);
	struct host_block *block = find(blocks, base);

	if (!block || block->pages.base != base || block->owner != owner)
		return NULL;
	tdelete(block, &blocks->tree, by_range);
	return block;
}

static void block_free(void *item)
{
	struct host_block *block = item;

	device_report(block->device, pinned_free(block->device, &block->pages));
	free(block);
}

int host_blocks_new(struct host_blocks **blocks)
{
	*blocks = calloc(1, sizeof(**blocks));
	if (!*blocks)
		return error_no_memory();
	pthread_mutex_init(&(*blocks)->lock, NULL);
	return 0;
}

void host_blocks_free(struct host_blocks *blocks)
{
	if (blocks)
		tdestroy(blocks->tree, block_free);
	free(blocks);
}

int host_pinned_extent(struct gputopo_device *device, const void *address, size_t *extent)
{
	const struct backend *backend = device->backend;
	struct host_block block;

	*extent = 0;
	if (look_up(device, address, &block) && block.pages.pinned &&
	    (backend->is_cpu || backend == block.device->backend))
		*extent = block.pages.size - ((uintptr_t)address - (uintptr_t)block.pages.base);
	else if (!backend->is_cpu)
		return BACKEND(device, pinned_extent, address, extent);
	return 0;
}

int host_block_new(struct gputopo_device *device, size_t size, unsigned int flags,
		   enum block_owner owner, struct gputopo_host_info *pages)
{
	struct host_block *block = calloc(1, sizeof(*block));
	int r;

	if (!block)
		return error_no_memory();
	block->device = device;
	block->owner = owner;
	r = pinned_new(device, size, flags, &block->pages);
	if (r == 0)
		r = insert(block);
	if (r < 0)
		block_free(block);
	else
		*pages = block->pages;
	return r;
}

static int not_ours(const void *pointer)
{
	return error_set(-EINVAL,
			 "%p is not from this context's gputopo_host_alloc(), or was freed",
			 pointer);
}

int host_block_free(struct gputopo_device *device, void *base, enum block_owner owner)
{
	struct host_block *block = take_out(device->environment->host_blocks, base, owner);

	if (!block)
		return not_ours(base);
	block_free(block);
	return 0;
}

int gputopo_host_alloc(struct gputopo_device *device, size_t size, unsigned int flags,
		       void **pointer)
{
	struct gputopo_host_info pages;
	int r = pointer ? device_check(device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, flags);
	if (r == 0)
		r = host_block_new(device, size, flags, OWNER_APPLICATION, &pages);
	if (r == 0)
		*pointer = pages.base;
	return r;
}

int gputopo_host_free(struct gputopo_device *device, void *pointer, struct gputopo_queue *last_use)
{
	int r = device_check(device);

	if (r < 0 || !pointer)
		return r;
	r = last_use ? gputopo_queue_finish(last_use) : 0;
	return r < 0 ? r : host_block_free(device, pointer, OWNER_APPLICATION);
}

int gputopo_host_get_info(struct gputopo_device *device, const void *pointer,
			  struct gputopo_host_info *info, size_t info_size)
{
	struct host_block block;
	int r = info ? device_check(device) : error_null_argument();

	if (r < 0)
		return r;
	if (!look_up(device, pointer, &block))
		return not_ours(pointer);
	fill_sized(info, info_size, &block.pages, sizeof(block.pages));
	return 0;
}
