/* SPDX-License-Identifier: MIT */
/* A sleep group and its allocations. */
#include "lib/sleep/group.h"

#include <search.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/context/context.h"
#include "lib/mover/file/file.h"

/* Small allocations share reservations, as they share pages in CUDA's own allocator. */
#define SMALL_MAX MIB
#define SMALL_RESERVATION (2 * MIB)
#define ALIGNMENT 512
#define ADOPTED_ALIGNMENT 16

int sleep_group_check(const struct gputopo_sleep_group *group)
{
	return group ? context_check(group->context) :
		       error_set(-EINVAL, "the sleep group is NULL");
}

static int check_awake(const struct gputopo_sleep_group *group)
{
	return group->is_asleep ? error_set(-EBUSY, "the group is asleep; wake it first") : 0;
}

static int check_device(const struct gputopo_sleep_group *group,
			const struct gputopo_device *device)
{
	int r = sleep_group_check(group);

	if (r == 0)
		r = device_check(device);
	if (r != 0)
		return r;
	if (device->environment != &group->context->environment)
		return error_set(-EINVAL, "%s was opened in another context than the sleep group's",
				 device->id);
	if (!device->backend->has_spaces)
		return error_set(
			-ENOTSUP,
			"memory on %s cannot sleep through %s, which cannot keep its addresses; open the device through CUDA",
			device->id, device->backend->name);
	return 0;
}

int gputopo_sleep_group_new(struct gputopo *context, unsigned int flags,
			    struct gputopo_sleep_group **group)
{
	AUTO_FREE struct gputopo_sleep_group *made = NULL;
	int r = group ? context_check(context) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, 0);
	if (r != 0)
		return r;
	made = calloc(1, sizeof(*made));
	r = made ? hash_key_random(&made->key) : error_no_memory();
	if (r != 0)
		return r;
	made->context = context;
	made->storage.host_limit = SIZE_MAX;
	pthread_mutex_init(&made->lock, NULL);
	*group = steal(&made);
	return 0;
}

static void free_reservation(void *reservation)
{
	reservation_free(reservation);
}

static void free_pool(void *data)
{
	struct sleep_pool *pool = data;

	store_clear(&pool->store);
	suballocator_clear(&pool->small);
	queue_free(pool->copies);
	queue_free(pool->kernels);
	free(pool);
}

void gputopo_sleep_group_free(struct gputopo_sleep_group *group)
{
	if (!group || sleep_group_check(group) < 0)
		return;
	tdestroy(group->reservations, free_reservation);
	vector_clear(&group->pools, free_pool);
	free(group->storage.folder);
	free(group);
}

/* The folder is resolved now, since the process may be in another by the time that it sleeps. */
static int resolve_folder(const char *folder, char **resolved)
{
	struct stat status;

	*resolved = realpath(folder, NULL);
	if (*resolved && stat(*resolved, &status) == 0) {
		errno = ENOTDIR;
		if (S_ISDIR(status.st_mode) && access(*resolved, W_OK | X_OK) == 0)
			return 0;
	}
	return path_fail(folder, "keep a sleeping group's file in");
}

int gputopo_sleep_group_set_storage(struct gputopo_sleep_group *group, size_t host_limit,
				    const char *folder)
{
	AUTO_FREE char *resolved = NULL;
	int r = sleep_group_check(group);

	if (r == 0 && folder)
		r = resolve_folder(folder, &resolved);
	if (r == 0) {
		LOCKED(&group->lock);

		free(group->storage.folder);
		group->storage.folder = steal(&resolved);
		group->storage.host_limit = host_limit;
	}
	return r;
}

struct sleep_pool *sleep_group_find_pool(const struct gputopo_sleep_group *group,
					 const struct gputopo_device *device)
{
	struct sleep_pool *pool = NULL;

	if (group)
		vector_foreach (pool, &group->pools)
			if (pool->device == device)
				break;
	return pool;
}

/* Kernels and streams take device memory, of which there may be none left by the first sleep. */
static int start_pool(struct sleep_pool *pool)
{
	struct gputopo_device *device = pool->device;
	int r = sleep_pool_load_kernels(pool);

	if (r >= 0 || r == -ENOMEM)
		r = BACKEND(device, space_granule, &pool->granule);
	if (r == 0)
		r = queue_new(device, &pool->copies);
	return r < 0 ? r : queue_new(device, &pool->kernels);
}

static int get_pool(struct gputopo_sleep_group *group, struct gputopo_device *device,
		    struct sleep_pool **pool)
{
	struct sleep_pool *made;
	int r;

	*pool = sleep_group_find_pool(group, device);
	if (*pool)
		return 0;
	made = calloc(1, sizeof(*made));
	if (!made)
		return error_no_memory();
	made->device = device;
	made->key = &group->key;
	list_init(&made->reservations);
	suballocator_init(&made->small);
	store_init(&made->store, device, &group->storage);
	r = start_pool(made);
	if (r == 0)
		r = vector_push(&group->pools, made);
	if (r < 0)
		free_pool(made);
	else
		*pool = made;
	return r;
}

/* Reservations never overlap, so one that overlaps the key is the match. */
static int by_range(const void *a, const void *b)
{
	const struct reservation *first = a, *second = b;

	if ((uintptr_t)first->base + first->size <= (uintptr_t)second->base)
		return -1;
	return (uintptr_t)second->base + second->size <= (uintptr_t)first->base;
}

/* A failure frees the reservation. */
static int enlist(struct gputopo_sleep_group *group, struct reservation *reservation)
{
	struct reservation **found = tsearch(reservation, &group->reservations, by_range);

	if (found && *found == reservation) {
		list_append(&reservation->pool->reservations, &reservation->entry);
		return 0;
	}
	reservation_free(reservation);
	return found ? error_set(-EBUSY, "the memory overlaps some that the group has, from %p",
				 (void *)(*found)->base) :
		       error_no_memory();
}

static int add_small_reservation(struct gputopo_sleep_group *group, struct sleep_pool *pool)
{
	struct reservation *made;
	int r = reservation_new(pool, SMALL_RESERVATION, &made);

	if (r != 0)
		return r;
	r = block_map_init(&made->map, made->size);
	if (r == 0)
		r = suballocator_add(&pool->small, &made->map, made->size);
	if (r == 0)
		return enlist(group, made);
	reservation_free(made);
	return r;
}

static char *address_of(const struct block *block)
{
	return container_of(block->map, struct reservation, map)->base + block->offset;
}

static int allocate(struct gputopo_sleep_group *group, struct gputopo_device *device, size_t size,
		    void **pointer)
{
	LOCKED(&group->lock);
	struct reservation *made;
	struct sleep_pool *pool;
	struct block *block;
	int r = check_awake(group);

	if (r == 0)
		r = get_pool(group, device, &pool);
	if (r != 0)
		return r;
	if (size > SMALL_MAX) {
		r = reservation_new(pool, size, &made);
		if (r == 0 && (r = enlist(group, made)) == 0)
			*pointer = made->base;
		return r;
	}
	do
		r = suballocator_take(&pool->small, round_up(size, ALIGNMENT), &block);
	while (r == 0 && !block && (r = add_small_reservation(group, pool)) == 0);
	if (r == 0)
		*pointer = address_of(block);
	return r;
}

int gputopo_sleep_group_alloc(struct gputopo_sleep_group *group, struct gputopo_device *device,
			      size_t size, unsigned int flags, void **pointer)
{
	int r = pointer ? check_device(group, device) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, 0);
	if (r == 0)
		r = error_check_allocation(size, 0);
	if (r == 0 && (r = allocate(group, device, size, pointer)) < 0)
		return error_set(r, "cannot allocate %s that can sleep on %s: %s", SIZE_TEXT(size),
				 device->id, error_message());
	return r;
}

int gputopo_sleep_group_adopt(struct gputopo_sleep_group *group, struct gputopo_device *device,
			      void *pointer, size_t size)
{
	int r = pointer ? check_device(group, device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, 0);
	if (r == 0 && ((uintptr_t)pointer % ADOPTED_ALIGNMENT || size > HEAP_SIZE_MAX))
		r = error_set(-EINVAL,
			      "adopted memory must start at a multiple of %d, and be under 1 PiB",
			      ADOPTED_ALIGNMENT);
	/* The driver knows only the extent of one mapping, so the two ends are checked. */
	if (r == 0)
		r = BACKEND(device, memory_check, pointer, 1);
	if (r == 0)
		r = BACKEND(device, memory_check, (char *)pointer + size - 1, 1);
	if (r == 0) {
		LOCKED(&group->lock);
		struct reservation *made;
		struct sleep_pool *pool;

		if ((r = check_awake(group)) == 0 && (r = get_pool(group, device, &pool)) == 0 &&
		    (r = reservation_adopt(pool, pointer, size, &made)) == 0)
			r = enlist(group, made);
	}
	return r;
}

/* An allocation is a block of a reservation, or with no block all of it. */
struct allocation {
	struct reservation *reservation;
	struct block *block;
	char *base;
};

static bool find(struct gputopo_sleep_group *group, const void *address, struct allocation *found)
{
	const struct reservation key = { (char *)(uintptr_t)address, 1 };
	struct reservation **entry = tfind(&key, &group->reservations, by_range);

	if (!entry)
		return false;
	*found = (struct allocation){ *entry, NULL, (*entry)->base };
	if (!(*entry)->map.first)
		return true;
	found->block = block_map_find(&(*entry)->map, (size_t)(key.base - found->base));
	found->base = address_of(found->block);
	return !found->block->heap;
}

static int release(struct gputopo_sleep_group *group, void *pointer)
{
	LOCKED(&group->lock);
	struct allocation found;
	struct sleep_pool *pool;

	if (!find(group, pointer, &found) || found.base != pointer)
		return error_set(
			-EINVAL,
			"%p is not the start of an allocation of the sleep group, or was released already",
			pointer);
	pool = found.reservation->pool;
	if (found.block && !block_is_whole_slab(heap_put(&pool->small.heap, found.block)))
		return 0;
	tdelete(found.reservation, &group->reservations, by_range);
	reservation_free(found.reservation);
	store_trim(&pool->store);
	return 0;
}

int gputopo_sleep_group_release(struct gputopo_sleep_group *group, void *pointer)
{
	int r = sleep_group_check(group);

	return r != 0 || !pointer ? r : release(group, pointer);
}

int gputopo_sleep_group_contains(struct gputopo_sleep_group *group, const void *address)
{
	int r = sleep_group_check(group);

	if (r == 0) {
		LOCKED(&group->lock);
		struct allocation found;

		r = find(group, address, &found);
	}
	return r;
}

int gputopo_sleep_group_drop_copy(struct gputopo_sleep_group *group)
{
	int r = sleep_group_check(group);

	if (r == 0) {
		LOCKED(&group->lock);
		struct sleep_pool *pool;

		if ((r = check_awake(group)) == 0)
			vector_foreach (pool, &group->pools)
				sleep_pool_drop_copy(pool);
	}
	return r;
}

static void count(struct sleep_pool *pool, struct gputopo_sleep_stats *stats)
{
	span_foreach (span, pool) {
		stats->bytes += span->span.size;
		stats->bytes_asleep += span->is_asleep ? span->span.size : 0;
	}
	stats->host_bytes += pool->store.host_bytes;
	stats->file_bytes += store_file_bytes(&pool->store);
	stats->bytes_saved += pool->last.bytes_saved;
	stats->bytes_unchanged += pool->last.bytes_unchanged;
	stats->bytes_zero += pool->last.bytes_zero;
	stats->bytes_downloaded += pool->last.bytes_downloaded;
	stats->bytes_uploaded += pool->last.bytes_uploaded;
}

int gputopo_sleep_group_get_stats(struct gputopo_sleep_group *group, struct gputopo_device *device,
				  struct gputopo_sleep_stats *stats, size_t stats_size)
{
	int r = stats ? sleep_group_check(group) : error_null_argument();

	if (r == 0) {
		LOCKED(&group->lock);
		struct gputopo_sleep_stats own = { group->is_asleep };
		struct sleep_pool *pool;

		vector_foreach (pool, &group->pools)
			if (!device || pool->device == device)
				count(pool, &own);
		fill_sized(stats, stats_size, &own, sizeof(own));
	}
	return r;
}
