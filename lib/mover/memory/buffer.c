/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/buffer.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mover/device/deferred.h"
#include "lib/mover/memory/pools.h"

static int from_pool(struct gputopo_queue *queue, size_t size, struct gputopo_buffer **buffer)
{
	return pool_take(pools_of(queue->device)->on_device, queue, size, false, buffer);
}

/* Copies in a task queue may be waiting for the link's test or the chunk that this is for. */
int buffer_new_if_room(struct gputopo_queue *queue, size_t size, struct gputopo_buffer **buffer)
{
	int r;

	task_forbid_waiting(true);
	r = from_pool(queue, size, buffer);
	task_forbid_waiting(false);
	return r;
}

static inline int from_device(struct gputopo_queue *queue, size_t size,
			      struct gputopo_buffer **buffer)
{
	struct gputopo_device *device = queue->device;
	size_t room = 0;
	int r;

	while ((r = from_pool(queue, size, buffer)) == -ENOMEM && size <= device->traits.largest) {
		struct failure lack = { 0 };

		failure_keep(&lack, r);
		device_free_memory(device, &room);
		if (!pools_of(device)->shrinker(device, size > room ? size - room : 1))
			return failure_raise(&lack);
	}
	return r;
}

static int zero_copy(struct gputopo_queue *queue, size_t size, bool strict,
		     struct gputopo_buffer **buffer)
{
	struct pool *pool;
	int r = pools_get(queue->device, GPUTOPO_KIND_ZERO_COPY, GPUTOPO_NODE_NEAR, &pool);

	if (r != 0)
		return r;
	r = pool_take(pool, NULL, size, strict, buffer);
	if (r == 0 || strict)
		return r;
	fallback_log(queue->device, FALLBACK_NOT_ZERO_COPY);
	r = from_device(queue, size, buffer);
	pool->fallbacks += r == 0;
	return r;
}

int gputopo_buffer_new(struct gputopo_queue *queue, size_t size, unsigned int flags,
		       struct gputopo_buffer **buffer)
{
	int r = queue && buffer ? device_check(queue->device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, flags & ~(unsigned int)GPUTOPO_ZERO_COPY);
	if (r != 0)
		return r;
	r = flags & GPUTOPO_ZERO_COPY ?
		    zero_copy(queue, size, wants_strict(queue->device, flags), buffer) :
		    from_device(queue, size, buffer);
	if (r < 0)
		return error_set(r, "no buffer of %s on %s: %s", SIZE_TEXT(size), queue->device->id,
				 error_message());
	return 0;
}

int gputopo_buffer_wrap(struct gputopo_device *device, void *pointer, size_t size,
			struct gputopo_buffer **buffer)
{
	struct arena *arena;
	int r = pointer && buffer ? device_check(device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, 0);
	if (r == 0)
		r = BACKEND(device, memory_check, pointer, size);
	if (r == 0)
		r = pool_get_arena(pools_of(device)->on_device, &arena);
	return r != 0 ? r : arena_wrap(arena, pointer, size, buffer);
}

/* Fails for NULL, for what is no buffer, and in a child of fork(). */
static int buffer_check(const struct gputopo_buffer *buffer)
{
	if (!buffer || buffer->magic != BUFFER_MAGIC)
		return error_set(
			-EINVAL,
			"%p is not a buffer; it must come from gputopo_buffer_new() or _wrap()",
			(const void *)buffer);
	return device_check(buffer->device);
}

/* Without memory for an event it waits instead, so that freeing never fails for want of any. */
int last_uses_add_event(const struct gputopo_device *device, struct gputopo_queue *queue,
			struct last_uses *uses)
{
	struct gputopo_event *event;
	int r = queue_check(queue);

	if (r != 0)
		return r;
	/* The event would outlive that context. */
	if (queue->device->environment != device->environment)
		return error_set(-EINVAL, "the last use is on another context's queue; "
					  "finish that queue, and free with no last use");
	if (queue_record_all(queue, &event) < 0) {
		queue_catch_up(queue);
		return queue_finish(queue);
	}
	event->next = uses->events;
	uses->events = event;
	return 0;
}

static inline int free_buffer(struct gputopo_buffer *buffer, struct gputopo_queue *const *last_uses,
			      size_t count)
{
	CLEANUP(last_uses_clear) struct last_uses uses = { false };
	int r = buffer ? buffer_check(buffer) : 0;

	if (!buffer || r != 0)
		return r;
	if (buffer->block.map)
		r = last_uses_mark(buffer->device, buffer->free_list, last_uses, count, &uses);
	if (r != 0)
		return r;
	if (!arena_give_back(buffer->arena, buffer, NULL, &uses))
		return error_set(-EINVAL, "the buffer was freed already");
	pools_tend_if_due(pools_of(buffer->device));
	return 0;
}

int gputopo_buffer_free(struct gputopo_buffer *buffer, struct gputopo_queue *last_use)
{
	return free_buffer(buffer, &last_use, 1);
}

int gputopo_buffer_free_after(struct gputopo_buffer *buffer, struct gputopo_queue *const *last_uses,
			      size_t count)
{
	return free_buffer(buffer, last_uses, count);
}

int gputopo_buffer_free_at(struct gputopo_device *device, void *pointer,
			   struct gputopo_queue *const *last_uses, size_t count)
{
	struct gputopo_pointer_info info;
	int r = device_check(device);

	if (r != 0 || !pointer)
		return r;
	if (device->backend->has_handles)
		return error_set(-ENOTSUP, "a cl_mem is no address; use gputopo_buffer_free()");
	pool_foreach (pool, pools_of(device)) {
		struct gputopo_buffer *buffer =
			pool_is_for_buffers(pool) ? pool_find(pool, pointer, &info) : NULL;

		if (buffer && info.base == pointer)
			return free_buffer(buffer, last_uses, count);
	}
	return error_set(
		-EINVAL,
		"%p is not the start of a buffer from gputopo_buffer_new() on %s, or that was freed",
		pointer, device->id);
}

static void *make_part(struct gputopo_buffer *buffer)
{
	void *part, *other = NULL;

	if (BACKEND(buffer->device, part_new, buffer_slab(buffer)->memory, buffer->block.offset,
		    buffer->size, &part) < 0)
		return NULL;
	if (atomic_compare_exchange_strong(&buffer->memory, &other, part))
		return part;
	BACKEND(buffer->device, part_free, part);
	return other;
}

static bool is_usable(const struct gputopo_buffer *buffer)
{
	if (buffer_check(buffer) < 0)
		return false;
	if (!buffer->is_live)
		error_describe("the buffer was freed");
	return buffer->is_live;
}

void *gputopo_buffer_get_pointer(struct gputopo_buffer *buffer)
{
	if (!is_usable(buffer))
		return NULL;
	if (buffer->memory)
		return buffer->memory;
	return buffer->device->backend->has_handles ?
		       make_part(buffer) :
		       (char *)buffer_slab(buffer)->memory + buffer->block.offset;
}

void *gputopo_buffer_get_host_pointer(const struct gputopo_buffer *buffer)
{
	return is_usable(buffer) ? buffer_host_address(buffer) : NULL;
}

int gputopo_buffer_get_kind(const struct gputopo_buffer *buffer)
{
	if (!is_usable(buffer))
		return -EINVAL;
	return buffer->block.map ? (int)buffer_slab(buffer)->kind : GPUTOPO_KIND_DEVICE;
}

size_t gputopo_buffer_get_size(const struct gputopo_buffer *buffer)
{
	return is_usable(buffer) ? buffer->size : 0;
}
