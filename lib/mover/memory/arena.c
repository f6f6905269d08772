/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/arena.h"

#include <time.h>

#include "lib/base/error.h"

#define RECORDS_IN_BATCH 64

/* Free lists are swept once they have been given this share of the arena, lest it fragment. */
#define SWEEP_SHARE 32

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

static struct gputopo_buffer *buffer_of(const struct block *block)
{
	return container_of(block, struct gputopo_buffer, block);
}

static struct slab *idle_slab(struct list *entry)
{
	return container_of(entry, struct slab, idle_entry);
}

/* The caller holds the lock, so this need not be one atomic step. */
static size_t add_to(atomic_size_t *count, size_t amount)
{
	amount += atomic_load_explicit(count, memory_order_relaxed);
	atomic_store_explicit(count, amount, memory_order_relaxed);
	return amount;
}

int arena_new(struct arena_group *group, size_t number, struct arena **arena)
{
	struct arena *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->group = group;
	made->free_lists = (struct free_lists){ &made->lock, &made->heap, number };
	list_init(&made->slabs);
	list_init(&made->idle_slabs);
	list_init(&made->pending);
	list_init(&made->spares);
	heap_init(&made->heap, &made->spares);
	*arena = made;
	return 0;
}

static void drop_part(struct gputopo_buffer *buffer)
{
	void *part = atomic_load_explicit(&buffer->memory, memory_order_relaxed);

	if (part && buffer->block.map)
		BACKEND(buffer->device, part_free, part);
	atomic_store_explicit(&buffer->memory, NULL, memory_order_relaxed);
}

static void batch_free(void *batch)
{
	for (struct gputopo_buffer *buffer = batch;
	     buffer < (struct gputopo_buffer *)batch + RECORDS_IN_BATCH; buffer++) {
		drop_part(buffer);
		event_chain_drop(&buffer->last_uses);
	}
	free(batch);
}

void arena_free(struct arena *arena)
{
	vector_clear(&arena->record_batches, batch_free);
	list_foreach (entry, &arena->slabs)
		slab_free(container_of(entry, struct slab, entry));
	free_lists_clear(&arena->free_lists);
	free(arena->index.entries);
	free(arena);
}

/* Keeps two records at least: one for a new slab, and one for what a cut leaves. */
static inline int stock_records(struct arena *arena)
{
	struct gputopo_buffer *batch;

	if (arena->spares.next != arena->spares.prev)
		return 0;
	batch = vector_push_new(&arena->record_batches, RECORDS_IN_BATCH * sizeof(*batch));
	for (size_t i = 0; batch && i < RECORDS_IN_BATCH; i++) {
		batch[i].magic = BUFFER_MAGIC;
		batch[i].arena = arena;
		batch[i].device = arena->group->device;
		list_append(&arena->spares, &batch[i].block.entry);
	}
	return batch ? 0 : -ENOMEM;
}

static void count_allocation(struct arena_group *group, size_t size)
{
	raise_to(&group->peak_allocated, atomic_fetch_add(&group->allocated, size) + size);
}

static void end_idleness(struct arena *arena, struct slab *slab)
{
	list_remove(&slab->idle_entry);
	add_to(&arena->idle, -slab->size);
}

/* A slab for one use is the oldest at once. */
static void begin_idleness(struct arena *arena, struct slab *slab)
{
	struct arena_group *group = arena->group;
	const size_t idle = add_to(&arena->idle, slab->size);
	bool is_due = slab->single_use;

	slab->idle_since = slab->single_use ? 0 : arena_clock();
	(slab->single_use ? list_prepend : list_append)(&arena->idle_slabs, &slab->idle_entry);
	if (idle > arena->idle_bound) {
		group->idle_bound += idle - arena->idle_bound;
		is_due |= group->idle_bound > group->idle_max;
		arena->idle_bound = idle;
	}
	arena_lower_due(group, is_due ? 0 : slab->idle_since + group->timeout);
}

static inline struct gputopo_buffer *hand_out(struct arena *arena, struct block *block, size_t size,
					      struct free_list *free_list)
{
	struct gputopo_buffer *buffer = buffer_of(block);
	struct slab *slab = buffer_slab(buffer);

	if (slab->taken++ == 0 && !list_empty(&slab->idle_entry))
		end_idleness(arena, slab);
	slab->is_unused = false;
	buffer->is_live = true;
	buffer->size = size;
	buffer->free_list = free_list;
	add_to(&arena->allocated, size);
	if (arena->group->counts)
		count_allocation(arena->group, size);
	return buffer;
}

/* A block that came from a free list goes back there even with no last use: the earlier counts. */
static bool is_in_free_list(const struct gputopo_buffer *buffer)
{
	return buffer->block.epoch && buffer->block.epoch > buffer->free_list->passed;
}

/* The block of a slab for one use stays out of the heaps. */
static inline void put(struct arena *arena, struct gputopo_buffer *buffer)
{
	struct slab *slab = buffer_slab(buffer);

	drop_part(buffer);
	if (!is_in_free_list(buffer))
		buffer->block.epoch = 0;
	if (!slab->single_use)
		heap_put(buffer->block.epoch ? &buffer->free_list->heap : &arena->heap,
			 &buffer->block);
	if (--slab->taken == 0)
		begin_idleness(arena, slab);
}

static struct gputopo_buffer *pending_buffer(struct list *entry)
{
	return buffer_of(container_of(entry, struct block, entry));
}

/* Blocks are polled in the order of freeing, so the first that is busy usually ends the search. */
static int reap(struct arena *arena, bool past_the_first)
{
	list_foreach (entry, &arena->pending) {
		struct gputopo_buffer *buffer = pending_buffer(entry);
		int r = 1;

		while (buffer->last_uses && (r = event_poll(buffer->last_uses)) > 0)
			event_chain_pop(&buffer->last_uses);
		if (r < 0 || (r == 0 && !past_the_first))
			return r;
		if (r == 0)
			continue;
		list_remove(entry);
		arena->pending_count--;
		put(arena, buffer);
	}
	return 0;
}

int arena_collect(struct arena *arena, bool sweeps)
{
	SPIN_LOCKED(&arena->lock);
	int r = reap(arena, true);

	if (sweeps)
		free_lists_sweep(&arena->free_lists, NULL);
	if (!list_empty(&arena->pending))
		arena_lower_due(arena->group, arena_clock() + 1);
	arena->group->idle_bound -= arena->idle_bound - arena->idle;
	arena->idle_bound = arena->idle;
	return r;
}

/* Gives an event of the oldest pending block, until that many blocks have been taken back. */
static int next_pending(struct arena *arena, size_t *blocks, struct gputopo_event **event)
{
	SPIN_LOCKED(&arena->lock);
	const size_t before = arena->pending_count;
	int r = reap(arena, false);

	*blocks = min_size(*blocks, before);
	*blocks -= min_size(*blocks, before - arena->pending_count);
	*event = *blocks && r == 0 ? event_ref(pending_buffer(arena->pending.next)->last_uses) :
				     NULL;
	return r;
}

int arena_wait_for_frees(struct arena *arena)
{
	int r = 0;

	for (size_t blocks = SIZE_MAX; r == 0 && blocks;) {
		AUTO_EVENT struct gputopo_event *event = NULL;

		r = next_pending(arena, &blocks, &event);
		if (r == 0)
			r = event_wait(event);
	}
	if (r == 0)
		r = free_lists_wait(&arena->free_lists);
	return r < 0 ? r : arena_collect(arena, true);
}

int arena_take(struct arena *arena, const struct block_request *request, bool thorough,
	       struct gputopo_buffer **buffer)
{
	SPIN_LOCKED(&arena->lock);
	int r = stock_records(arena);
	struct free_list *free_list = NULL;
	struct block *block;
	struct heap *heap;

	if (r == 0 && request->queue)
		r = free_list_of(&arena->free_lists, request->queue, &free_list);
	if (r == 0 && !list_empty(&arena->pending))
		r = reap(arena, thorough);
	if (r != 0)
		return r;
	if (thorough || arena->free_lists.bytes_since_sweep > arena->held / SWEEP_SHARE)
		free_lists_sweep(&arena->free_lists, free_list);
	block = free_list ? heap_find_in_either(&free_list->heap, &arena->heap, request->rounded) :
			    heap_find(&arena->heap, request->rounded);
	if (!block && thorough && free_list)
		block = heap_borrow(&free_list->heap, &arena->heap, request->rounded);
	if (!block || (request->strict && !buffer_slab(buffer_of(block))->is_exact))
		return 0;
	heap = block->heap;
	heap_withdraw(block);
	heap_cut(heap, block, request->rounded);
	arena->hits++;
	*buffer = hand_out(arena, block, request->size, free_list);
	return 1;
}

int arena_add_slab(struct arena *arena, struct slab *slab, const struct block_request *request,
		   struct gputopo_buffer **buffer)
{
	SPIN_LOCKED(&arena->lock);
	int r = stock_records(arena);
	struct free_list *free_list = NULL;

	if (r == 0 && request && request->queue)
		r = free_list_of(&arena->free_lists, request->queue, &free_list);
	if (r == 0)
		r = slab_index_add(&arena->index, slab);
	if (r != 0)
		return r;
	block_map_start(&slab->map, spare_take(&arena->spares), slab->start, slab->usable);
	list_append(&arena->slabs, &slab->entry);
	add_to(&arena->held, slab->size);
	if (!request) {
		slab->taken = 1;
		put(arena, buffer_of(slab->map.first));
		return 0;
	}
	if (!slab->single_use)
		heap_cut(&arena->heap, slab->map.first, request->rounded);
	*buffer = hand_out(arena, slab->map.first, request->size, free_list);
	return 0;
}

int arena_wrap(struct arena *arena, void *memory, size_t size, struct gputopo_buffer **buffer)
{
	SPIN_LOCKED(&arena->lock);
	int r = stock_records(arena);

	if (r < 0)
		return r;
	*buffer = buffer_of(spare_take(&arena->spares));
	(*buffer)->block.map = NULL;
	(*buffer)->free_list = NULL;
	(*buffer)->is_live = true;
	(*buffer)->size = size;
	(*buffer)->memory = memory;
	return 0;
}

/* Returns the live block, and gives where it starts. The caller holds the lock. */
static struct gputopo_buffer *find_live(const struct arena *arena, const void *address, char **base)
{
	const struct indexed_slab *found = slab_index_find(&arena->index, address);
	const size_t offset = found ? (size_t)((const char *)address - found->base) : 0;
	const struct block *block = found ? block_map_find(&found->slab->map, offset) : NULL;

	if (!block || !buffer_of(block)->is_live ||
	    offset - block->offset >= buffer_of(block)->size)
		return NULL;
	*base = found->base + block->offset;
	return buffer_of(block);
}

bool arena_give_back(struct arena *arena, struct gputopo_buffer *buffer, const void *address,
		     struct last_uses *uses)
{
	SPIN_LOCKED(&arena->lock);
	char *base = NULL;

	if (!buffer)
		buffer = find_live(arena, address, &base);
	if (!buffer || !buffer->is_live || base != address)
		return false;
	buffer->is_live = false;
	if (!buffer->block.map) {
		drop_part(buffer);
		list_append(&arena->spares, &buffer->block.entry);
		return true;
	}
	add_to(&arena->allocated, -buffer->size);
	if (arena->group->counts)
		arena->group->allocated -= buffer->size;
	if (uses->own_queue)
		buffer->block.epoch = free_list_note_free(buffer->free_list, buffer->size);
	if (!uses->events) {
		put(arena, buffer);
		return true;
	}
	buffer->last_uses = steal(&uses->events);
	list_append(&arena->pending, &buffer->block.entry);
	arena->pending_count++;
	arena_lower_due(arena->group, arena_clock() + 1);
	return true;
}

/* The slab is an idle one. */
static bool is_in_no_free_list(const struct arena *arena, const struct slab *slab)
{
	if (slab->single_use)
		return !is_in_free_list(buffer_of(slab->map.first));
	return slab->map.first->heap == &arena->heap && block_is_whole_slab(slab->map.first);
}

static struct slab *detach(struct arena *arena, struct slab *slab)
{
	if (!slab->single_use)
		heap_withdraw(slab->map.first);
	list_append(&arena->spares, &slab->map.first->entry);
	end_idleness(arena, slab);
	list_remove(&slab->entry);
	slab_index_remove(&arena->index, slab);
	add_to(&arena->held, -slab->size);
	return slab;
}

struct slab *arena_steal(struct arena *arena, const struct block_request *request, uint64_t since)
{
	struct slab *best = NULL;
	SPIN_LOCKED(&arena->lock);

	list_foreach (entry, &arena->idle_slabs) {
		struct slab *slab = idle_slab(entry);

		if (!slab->single_use && (slab->is_exact || !request->strict) &&
		    (slab->is_unused || slab->idle_since <= since) &&
		    is_in_no_free_list(arena, slab) && slab->usable >= request->rounded &&
		    (!best || slab->usable < best->usable))
			best = slab;
	}
	return best ? detach(arena, best) : NULL;
}

static struct slab *oldest_idle(const struct arena *arena, bool counts_free_lists)
{
	list_foreach (entry, &arena->idle_slabs)
		if (counts_free_lists || is_in_no_free_list(arena, idle_slab(entry)))
			return idle_slab(entry);
	return NULL;
}

uint64_t arena_oldest(struct arena *arena, bool counts_free_lists)
{
	SPIN_LOCKED(&arena->lock);
	const struct slab *slab = oldest_idle(arena, counts_free_lists);

	return slab ? slab->idle_since : UINT64_MAX;
}

struct slab *arena_evict(struct arena *arena)
{
	SPIN_LOCKED(&arena->lock);
	struct slab *slab = oldest_idle(arena, false);

	return slab ? detach(arena, slab) : NULL;
}

static void measure_heap(const struct heap *heap, struct arena_usage *usage)
{
	usage->free += heap->free_bytes;
	usage->largest_free = max_size(usage->largest_free, heap_largest(heap));
}

void arena_measure(struct arena *arena, struct arena_usage *usage)
{
	SPIN_LOCKED(&arena->lock);

	usage->hits += arena->hits;
	measure_heap(&arena->heap, usage);
	free_list_foreach(free_list, &arena->free_lists) measure_heap(&free_list->heap, usage);
}

struct gputopo_buffer *arena_find(struct arena *arena, const void *address,
				  struct gputopo_pointer_info *info)
{
	SPIN_LOCKED(&arena->lock);
	char *base;
	struct gputopo_buffer *buffer = find_live(arena, address, &base);

	if (buffer)
		*info = (struct gputopo_pointer_info){ buffer_slab(buffer)->kind, true, base,
						       buffer->size };
	return buffer;
}
