/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/pool.h"

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"

/* A new slab is at least this share of what its arena holds, so that large pools have few seams. */
#define GROWTH_SHARE 16
#define GROWTH_MAX (256 * MIB)

static int add_arena(struct pool *pool, struct gputopo_queue *owner, struct arena **arena)
{
	int r = arena_new(&pool->group, arena);

	if (r < 0)
		return r;
	(*arena)->owner = owner;
	(*arena)->next = pool->arenas;
	pool->arenas = *arena;
	return 0;
}

int pool_new(struct gputopo_device *device, enum gputopo_memory_kind kind, int node,
	     _Atomic(uint64_t) *due, struct pool **pool)
{
	const struct settings *settings = &device->environment->settings;
	AUTO_FREE struct pool *made = calloc(1, sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	made->group = (struct arena_group){ device,
					    .by_address = kind == GPUTOPO_KIND_PINNED ||
							  kind == GPUTOPO_KIND_WRITE_COMBINED,
					    .counts = settings->statistics || settings->report,
					    .due = due, .timeout = settings->idle_timeout };
	made->kind = kind;
	made->node = node;
	made->alignment = slab_alignment(device);
	made->idle_max = settings->pool_max;
	if (settings->pooling)
		made->pooled_max = settings->keep_oversize ? SIZE_MAX : settings->thresholds[2];
	pthread_mutex_init(&made->lock, NULL);
	list_init(&made->retiring);
	r = add_arena(made, NULL, &made->shared);
	if (r == 0)
		*pool = steal(&made);
	return r;
}

void pool_free(struct pool *pool)
{
	for (struct arena *arena = pool->arenas, *next; arena; arena = next) {
		next = arena->next;
		arena_free(arena);
	}
	list_foreach (link, &pool->retiring)
		slab_free(list_entry(link, struct slab, link));
	free(pool);
}

int pool_arena_for(struct pool *pool, struct gputopo_queue *queue, struct arena **arena)
{
	LOCKED(&pool->lock);
	int r = 0;

	*arena = queue->arena;
	arena_foreach (left, pool)
		if (!*arena && left != pool->shared && arena_set_owner(left, queue))
			*arena = left;
	if (!*arena)
		r = add_arena(pool, queue, arena);
	if (r == 0)
		queue->arena = *arena;
	return r;
}

/* With the pool's lock held, like the next. */
static int free_retired(struct pool *pool, bool wait)
{
	list_foreach (link, &pool->retiring) {
		struct slab *slab = list_entry(link, struct slab, link);
		int r = wait ? event_wait(slab->last_use) : 0;

		if (r == 0)
			r = event_poll(slab->last_use);
		if (r < 0)
			return r;
		if (r == 0) {
			arena_lower_due(&pool->group, arena_clock() + 1);
			continue;
		}
		list_remove(link);
		pool->held -= slab->size;
		slab_free(slab);
	}
	return 0;
}

/* Retires idle slabs, oldest first, until at most that much is idle and none is too old. */
static void retire(struct pool *pool, size_t keep)
{
	for (;;) {
		uint64_t since = UINT64_MAX, now = arena_clock();
		struct arena *oldest = NULL;
		struct slab *slab;

		arena_foreach (arena, pool) {
			uint64_t own = arena_oldest(arena);

			oldest = own < since ? arena : oldest;
			since = own < since ? own : since;
		}
		if (!oldest)
			return;
		if (pool->group.idle <= keep && since && since + pool->group.timeout > now) {
			arena_lower_due(&pool->group, since + pool->group.timeout);
			return;
		}
		slab = arena_evict(oldest);
		if (!slab) {
			arena_lower_due(&pool->group, now + 1);
			return;
		}
		list_append(&pool->retiring, &slab->link);
	}
}

static int shed(struct pool *pool, size_t keep, bool wait)
{
	LOCKED(&pool->lock);
	int r = 0;

	arena_foreach (arena, pool)
		if (r == 0)
			r = arena_reap(arena, wait);
	retire(pool, keep);
	return r < 0 ? r : free_retired(pool, wait);
}

void pool_tend(struct pool *pool)
{
	device_report(pool->group.device, shed(pool, pool->idle_max, false));
}

int pool_trim(struct pool *pool)
{
	return shed(pool, 0, true);
}

/* Each tier has slabs of its own size; a block above them all has one that fits it. */
static size_t slab_size_for(const struct pool *pool, struct arena *arena, size_t size)
{
	static const size_t blocks_in_slab[] = { 64, 32, 8 };
	const struct gputopo_device *device = pool->group.device;
	const size_t *thresholds = device->environment->settings.thresholds;
	size_t tier = 0, wanted;

	while (tier < ARRAY_SIZE(blocks_in_slab) && size > thresholds[tier])
		tier++;
	wanted = min_size(arena_held(arena) / GROWTH_SHARE, GROWTH_MAX);
	if (tier < ARRAY_SIZE(blocks_in_slab))
		wanted = max_size(wanted, thresholds[tier] * blocks_in_slab[tier]);
	wanted = min_size(min_size(wanted, pool->idle_max / 4), device->traits.largest / 2);
	return max_size(size, wanted / HUGE_PAGE ? wanted / HUGE_PAGE * HUGE_PAGE : wanted);
}

static int get_slab(struct pool *pool, size_t size, unsigned int flags, struct slab **slab)
{
	struct gputopo_device *device = pool->group.device;
	/* Two pages at least can be on two nodes. */
	size_t least = pool->node == GPUTOPO_NODE_INTERLEAVED ? 2 * page_size() : 0;
	int r = slab_new(device, pool->kind, pool->node,
			 round_up(max_size(size, least), pool->alignment), flags, slab);
	size_t held, peak;

	if (r < 0)
		return r;
	held = atomic_fetch_add(&pool->held, (*slab)->size) + (*slab)->size;
	for (peak = pool->peak_held;
	     held > peak && !atomic_compare_exchange_weak(&pool->peak_held, &peak, held);)
		continue;
	return 0;
}

static int add_slab(struct pool *pool, struct arena *arena, struct slab *slab,
		    const struct request *request, struct gputopo_buffer **buffer)
{
	size_t size = slab->size;
	int r = arena_add_slab(arena, slab, request, buffer);

	if (r < 0)
		pool->held -= size;
	return r;
}

static int grow(struct pool *pool, struct arena *arena, const struct request *request, size_t size,
		unsigned int flags, struct gputopo_buffer **buffer)
{
	struct slab *slab;
	int r = get_slab(pool, size, flags | (request->strict ? GPUTOPO_STRICT : 0), &slab);

	if (r < 0)
		return r;
	slab->single_use |= request->size > pool->pooled_max;
	pool->misses++;
	return add_slab(pool, arena, slab, request, buffer);
}

/* 1 with a block from memory that the pool has, and no queue but the caller's can be using. */
static int reuse(struct pool *pool, struct arena *own, const struct request *request,
		 struct gputopo_buffer **buffer)
{
	int r = arena_reap(own, false);

	if (r == 0)
		r = arena_take(own, request, false, buffer);
	arena_foreach (other, pool) {
		struct slab *slab = r == 0 && other != own && arena_reap(other, false) == 0 ?
					    arena_steal(other, request) :
					    NULL;

		if (slab) {
			pool->steals++;
			r = add_slab(pool, own, slab, request, buffer);
			return r < 0 ? r : 1;
		}
	}
	return r;
}

/* Before it reports a lack of memory, or settles for less, it waits for all that has been freed. */
static int take_when_short(struct pool *pool, struct arena *own, const struct request *request,
			   struct gputopo_buffer **buffer)
{
	int r = 0;

	arena_foreach (arena, pool)
		if (r == 0)
			r = arena_take(arena, request, true, buffer);
	if (r == 0)
		r = pool_trim(pool);
	return r == 0 ? grow(pool, own, request, request->rounded, 0, buffer) : r;
}

static int take_slowly(struct pool *pool, struct arena *arena, const struct request *request,
		       struct gputopo_buffer **buffer)
{
	bool is_pooled = request->size <= pool->pooled_max;
	size_t size = is_pooled ? slab_size_for(pool, arena, request->rounded) : request->rounded;
	int r = is_pooled ? reuse(pool, arena, request, buffer) : 0;
	size_t idle = pool->group.idle;

	if (r != 0)
		return r;
	/* What is idle was too small, and the new slab can do its work. */
	if (is_pooled && idle && arena_oldest(arena) != UINT64_MAX)
		device_report(pool->group.device,
			      shed(pool, idle - min_size(idle, size / 2), false));
	r = grow(pool, arena, request, size, PINNED_IF_ROOM, buffer);
	if (r == -ENOMEM && size > request->rounded)
		r = grow(pool, arena, request, request->rounded, PINNED_IF_ROOM, buffer);
	return r == -ENOMEM ? take_when_short(pool, arena, request, buffer) : r;
}

int pool_take(struct pool *pool, struct arena *arena, size_t size, bool strict,
	      struct gputopo_buffer **buffer)
{
	const struct request request = { size,
					 (size + pool->alignment - 1) & ~(pool->alignment - 1),
					 strict };
	int r;

	if (size >= HEAP_SIZE_MAX)
		return error_set(-ENOMEM, "no machine has %s left", SIZE_TEXT(size));
	r = size <= pool->pooled_max ? arena_take(arena, &request, false, buffer) : 0;
	if (r == 0)
		r = take_slowly(pool, arena, &request, buffer);
	if (r < 0)
		return r;
	if ((*buffer)->block.slab->pages.fell_back)
		pool->fallbacks++;
	return 0;
}

int pool_reserve(struct pool *pool, size_t size, bool strict)
{
	const struct request request = { size, size, strict };
	struct slab *slab = NULL;
	int r = 0;

	if (size > pool->idle_max || !pool->pooled_max)
		return error_set(-EINVAL, "cannot reserve %s: %s", SIZE_TEXT(size),
				 pool->pooled_max ? "raise the setting pool-max" :
						    "the setting pooling is off");
	arena_foreach (arena, pool)
		if (!slab)
			slab = arena_steal(arena, &request);
	if (!slab)
		r = get_slab(pool, size, PINNED_IF_ROOM | (strict ? GPUTOPO_STRICT : 0), &slab);
	if (r == 0)
		r = add_slab(pool, pool->shared, slab, NULL, NULL);
	pool_keep_within_max(pool);
	return r;
}

struct gputopo_pool_stats pool_stats(struct pool *pool)
{
	struct gputopo_pool_stats stats = { .bytes_held = pool->held,
					    .bytes_idle = pool->group.idle,
					    .fallbacks = pool->fallbacks };
	struct arena_usage usage = { 0 };

	arena_foreach (arena, pool)
		arena_measure(arena, &usage);
	stats.bytes_allocated = usage.allocated;
	stats.utilisation =
		stats.bytes_held ? (double)usage.allocated / (double)stats.bytes_held : 0;
	stats.fragmentation = usage.free ? 1 - (double)usage.largest_free / (double)usage.free : 0;
	if (pool->group.counts) {
		stats.peak_allocated = pool->group.peak_allocated;
		stats.peak_held = pool->peak_held;
		stats.hits = usage.hits + pool->steals;
		stats.misses = pool->misses;
	}
	return stats;
}
