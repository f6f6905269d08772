/* SPDX-License-Identifier: MIT */
/* Uploads and downloads: checks them, and chooses between the direct way and staging. */
#include "lib/base/error.h"
#include "lib/device/queue.h"
#include "lib/memory/buffer.h"
#include "lib/memory/pools.h"
#include "lib/transfer/staging.h"

static int check(const struct gputopo_queue *queue, const struct gputopo_buffer *buffer,
		 const struct copy *copy, unsigned int flags)
{
	int r;

	if (!queue || !buffer || (copy->size && !copy->host))
		return error_set(-EINVAL, "the copy's queue, buffer or host pointer is NULL");
	r = buffer_check(buffer);
	if (r < 0)
		return r;
	if (buffer->device != queue->device)
		return error_set(-EINVAL,
				 "the buffer is on %s and the queue on %s; use a queue of the "
				 "buffer's own device and context",
				 buffer->device->id, queue->device->id);
	if (!range_fits(copy->offset, copy->size, buffer->size))
		return error_set(-ERANGE, "%zu bytes at offset %zu do not fit in a buffer of %zu",
				 copy->size, copy->offset, buffer->size);
	return error_check_flags(flags, GPUTOPO_STRICT);
}

/*
 * Walks the registrations under the host memory, since one copy may not cross from one to the
 * next, and copies each if there is a queue. 1 if they cover it all.
 */
static int walk_pinned(struct gputopo_device *device, const struct copy *copy,
		       struct gputopo_queue *queue)
{
	for (size_t at = 0; at < copy->size;) {
		struct copy part;
		size_t extent;
		int r = registry_pinned_extent(device, copy->host + at, &extent);

		if (r < 0 || extent == 0)
			return r;
		part = copy_part(copy, at, extent);
		r = queue ? queue_copy(queue, &part) : 0;
		if (r < 0)
			return r;
		at += part.size;
	}
	return 1;
}

static int copy_pinned(struct gputopo_queue *queue, const struct copy *copy)
{
	int completes = copy->size < queue->device->environment->settings.async_threshold ?
				queue_is_idle(queue) :
				0;
	int r = completes < 0 ? completes : walk_pinned(queue->device, copy, queue);

	return r >= 0 && completes ? queue_finish(queue) : r;
}

static int copy_pageable(struct gputopo_queue *queue, const struct copy *copy, unsigned int flags)
{
	int r;

	if (flags & GPUTOPO_STRICT)
		return error_set(-ENOTSUP, "the host memory is not all pinned; take it from "
					   "gputopo_host_alloc(), or drop GPUTOPO_STRICT");
	/* The CPU touches the host memory, which earlier work on the queue may use as well. */
	r = gputopo_queue_finish(queue);
	return r < 0 ? r : staging_copy(queue->device, copy);
}

static int transfer(struct gputopo_queue *queue, struct gputopo_buffer *buffer, struct copy copy,
		    unsigned int flags, struct gputopo_event **event)
{
	int r = check(queue, buffer, &copy, flags);

	if (r == 0 && event)
		r = queue_check(queue);
	if (r == 0)
		r = walk_pinned(queue->device, &copy, NULL);
	if (r < 0)
		return r;
	copy.memory = gputopo_buffer_get_pointer(buffer);
	if (!copy.memory)
		return -EINVAL;
	pools_tend_if_due(queue->device->pools);
	r = r ? copy_pinned(queue, &copy) : copy_pageable(queue, &copy, flags);
	if (r >= 0)
		r = event ? gputopo_queue_record(queue, event) : 0;
	/* The caller of a copy that failed must be free to let go of its memory. */
	if (r < 0 && r != -ENOTSUP)
		queue_abandon(queue, r);
	return r;
}

int gputopo_upload(struct gputopo_queue *queue, struct gputopo_buffer *to, size_t offset,
		   const void *from, size_t size, unsigned int flags, struct gputopo_event **event)
{
	struct copy copy = { UPLOAD, NULL, offset, (char *)(uintptr_t)from, size };

	return transfer(queue, to, copy, flags, event);
}

int gputopo_download(struct gputopo_queue *queue, void *to, struct gputopo_buffer *from,
		     size_t offset, size_t size, unsigned int flags, struct gputopo_event **event)
{
	return transfer(queue, from, (struct copy){ DOWNLOAD, NULL, offset, to, size }, flags,
			event);
}
