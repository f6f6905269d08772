/* SPDX-License-Identifier: MIT */
#include "lib/sleep/store.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/task-queue.h"
#include "lib/base/text.h"
#include "lib/base/thread.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/memory/pools.h"
#include "sysfs-probe/headroom.h"

/* Unpinning one holds up the process's launches for about 2 ms. */
#define SLAB_SIZE (64 * MIB)
#define SLAB_UNIT (2 * MIB)
/* Slabs are freed at this rate, which leaves the driver to the program most of the time. */
#define FREED_BYTES_PER_MICROSECOND 10000
/* With a file, this much host memory is left for the program and for staging the writes. */
#define HOST_RESERVE (256 * MIB)
#define FILE_SIZE_MAX ((size_t)1 << 43)

struct host_slab {
	struct pages pages;
	struct block_map map;
	struct gputopo_device *device;
	size_t size, reserve;
	struct task_queue *pinner; /* if it is pinned ahead of time */
	bool is_pinned; /* by that */
	struct release release; /* its entry is in the store until the slab is retired */
};

static struct host_slab *slab_of(const struct block *block)
{
	return container_of(block->map, struct host_slab, map);
}

char *store_address(const struct block *block)
{
	return slab_of(block)->pages.base + block->offset;
}

bool store_is_pinned(const struct block *block)
{
	return slab_of(block)->pages.kind != GPUTOPO_KIND_PAGEABLE;
}

void store_init(struct store *store, struct gputopo_device *device, struct storage *storage)
{
	store->device = device;
	store->storage = storage;
	suballocator_init(&store->on_host);
	suballocator_init(&store->in_file);
	list_init(&store->slabs);
}

void store_clear(struct store *store)
{
	store_trim(store);
	suballocator_clear(&store->on_host);
	suballocator_clear(&store->in_file);
}

/*
 * Only one thread pauses for a device at a time. A second joins in only when somebody waits for the
 * memory, and the slabs then go at full speed.
 */
static void free_slab(struct release *release)
{
	static _Atomic(uint64_t) pausing;
	AUTO_FREE struct host_slab *slab = container_of(release, struct host_slab, release);
	const uint64_t bit = slab->device->bit;

	pinned_free(&slab->pages);
	if (!slab->device->backend->frees_when_idle || !background_enter())
		return;
	if (!(atomic_fetch_or(&pausing, bit) & bit)) {
		usleep((useconds_t)(slab->size / FREED_BYTES_PER_MICROSECOND));
		pausing &= ~bit;
	}
	background_leave();
}

static size_t left_of_limit(const struct storage *storage)
{
	return storage->host_limit - min_size(storage->host_limit, storage->host_bytes);
}

static int refuse_over_limit(const struct storage *storage, size_t size)
{
	return error_set(-ENOMEM, "cannot have %s of host memory: the group's limit has %s left",
			 SIZE_TEXT(size), SIZE_TEXT(left_of_limit(storage)));
}

static int charge(struct storage *storage, size_t size)
{
	size_t before = storage->host_bytes;

	while (range_fits(before, size, storage->host_limit))
		if (atomic_compare_exchange_weak(&storage->host_bytes, &before, before + size))
			return 0;
	return refuse_over_limit(storage, size);
}

/* A slab that got no pages has nothing for the reaper. */
static void retire(struct store *store, struct host_slab *slab)
{
	store->storage->host_bytes -= slab->size;
	store->has_retired = true;
	if (slab->pages.base)
		reaper_add(&pools_of(store->device)->reaper, &slab->release);
	else
		free(slab);
}

static int install(struct store *store, struct host_slab *slab)
{
	int r = suballocator_add(&store->on_host, &slab->map, slab->size);

	if (r < 0) {
		retire(store, slab);
		return r;
	}
	list_append(&store->slabs, &slab->release.entry);
	store->host_bytes += slab->size;
	return 0;
}

static int make_slab(struct store *store, size_t size, struct host_slab **slab)
{
	AUTO_FREE struct host_slab *made = calloc(1, sizeof(*made));
	int r = made ? charge(store->storage, size) : error_no_memory();

	if (r < 0)
		return r;
	made->device = store->device;
	made->size = size;
	made->reserve = store->storage->folder ? HOST_RESERVE : 0;
	made->release.run = free_slab;
	*slab = steal(&made);
	return 0;
}

static int check_headroom(size_t size)
{
	int r = headroom_claim(size);

	if (r == 0)
		headroom_settle(size);
	return r;
}

static int pin(struct host_slab *slab, unsigned int flags)
{
	struct gputopo_device *device = slab->device;

	if (slab->reserve && headroom_now().bytes < slab->size + slab->reserve)
		return error_no_memory();
	return pools_new_pages(device, device->node, slab->size,
			       flags | (wants_strict(device, 0) ? GPUTOPO_STRICT : 0),
			       &slab->pages);
}

/* A failure is no error, since pin_now() tries again if need be. */
static int pin_if_room(void *data)
{
	struct host_slab *slab = data;

	slab->is_pinned = pin(slab, PINNED_IF_ROOM) == 0;
	return 0;
}

static int pin_now(struct store *store, size_t size)
{
	struct host_slab *slab;
	int r = make_slab(store, size, &slab);

	if (r != 0)
		return r;
	r = pin(slab, 0);
	if (r == 0)
		return install(store, slab);
	retire(store, slab);
	return r;
}

static int start_pinning(struct store *store, size_t size)
{
	struct host_slab *slab;
	int r = make_slab(store, size, &slab);

	if (r != 0)
		return r;
	r = task_start_alone(store->device->environment->workers, pin_if_room, slab, &slab->pinner);
	if (r < 0) {
		retire(store, slab);
		return r;
	}
	store->ahead[store->started++ % STORE_SLABS_AHEAD] = slab;
	store->bytes_ahead += size;
	return 0;
}

static void await_pinning(struct store *store)
{
	struct host_slab *slab = store->ahead[store->arrived++ % STORE_SLABS_AHEAD];
	bool pinned;

	task_queue_free(slab->pinner);
	pinned = slab->is_pinned;
	store->bytes_ahead -= slab->size;
	if (!pinned)
		retire(store, slab);
	store->stops_pinning_ahead |= !pinned || install(store, slab) < 0;
}

static bool is_slab(const struct release *release, const void *most)
{
	const struct host_slab *slab = container_of(release, struct host_slab, release);

	return release->run == free_slab && slab->size <= *(const size_t *)most &&
	       !slab->pages.by_chance;
}

/* The slabs of a group that has just woken may not have been freed yet. */
static bool reclaim(struct store *store)
{
	struct reaper *reaper = &pools_of(store->device)->reaper;
	const size_t most = left_of_limit(store->storage);
	struct release *release = reaper_reclaim(reaper, is_slab, &most);
	struct host_slab *slab;

	if (!release)
		return false;
	slab = container_of(release, struct host_slab, release);
	if (charge(store->storage, slab->size) == 0)
		return install(store, slab) == 0;
	reaper_add(reaper, release);
	store->has_retired = true;
	return false;
}

/* The next blocks are likely to be as large as this one, so little is left over at a slab's end. */
static size_t slab_size_for(size_t block_size)
{
	return round_up(round_up(SLAB_SIZE, block_size), SLAB_UNIT);
}

static void provide_for(struct store *store, size_t size, size_t expected)
{
	const size_t slab_size = slab_size_for(size);

	while (!store->stops_pinning_ahead &&
	       store->on_host.heap.free_bytes + store->bytes_ahead + slab_size <= expected &&
	       store->started - store->arrived < STORE_SLABS_AHEAD)
		if (!reclaim(store))
			store->stops_pinning_ahead = start_pinning(store, slab_size) < 0;
}

static int grow(struct store *store, size_t size, size_t expected)
{
	const size_t wanted = min_size(min_size(round_up(expected, SLAB_UNIT), slab_size_for(size)),
				       left_of_limit(store->storage) / SLAB_UNIT * SLAB_UNIT);
	int r = -ENOMEM;

	if (store->arrived < store->started) {
		await_pinning(store);
		return 0;
	}
	if (reclaim(store))
		return 0;
	if (wanted > size)
		r = pin_now(store, wanted);
	return r == -ENOMEM ? pin_now(store, size) : r;
}

static int advise(int result)
{
	return error_set(result, "%s; free some, or give a folder for what does not fit",
			 error_message());
}

int store_take(struct store *store, size_t size, size_t expected, struct block **block)
{
	int r;

	size = round_up(size, page_size());
	provide_for(store, size, expected);
	while ((r = suballocator_take(&store->on_host, size, block)) == 0 && !*block &&
	       !store->is_full) {
		r = grow(store, size, expected);
		if (r == -ENOMEM && store->storage->folder)
			store->is_full = true;
		else if (r < 0)
			return r == -ENOMEM ? advise(r) : r;
	}
	return r;
}

int store_check_room(struct store *store, size_t size)
{
	size -= min_size(size, store->on_host.heap.free_bytes);
	if (!size || (store->storage->folder && size <= headroom_now().bytes))
		return 0;
	/* A copy that is being freed, and what the pools hold idle, count as room. */
	if (size > headroom_now().bytes)
		pools_relieve(store->device->environment);
	if (store->storage->folder)
		return 0;
	if (size > left_of_limit(store->storage))
		return advise(refuse_over_limit(store->storage, size));
	return size > headroom_now().bytes && check_headroom(size) < 0 ? advise(-ENOMEM) : 0;
}

/* Some file systems cannot make a file without a name. */
static int create_private(const char *folder)
{
	char path[PATH_MAX];
	int fd = open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
		return fd;
	snprintf(path, sizeof(path), "%s/.gputopo-sleep-XXXXXX", folder);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	return fd;
}

static int open_file(struct store *store)
{
	AUTO_CLOSE const int fd = create_private(store->storage->folder);
	int r = fd < 0 ? path_fail(store->storage->folder, "make a file in") :
			 file_wrap(store->device->environment, fd, &store->file);

	if (r == 0 && (r = suballocator_add(&store->in_file, &store->file_map, FILE_SIZE_MAX)) < 0)
		file_drop(steal(&store->file));
	return r;
}

int store_take_in_file(struct store *store, size_t size, struct block **block)
{
	int r = store->file ? 0 : open_file(store);

	if (r == 0 && store->file->is_in_memory && check_headroom(size + HOST_RESERVE) < 0)
		return error_set(-ENOMEM,
				 "%s, and %.400s is in memory too; give a folder on a disk",
				 error_message(), store->storage->folder);
	if (r == 0)
		r = suballocator_take(&store->in_file, round_up(size, FILE_ALIGNMENT), block);
	return r == 0 && !*block ? error_set(-EFBIG, "the saved copy is too large for one file") :
				   r;
}

void store_give_back(struct store *store, struct block *block)
{
	heap_put(store_is_in_file(store, block) ? &store->in_file.heap : &store->on_host.heap,
		 block);
}

size_t store_file_bytes(const struct store *store)
{
	return store->file ? FILE_SIZE_MAX - store->in_file.heap.free_bytes : 0;
}

void store_trim(struct store *store)
{
	while (store->arrived < store->started)
		await_pinning(store);
	store->started = store->arrived = 0;
	store->stops_pinning_ahead = store->is_full = false;

	list_foreach (entry, &store->slabs) {
		struct host_slab *slab = container_of(entry, struct host_slab, release.entry);

		if (!suballocator_slab_is_empty(&slab->map))
			continue;
		suballocator_remove(&slab->map);
		list_remove(entry);
		store->host_bytes -= slab->size;
		retire(store, slab);
	}
	if (store->has_retired)
		reaper_start(&pools_of(store->device)->reaper, false);
	store->has_retired = false;
	if (store->file && suballocator_slab_is_empty(&store->file_map)) {
		suballocator_remove(&store->file_map);
		file_drop(steal(&store->file));
	}
}
