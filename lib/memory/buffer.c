/* SPDX-License-Identifier: MIT */
#include "lib/memory/buffer.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/device/queue.h"

/* Allocates, unless it is given memory to wrap. */
static int make(struct gputopo_device *device, void *memory, size_t size,
		struct gputopo_buffer **buffer)
{
	AUTO_FREE struct gputopo_buffer *made = calloc(1, sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	*made = (struct gputopo_buffer){ device, memory, size, .wrapped = memory != NULL };
	r = memory ? BACKEND(device, memory_check, memory, size) :
		     BACKEND(device, memory_new, size, &made->memory);
	if (r < 0)
		return error_set(r, "no buffer of %s on %s: %s", SIZE_TEXT(size), device->id,
				 error_message());
	device_track(device, &device->buffers, &made->link);
	*buffer = steal(&made);
	return 0;
}

static void destroy(struct gputopo_buffer *buffer)
{
	struct gputopo_device *device = buffer->device;

	device_forget(device, &buffer->link);
	if (!buffer->wrapped)
		device_report(device, BACKEND(device, memory_free, buffer->memory, buffer->size));
	free(buffer);
}

void buffers_free_all(struct gputopo_device *device)
{
	list_foreach (link, &device->buffers)
		destroy(list_entry(link, struct gputopo_buffer, link));
}

int gputopo_buffer_new(struct gputopo_queue *queue, size_t size, unsigned int flags,
		       struct gputopo_buffer **buffer)
{
	int r = buffer ? queue_check(queue) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, flags);
	return r < 0 ? r : make(queue->device, NULL, size, buffer);
}

int gputopo_buffer_wrap(struct gputopo_device *device, void *pointer, size_t size,
			struct gputopo_buffer **buffer)
{
	int r = pointer && buffer ? device_check(device) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, 0);
	return r < 0 ? r : make(device, pointer, size, buffer);
}

int gputopo_buffer_free(struct gputopo_buffer *buffer, struct gputopo_queue *last_use)
{
	int r;

	if (!buffer)
		return 0;
	r = device_check(buffer->device);
	if (r == 0 && last_use)
		r = gputopo_queue_finish(last_use);
	if (r == 0)
		destroy(buffer);
	return r;
}

void *gputopo_buffer_get_pointer(const struct gputopo_buffer *buffer)
{
	return buffer ? buffer->memory : NULL;
}

size_t gputopo_buffer_get_size(const struct gputopo_buffer *buffer)
{
	return buffer ? buffer->size : 0;
}
