/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/pool.h"

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/base/thread.h"

/* A new slab is at least this share of what its arena holds, so that large pools have few seams. */
#define GROWTH_SHARE 16
#define GROWTH_MAX (256 * MIB)

/*
 * A thread grows its own arena, rather than share another's, while the pool holds less than this
 * many tenths of the most that has been live, and the slack.
 */
#define HOLDING_TENTHS 15
#define HOLDING_SLACK (12 * MIB)
/* A slab that has been idle for less is likely to be wanted again by its own thread. */
#define STEAL_AFTER_MILLISECONDS 20

/*
 * Where a queue cannot be asked whether it is idle, a fence on one that is takes at most this long.
 */
#define FENCE_SECONDS 0.002

static struct arena *next_arena(const struct pool *pool, const struct arena *before)
{
	for (size_t number = before ? before->free_lists.number + 1 : 0; number < ARENAS_MAX;
	     number++)
		if (pool->arenas[number])
			return pool->arenas[number];
	return NULL;
}

#define arena_foreach(each, pool) \
	for (struct arena *each = next_arena(pool, NULL); each; each = next_arena(pool, each))

int pool_new(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
	     _Atomic(uint64_t) *due, struct reaper *reaper, struct pool **pool)
{
	const struct settings *settings = &device->environment->settings;
	struct pool *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->group = (struct arena_group){ device, settings->statistics || settings->report,
					    settings->pool_max, due, settings->idle_timeout };
	made->kind = kind;
	made->node = node;
	made->alignment = slab_alignment(device);
	made->reaper = reaper;
	if (settings->pooling)
		made->pooled_max = settings->keep_oversize ? SIZE_MAX : settings->thresholds[2];
	pthread_mutex_init(&made->lock, NULL);
	*pool = made;
	return 0;
}

void pool_free(struct pool *pool)
{
	for (size_t i = 0; i < ARENAS_MAX; i++)
		if (pool->arenas[i])
			arena_free(pool->arenas[i]);
	free(pool);
}

__attribute__((noinline)) static int add_arena(struct pool *pool, size_t number)
{
	struct arena *made, *other = NULL;
	int r = arena_new(&pool->group, number, &made);

	if (r == 0 && !atomic_compare_exchange_strong(&pool->arenas[number], &other, made))
		arena_free(made);
	return r;
}

int pool_get_arena(struct pool *pool, struct arena **arena)
{
	const size_t number = thread_number() % ARENAS_MAX;
	int r = pool->arenas[number] ? 0 : add_arena(pool, number);

	*arena = pool->arenas[number];
	return r;
}

size_t pool_idle_bytes(const struct pool *pool)
{
	size_t idle = 0;

	arena_foreach (arena, pool)
		idle += arena->idle;
	return idle;
}

size_t pool_excess(const struct pool *pool)
{
	const size_t idle = pool_idle_bytes(pool);

	return idle - min_size(idle, pool->group.idle_max);
}

static size_t allocated_bytes(const struct pool *pool)
{
	size_t allocated = 0;

	arena_foreach (arena, pool)
		allocated += arena->allocated;
	return allocated;
}

/* Returns the arena that has the oldest idle slab, or NULL, and gives when that slab should go. */
static struct arena *next_to_retire(const struct pool *pool, size_t keep, bool counts_free_lists,
				    uint64_t *due)
{
	uint64_t since = UINT64_MAX;
	struct arena *oldest = NULL;

	arena_foreach (arena, pool) {
		uint64_t own = arena->idle ? arena_oldest(arena, counts_free_lists) : UINT64_MAX;

		oldest = own < since ? arena : oldest;
		since = own < since ? own : since;
	}
	*due = since == 0 || pool_idle_bytes(pool) > keep ? 0 : since + pool->group.timeout;
	return oldest;
}

static void release_slab(struct release *release)
{
	slab_free(container_of(release, struct slab, release));
}

/*
 * Retires idle slabs, oldest first, until at most that much is idle and none is too old. Unless it
 * insists, they stay in use until the device has an idle moment.
 */
static int retire(struct pool *pool, size_t keep, bool insists)
{
	const uint64_t now = arena_clock();
	LOCKED(&pool->lock);
	struct arena *oldest;
	struct slab *slab;
	uint64_t due;
	int r = 0;

	arena_foreach (arena, pool)
		if (r == 0)
			r = arena_collect(arena, false);
	if (r == 0 && next_to_retire(pool, keep, true, &due) && due <= now &&
	    (insists || reaper_has_idle_moment(pool->reaper))) {
		arena_foreach (arena, pool)
			arena_collect(arena, true);
		while ((oldest = next_to_retire(pool, keep, false, &due)) && due <= now &&
		       (slab = arena_evict(oldest))) {
			pool->held -= slab->size;
			slab->release.run = release_slab;
			reaper_add(pool->reaper, &slab->release);
			pool->has_retired = true;
		}
	}
	if (next_to_retire(pool, keep, true, &due))
		arena_lower_due(&pool->group, due > now ? due : now + 1);
	return r;
}

static void shed(struct pool *pool, size_t keep, bool insists)
{
	device_report(pool->group.device, retire(pool, keep, insists));
	if (atomic_exchange(&pool->has_retired, false))
		reaper_start(pool->reaper, pool->kind == GPUTOPO_KIND_DEVICE);
}

void pool_tend(struct pool *pool)
{
	shed(pool, pool->group.idle_max, false);
}

static int wait_for_frees(struct pool *pool)
{
	int r = 0;

	arena_foreach (arena, pool)
		if (r == 0)
			r = arena_wait_for_frees(arena);
	return r;
}

int pool_trim(struct pool *pool)
{
	int r = wait_for_frees(pool);

	if (r == 0)
		r = retire(pool, 0, true);
	reaper_finish(pool->reaper);
	pool->peak_live = 0;
	return r;
}

/* Each tier has slabs of its own size; a block above them all has one that fits it. */
static size_t slab_size_for(const struct pool *pool, const struct arena *arena, size_t size,
			    size_t most)
{
	static const size_t blocks_in_slab[] = { 64, 32, 8 };
	const struct gputopo_device *device = pool->group.device;
	const size_t *thresholds = device->environment->settings.thresholds;
	size_t tier = 0, wanted, unit;

	while (tier < ARRAY_SIZE(blocks_in_slab) && size > thresholds[tier])
		tier++;
	wanted = min_size(arena->held / GROWTH_SHARE, GROWTH_MAX);
	if (tier < ARRAY_SIZE(blocks_in_slab))
		wanted = max_size(wanted, thresholds[tier] * blocks_in_slab[tier]);
	wanted = min_size(min_size(wanted, pool->group.idle_max / 4), device->traits.largest / 2);
	wanted = min_size(wanted, most);
	unit = pages_touch_unit(wanted, huge_page_size());
	return max_size(size, wanted / unit ? wanted / unit * unit : wanted);
}

static int get_slab(struct pool *pool, size_t size, unsigned int flags, struct slab **slab)
{
	struct gputopo_device *device = pool->group.device;
	/* It takes two pages at least to be on two nodes. */
	size_t least = pool->node == GPUTOPO_NODE_INTERLEAVED ? 2 * page_size() : 0;
	int r = slab_new(device, pool->kind, pool->node,
			 round_up(max_size(size, least), pool->alignment), flags, slab);

	if (r == 0)
		raise_to(&pool->peak_held,
			 atomic_fetch_add(&pool->held, (*slab)->size) + (*slab)->size);
	return r;
}

/* On failure the slab is freed. */
static int add_slab(struct pool *pool, struct arena *arena, struct slab *slab,
		    const struct block_request *request, struct gputopo_buffer **buffer)
{
	int r = arena_add_slab(arena, slab, request, buffer);

	if (r < 0) {
		pool->held -= slab->size;
		slab_free(slab);
	}
	return r;
}

static int grow(struct pool *pool, struct arena *arena, const struct block_request *request,
		size_t size, unsigned int flags, struct gputopo_buffer **buffer)
{
	struct slab *slab;
	int r = get_slab(pool, size, flags | (request->strict ? GPUTOPO_STRICT : 0), &slab);

	if (r < 0)
		return r;
	slab->single_use |= request->size > pool->pooled_max;
	pool->misses++;
	return add_slab(pool, arena, slab, request, buffer);
}

/* These three return 1 with a block. */
static int steal_slab(struct pool *pool, struct arena *own, const struct block_request *request,
		      struct gputopo_buffer **buffer)
{
	const uint64_t since = arena_clock() - STEAL_AFTER_MILLISECONDS;

	arena_foreach (other, pool) {
		struct slab *slab = other != own && other->idle >= request->rounded ?
					    arena_steal(other, request, since) :
					    NULL;
		int r;

		if (!slab)
			continue;
		pool->steals++;
		r = add_slab(pool, own, slab, request, buffer);
		return r < 0 ? r : 1;
	}
	return 0;
}

static int take_from_any(struct pool *pool, const struct arena *but,
			 const struct block_request *request, bool thorough,
			 struct gputopo_buffer **buffer)
{
	int r = 0;

	arena_foreach (arena, pool)
		if (r == 0 && arena != but && arena->held - arena->allocated >= request->size)
			r = arena_take(arena, request, thorough, buffer);
	return r;
}

/* Without a block, it says how large a new slab may be. */
static int reuse(struct pool *pool, struct arena *own, const struct block_request *request,
		 size_t *slab_max, struct gputopo_buffer **buffer)
{
	size_t room, held = pool->held;
	int r = arena_take(own, request, true, buffer);

	if (r == 0 && !pool->group.device->backend->knows_when_idle &&
	    free_lists_wait_briefly(&own->free_lists, request->queue, FENCE_SECONDS))
		r = arena_take(own, request, true, buffer);
	if (r == 0)
		r = steal_slab(pool, own, request, buffer);
	if (r != 0 || own->held == held)
		return r;
	raise_to(&pool->peak_live, allocated_bytes(pool) + request->size);
	room = pool->peak_live / 10 * HOLDING_TENTHS + HOLDING_SLACK;
	room -= min_size(room, held);
	if (room >= request->rounded && !request->slab_size) {
		*slab_max = room / 4;
		return 0;
	}
	r = take_from_any(pool, own, request, false, buffer);
	return r != 0 ? r : take_from_any(pool, own, request, true, buffer);
}

/* Before it reports a lack of memory, or settles for less, it waits for all that has been freed. */
static int take_when_short(struct pool *pool, struct arena *own,
			   const struct block_request *request, struct gputopo_buffer **buffer)
{
	int r = take_from_any(pool, own, request, true, buffer);

	if (r == 0)
		r = wait_for_frees(pool);
	if (r == 0)
		r = take_from_any(pool, NULL, request, true, buffer);
	if (r == 0)
		r = pool_trim(pool);
	/* A copy in a task queue cannot wait for what was freed behind one. */
	return r == 0 || r == -EDEADLK ? grow(pool, own, request, request->rounded, 0, buffer) : r;
}

__attribute__((noinline)) static int take_slowly(struct pool *pool, struct arena *arena,
						 const struct block_request *request,
						 struct gputopo_buffer **buffer)
{
	const bool is_pooled = request->size <= pool->pooled_max;
	size_t size, slab_max = SIZE_MAX, idle;
	int r = is_pooled ? reuse(pool, arena, request, &slab_max, buffer) : 0;

	if (r != 0)
		return r;
	size = is_pooled ? slab_size_for(pool, arena, request->rounded, slab_max) :
			   request->rounded;
	if (is_pooled && request->slab_size)
		size = max_size(request->rounded,
				min_size(request->slab_size, pool->group.device->traits.largest));
	/* Growing may wait, so it keeps the pool's maximum however busy the device is. */
	if (*pool->group.due != UINT64_MAX)
		shed(pool, pool->group.idle_max, true);
	/*
	 * What is idle was too small, and the new slab can do its work. Threads that have room keep
	 * theirs, or they would take turns at giving back and growing.
	 */
	idle = pool_idle_bytes(pool);
	if (is_pooled && arena->idle && slab_max == SIZE_MAX)
		shed(pool, idle - min_size(idle, size / 2), false);
	r = grow(pool, arena, request, size, PINNED_IF_ROOM, buffer);
	if (r == -ENOMEM && size > request->rounded)
		r = grow(pool, arena, request, request->rounded, PINNED_IF_ROOM, buffer);
	return r == -ENOMEM && !request->never_waits ?
		       take_when_short(pool, arena, request, buffer) :
		       r;
}

static inline int take(struct pool *pool, struct block_request request,
		       struct gputopo_buffer **buffer)
{
	const size_t size = request.size;
	struct arena *arena;
	int r;

	if (size >= HEAP_SIZE_MAX)
		return error_set(-ENOMEM, "no machine has %s left", SIZE_TEXT(size));
	request.rounded = (size + pool->alignment - 1) & ~(pool->alignment - 1);
	r = pool_get_arena(pool, &arena);
	if (r == 0 && size <= pool->pooled_max)
		r = arena_take(arena, &request, false, buffer);
	if (r == 0)
		r = take_slowly(pool, arena, &request, buffer);
	if (r < 0)
		return r;
	if (buffer_slab(*buffer)->pages.fell_back)
		pool->fallbacks++;
	return 0;
}

__attribute__((flatten)) int pool_take(struct pool *pool, struct gputopo_queue *queue, size_t size,
				       bool strict, struct gputopo_buffer **buffer)
{
	return take(pool, (struct block_request){ size, 0, strict, queue }, buffer);
}

int pool_take_as_requested(struct pool *pool, struct block_request request,
			   struct gputopo_buffer **buffer)
{
	return take(pool, request, buffer);
}

int pool_reserve(struct pool *pool, size_t size, bool strict)
{
	const struct block_request request = { size, size, strict };
	struct slab *slab = NULL;
	struct arena *own;
	int r;

	if (size > pool->group.idle_max || !pool->pooled_max)
		return error_set(-EINVAL, "cannot reserve %s: %s", SIZE_TEXT(size),
				 pool->pooled_max ? "raise the setting pool-max" :
						    "the setting pooling is off");
	r = pool_get_arena(pool, &own);
	if (r != 0)
		return r;
	arena_foreach (arena, pool)
		if (!slab && arena_collect(arena, true) == 0)
			slab = arena_steal(arena, &request, UINT64_MAX);
	if (!slab)
		r = get_slab(pool, size, PINNED_IF_ROOM | (strict ? GPUTOPO_STRICT : 0), &slab);
	if (r != 0)
		return r;
	slab->is_unused = true;
	r = add_slab(pool, own, slab, NULL, NULL);
	pool_tend(pool);
	return r;
}

/* Most blocks are freed by the thread that took them. */
bool pool_give_back(struct pool *pool, const void *address, struct last_uses *uses)
{
	struct arena *own = pool->arenas[thread_number() % ARENAS_MAX];

	if (own && arena_give_back(own, NULL, address, uses))
		return true;
	arena_foreach (arena, pool)
		if (arena != own && arena_give_back(arena, NULL, address, uses))
			return true;
	return false;
}

struct gputopo_buffer *pool_find(struct pool *pool, const void *address,
				 struct gputopo_pointer_info *info)
{
	struct arena *own = pool->arenas[thread_number() % ARENAS_MAX];
	struct gputopo_buffer *found = own ? arena_find(own, address, info) : NULL;

	arena_foreach (arena, pool)
		if (!found && arena != own)
			found = arena_find(arena, address, info);
	return found;
}

struct gputopo_pool_stats pool_stats(struct pool *pool)
{
	struct gputopo_pool_stats stats = { allocated_bytes(pool), pool->held,
					    pool_idle_bytes(pool), pool->fallbacks };
	struct arena_usage usage = { 0 };

	arena_foreach (arena, pool)
		arena_measure(arena, &usage);
	stats.utilisation =
		stats.bytes_held ? (double)stats.bytes_allocated / (double)stats.bytes_held : 0;
	stats.fragmentation = usage.free ? 1 - (double)usage.largest_free / (double)usage.free : 0;
	if (pool->group.counts) {
		stats.peak_allocated = pool->group.peak_allocated;
		stats.peak_held = pool->peak_held;
		stats.hits = usage.hits + pool->steals;
		stats.misses = pool->misses;
	}
	return stats;
}
