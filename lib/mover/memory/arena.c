/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/arena.h"

#include <time.h>

#include "lib/base/error.h"

#define RECORDS_IN_BATCH 64
#define BUCKETS_MIN 64

uint64_t arena_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000 + 1;
}

void arena_lower_due(const struct arena_group *group, uint64_t due)
{
	uint64_t before = *group->due;

	while (due < before && !atomic_compare_exchange_weak(group->due, &before, due))
		continue;
}

static struct gputopo_buffer *buffer_of(struct block *block)
{
	return list_entry(block, struct gputopo_buffer, block);
}

static struct slab *idle_slab(struct list *link)
{
	return list_entry(link, struct slab, idle_link);
}

int arena_new(struct arena_group *group, struct arena **arena)
{
	AUTO_FREE struct arena *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->bucket_count = BUCKETS_MIN;
	made->buckets = calloc(made->bucket_count, sizeof(void *));
	if (!made->buckets)
		return error_no_memory();
	pthread_mutex_init(&made->lock, NULL);
	made->group = group;
	list_init(&made->slabs);
	list_init(&made->idle);
	list_init(&made->pending);
	heap_init(&made->heap);
	*arena = steal(&made);
	return 0;
}

static void drop_part(struct gputopo_buffer *buffer)
{
	void *part = atomic_load_explicit(&buffer->memory, memory_order_relaxed);

	if (part && buffer->block.slab)
		BACKEND(buffer->device, part_free, part);
	atomic_store_explicit(&buffer->memory, NULL, memory_order_relaxed);
}

static void batch_free(void *batch)
{
	for (struct gputopo_buffer *buffer = batch;
	     buffer < (struct gputopo_buffer *)batch + RECORDS_IN_BATCH; buffer++) {
		drop_part(buffer);
		event_drop(&buffer->last_use);
	}
	free(batch);
}

void arena_free(struct arena *arena)
{
	vector_clear(&arena->record_batches, batch_free);
	list_foreach (link, &arena->slabs)
		slab_free(list_entry(link, struct slab, link));
	event_drop(&arena->fence);
	free(arena->buckets);
	free(arena);
}

bool arena_set_owner(struct arena *arena, struct gputopo_queue *owner)
{
	LOCKED(&arena->lock);

	if (owner && arena->owner)
		return false;
	arena->owner = owner;
	arena->is_dirty = false;
	event_drop(&arena->fence);
	return true;
}

/* Two at least: one for a new slab, and one for what a cut leaves. Freeing needs none. */
static int stock_records(struct arena *arena)
{
	struct gputopo_buffer *batch;

	if (arena->heap.spares.next != arena->heap.spares.prev)
		return 0;
	batch = vector_push_new(&arena->record_batches, RECORDS_IN_BATCH * sizeof(*batch));
	for (size_t i = 0; batch && i < RECORDS_IN_BATCH; i++) {
		batch[i].magic = BUFFER_MAGIC;
		batch[i].arena = arena;
		batch[i].device = arena->group->device;
		heap_add_spare(&arena->heap, &batch[i].block);
	}
	return batch ? 0 : -ENOMEM;
}

static struct gputopo_buffer **bucket_of(const struct arena *arena, const void *address)
{
	return &arena->buckets[((uintptr_t)address * 0x9e3779b97f4a7c15U >> 32) &
			       (arena->bucket_count - 1)];
}

static void index_buffer(struct arena *arena, struct gputopo_buffer *buffer)
{
	struct gputopo_buffer **bucket = bucket_of(arena, buffer_host_address(buffer));

	buffer->next_in_bucket = *bucket;
	*bucket = buffer;
}

/* If there is no memory for that, the chains just get longer. */
static void grow_index(struct arena *arena)
{
	struct gputopo_buffer **buckets = calloc(4 * arena->bucket_count, sizeof(void *)),
			      **before = arena->buckets;

	if (!buckets)
		return;
	arena->buckets = buckets;
	arena->bucket_count *= 4;
	for (size_t i = 0; i < arena->bucket_count / 4; i++) {
		while (before[i]) {
			struct gputopo_buffer *buffer = before[i];

			before[i] = buffer->next_in_bucket;
			index_buffer(arena, buffer);
		}
	}
	free(before);
}

static struct gputopo_buffer **find_indexed(const struct arena *arena, const void *address)
{
	struct gputopo_buffer **link = bucket_of(arena, address);

	while (*link && buffer_host_address(*link) != address)
		link = &(*link)->next_in_bucket;
	return link;
}

static void count_allocation(struct arena_group *group, size_t size)
{
	size_t now = atomic_fetch_add(&group->allocated, size) + size, peak = group->peak_allocated;

	while (now > peak && !atomic_compare_exchange_weak(&group->peak_allocated, &peak, now))
		continue;
}

static void end_idleness(struct arena *arena, struct slab *slab)
{
	list_remove(&slab->idle_link);
	arena->group->idle -= slab->size;
}

static struct gputopo_buffer *hand_out(struct arena *arena, struct block *block, size_t size)
{
	struct gputopo_buffer *buffer = buffer_of(block);

	if (!list_empty(&block->slab->idle_link))
		end_idleness(arena, block->slab);
	buffer->is_live = true;
	buffer->size = size;
	arena->allocated += size;
	if (arena->group->by_address) {
		if (++arena->live_count > arena->bucket_count / 2)
			grow_index(arena);
		index_buffer(arena, buffer);
	}
	if (arena->group->counts)
		count_allocation(arena->group, size);
	return buffer;
}

/* A slab for one use stays out of the heap, and is the oldest at once. */
static void put(struct arena *arena, struct block *block)
{
	struct slab *slab = block->slab;

	if (!slab->single_use && !block_is_whole_slab(heap_put(&arena->heap, block)))
		return;
	slab->idle_since = slab->single_use ? 0 : arena_clock();
	(slab->single_use ? list_prepend : list_append)(&arena->idle, &slab->idle_link);
	arena->group->idle += slab->size;
	arena_lower_due(arena->group,
			slab->single_use ? 0 : slab->idle_since + arena->group->timeout);
}

/* In the order of freeing, so that the first that is not done usually ends the search. */
static int reap(struct arena *arena, bool wait, bool past_the_first)
{
	list_foreach (link, &arena->pending) {
		struct gputopo_buffer *buffer = buffer_of(list_entry(link, struct block, link));
		int r = wait ? event_wait(buffer->last_use) : 0;

		if (r == 0)
			r = event_poll(buffer->last_use);
		if (r < 0 || (r == 0 && !past_the_first))
			return r;
		if (r == 0)
			continue;
		event_drop(&buffer->last_use);
		list_remove(link);
		put(arena, &buffer->block);
	}
	return 0;
}

int arena_reap(struct arena *arena, bool wait)
{
	LOCKED(&arena->lock);
	int r = reap(arena, wait, true);

	if (!list_empty(&arena->pending))
		arena_lower_due(arena->group, arena_clock() + 1);
	return r;
}

/* Makes the fence cover all that the owner has freed. It cannot while that is being captured. */
static bool raise_fence(struct arena *arena)
{
	struct gputopo_event *event = NULL;

	if (!arena->is_dirty)
		return true;
	if (queue_is_idle(arena->owner) <= 0 &&
	    (queue_check(arena->owner) < 0 || queue_record(arena->owner, &event) < 0))
		return false;
	event_drop(&arena->fence);
	arena->fence = event;
	arena->is_dirty = false;
	return true;
}

int arena_take(struct arena *arena, const struct request *request, bool wait,
	       struct gputopo_buffer **buffer)
{
	LOCKED(&arena->lock);
	int r = stock_records(arena);
	struct block *block;

	if (r == 0 && !list_empty(&arena->pending))
		r = reap(arena, wait, wait);
	if (r == 0 && wait && !raise_fence(arena))
		return 0;
	if (r == 0 && wait)
		r = event_wait(arena->fence);
	block = r < 0 ? NULL : heap_take(&arena->heap, request->rounded);
	if (!block)
		return r;
	if (request->strict && !block->slab->is_exact) {
		heap_put(&arena->heap, block);
		return 0;
	}
	arena->hits++;
	*buffer = hand_out(arena, block, request->size);
	return 1;
}

static int attach(struct arena *arena, struct slab *slab, const struct request *request,
		  struct gputopo_buffer **buffer)
{
	LOCKED(&arena->lock);
	int r = stock_records(arena);
	struct block *block;

	if (r < 0)
		return r;
	block = slab->first = heap_take_spare(&arena->heap);
	*block = (struct block){
		.offset = slab->start, .size = slab->usable, .slab = slab, .state = BLOCK_TAKEN
	};
	list_append(&arena->slabs, &slab->link);
	arena->held += slab->size;
	if (!request) {
		put(arena, block);
		return 0;
	}
	if (!slab->single_use)
		heap_cut(&arena->heap, block, request->rounded);
	*buffer = hand_out(arena, block, request->size);
	return 0;
}

int arena_add_slab(struct arena *arena, struct slab *slab, const struct request *request,
		   struct gputopo_buffer **buffer)
{
	int r = attach(arena, slab, request, buffer);

	if (r < 0)
		slab_free(slab);
	return r;
}

int arena_wrap(struct arena *arena, void *memory, size_t size, struct gputopo_buffer **buffer)
{
	LOCKED(&arena->lock);
	int r = stock_records(arena);

	if (r < 0)
		return r;
	*buffer = buffer_of(heap_take_spare(&arena->heap));
	(*buffer)->block.slab = NULL;
	(*buffer)->is_live = true;
	(*buffer)->size = size;
	(*buffer)->memory = memory;
	return 0;
}

/* Without memory for an event it waits instead, so that freeing never fails for want of any. */
static int mark_last_use(struct gputopo_buffer *buffer, struct gputopo_queue *queue)
{
	int r = queue_check(queue);

	if (r == 0 && queue_record(queue, &buffer->last_use) < 0)
		r = queue_finish(queue);
	return r;
}

int arena_give_back(struct arena *arena, struct gputopo_buffer *buffer, const void *address,
		    struct gputopo_queue *last_use)
{
	LOCKED(&arena->lock);
	struct gputopo_buffer **indexed = buffer ? NULL : find_indexed(arena, address);
	int r = 0;

	buffer = indexed ? *indexed : buffer;
	if (!buffer || !buffer->is_live)
		return 0;
	if (last_use && last_use != arena->owner && buffer->block.slab)
		r = mark_last_use(buffer, last_use);
	if (r < 0)
		return r;
	buffer->is_live = false;
	drop_part(buffer);
	if (!buffer->block.slab) {
		heap_add_spare(&arena->heap, &buffer->block);
		return 1;
	}
	if (indexed) {
		*indexed = buffer->next_in_bucket;
		arena->live_count--;
	}
	arena->allocated -= buffer->size;
	if (arena->group->counts)
		arena->group->allocated -= buffer->size;
	arena->is_dirty |= last_use && last_use == arena->owner;
	if (buffer->last_use) {
		list_append(&arena->pending, &buffer->block.link);
		arena_lower_due(arena->group, arena_clock() + 1);
	} else {
		put(arena, &buffer->block);
	}
	return 1;
}

static struct slab *detach(struct arena *arena, struct slab *slab)
{
	if (!slab->single_use)
		heap_withdraw(&arena->heap, slab->first);
	heap_add_spare(&arena->heap, slab->first);
	end_idleness(arena, slab);
	list_remove(&slab->link);
	arena->held -= slab->size;
	return slab;
}

struct slab *arena_steal(struct arena *arena, const struct request *request)
{
	struct slab *best = NULL;
	LOCKED(&arena->lock);

	list_foreach (link, &arena->idle) {
		struct slab *slab = idle_slab(link);

		if (!slab->single_use && (slab->is_exact || !request->strict) &&
		    slab->usable >= request->rounded && (!best || slab->usable < best->usable))
			best = slab;
	}
	return best && raise_fence(arena) && event_poll(arena->fence) > 0 ? detach(arena, best) :
									    NULL;
}

size_t arena_held(struct arena *arena)
{
	LOCKED(&arena->lock);

	return arena->held;
}

uint64_t arena_oldest(struct arena *arena)
{
	LOCKED(&arena->lock);

	return list_empty(&arena->idle) ? UINT64_MAX : idle_slab(arena->idle.next)->idle_since;
}

struct slab *arena_evict(struct arena *arena)
{
	LOCKED(&arena->lock);

	if (list_empty(&arena->idle) || !raise_fence(arena))
		return NULL;
	idle_slab(arena->idle.next)->last_use = event_ref(arena->fence);
	return detach(arena, idle_slab(arena->idle.next));
}

void arena_measure(struct arena *arena, struct arena_usage *usage)
{
	LOCKED(&arena->lock);

	usage->allocated += arena->allocated;
	usage->hits += arena->hits;
	list_foreach (link, &arena->slabs) {
		for (const struct block *block = list_entry(link, struct slab, link)->first; block;
		     block = block->after) {
			usage->free += block->state == BLOCK_FREE ? block->size : 0;
			usage->largest_free = max_size(
				usage->largest_free, block->state == BLOCK_FREE ? block->size : 0);
		}
	}
}

bool arena_find(struct arena *arena, const void *address, struct gputopo_pointer_info *info)
{
	LOCKED(&arena->lock);

	list_foreach (link, &arena->slabs) {
		const struct slab *slab = list_entry(link, struct slab, link);
		char *base = slab->pages.base ? slab->pages.base : slab->memory;
		size_t offset = (uintptr_t)address - (uintptr_t)base;

		if (offset >= slab->size || (!slab->pages.base && slab->device->backend->part_new))
			continue;
		for (struct block *block = slab->first; block; block = block->after) {
			if (buffer_of(block)->is_live &&
			    offset - block->offset < buffer_of(block)->size) {
				*info = (struct gputopo_pointer_info){ slab->kind, true,
								       base + block->offset,
								       buffer_of(block)->size };
				return true;
			}
		}
	}
	return false;
}
