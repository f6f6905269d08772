/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/resources.h"

#include "lib/base/error.h"
#include "lib/mover/memory/buffer.h"
#include "lib/mover/transfer/staging-pool.h"

#define TABLES_SIZE MIB

/* What the queue has on one device. */
struct remote {
	struct gputopo_device *device;
	struct gputopo_queue *queues[2];
	struct gputopo_buffer *buffer;
};

struct resources {
	struct attachment attachment;
	pthread_mutex_t lock;
	struct gputopo_queue *owner;
	struct vector remotes, staging;
	void *workspaces[WORKSPACES];

	/* The tables of batches lie in two halves, which are filled in turn. */
	struct staging_buffer *tables;
	size_t half, used;
	struct gputopo_event *other_half_read;
};

void resources_leave(struct resources **resources)
{
	if (*resources)
		pthread_mutex_unlock(&(*resources)->lock);
}

static void remote_free(void *data)
{
	struct remote *remote = data;

	for (size_t i = 0; i < ARRAY_SIZE(remote->queues); i++)
		queue_free(remote->queues[i]);
	gputopo_buffer_free(remote->buffer, NULL);
	free(remote);
}

/* Freeing a queue waits for that queue alone, so its buffers are unpinned later. */
static void retire(void *buffer)
{
	staging_retire(buffer);
}

static void resources_free(struct attachment *attachment)
{
	struct resources *resources = container_of(attachment, struct resources, attachment);

	vector_clear(&resources->remotes, remote_free);
	vector_clear(&resources->staging, retire);
	event_drop(&resources->other_half_read);
	if (resources->tables)
		staging_retire(resources->tables);
	for (size_t i = 0; i < WORKSPACES; i++)
		free(resources->workspaces[i]);
	free(resources);
}

static struct resources *resources_new(struct gputopo_queue *queue)
{
	struct resources *made = calloc(1, sizeof(*made));
	pthread_mutexattr_t attributes;

	if (!made)
		return NULL;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&made->lock, &attributes);
	made->attachment.free = resources_free;
	made->owner = queue;
	return container_of(queue_attach(queue, &made->attachment), struct resources, attachment);
}

int resources_enter(struct gputopo_queue *queue, struct resources **resources)
{
	struct attachment *attachment = queue_attachment(queue, resources_free);
	int r = queue_check(queue);

	if (r != 0)
		return r;
	*resources = attachment ? container_of(attachment, struct resources, attachment) :
				  resources_new(queue);
	if (!*resources)
		return error_no_memory();
	pthread_mutex_lock(&(*resources)->lock);
	return 0;
}

static struct remote *remote_on(struct resources *resources, struct gputopo_device *device)
{
	struct remote *remote;

	vector_foreach (remote, &resources->remotes)
		if (remote->device == device)
			return remote;
	remote = vector_push_new(&resources->remotes, sizeof(*remote));
	if (remote)
		remote->device = device;
	return remote;
}

int resources_stream(struct resources *resources, struct gputopo_device *device,
		     enum direction direction, struct gputopo_queue **stream)
{
	struct remote *remote = remote_on(resources, device);
	int r;

	if (!remote)
		return -ENOMEM;
	r = remote->queues[direction] ? 0 : queue_new(device, &remote->queues[direction]);
	*stream = remote->queues[direction];
	if (r == 0)
		(*stream)->last_plan = resources->owner->last_plan;
	return r;
}

int resources_abandon(struct resources *resources, int failure)
{
	const struct remote *remote;

	vector_foreach (remote, &resources->remotes)
		for (size_t i = 0; i < ARRAY_SIZE(remote->queues); i++)
			if (remote->queues[i])
				queue_abandon(remote->queues[i], failure);
	return failure;
}

int queue_run_on(struct gputopo_queue *queue, struct gputopo_device *device,
		 int (*function)(struct gputopo_queue *queue, const void *data), const void *data)
{
	AUTO_RESOURCES struct resources *resources = NULL;
	struct gputopo_queue *stream;
	int r;

	if (!device || device == queue->device)
		return function(queue, data);
	r = resources_enter(queue, &resources);
	if (r == 0)
		r = resources_stream(resources, device, UPLOAD, &stream);
	if (r != 0)
		return r;
	r = queue_follow(stream, queue);
	if (r == 0)
		r = function(stream, data);
	if (r == 0)
		r = queue_follow(queue, stream);
	return r < 0 ? resources_abandon(resources, r) : 0;
}

static size_t ring_size(const struct resources *resources)
{
	return STAGED_ROUTE_BLOCKS * resources->owner->device->environment->settings.staging_chunk;
}

int resources_device_memory(struct resources *resources, struct gputopo_device *device,
			    bool may_evict, struct place *place)
{
	struct gputopo_queue *stream;
	struct remote *remote;
	int r = resources_stream(resources, device, UPLOAD, &stream);

	if (r != 0)
		return r;
	remote = remote_on(resources, device);
	if (!remote->buffer)
		r = may_evict ?
			    gputopo_buffer_new(stream, ring_size(resources), 0, &remote->buffer) :
			    buffer_new_if_room(stream, ring_size(resources), &remote->buffer);
	if (r < 0)
		return r;
	*place = (struct place){ device, gputopo_buffer_get_pointer(remote->buffer) };
	return place->memory ? 0 : -EIO;
}

int resources_host_memory(struct resources *resources, struct gputopo_device *from,
			  struct gputopo_device *to, int node, struct place *place, bool *is_pinned)
{
	const struct staging_need need = { from, to, node, ring_size(resources) };
	struct staging_buffer *buffer;

	vector_foreach (buffer, &resources->staging)
		if (staging_serves(buffer, &need))
			break;
	if (!buffer) {
		int r = staging_take(&need, &buffer);

		if (r == 0 && (r = vector_push(&resources->staging, buffer)) < 0)
			staging_retire(buffer);
		if (r != 0)
			return r;
	}
	*place = (struct place){ NULL, buffer->pages.base };
	*is_pinned = buffer->is_pinned;
	return 0;
}

void *resources_workspace(struct resources *resources, enum workspace which, size_t size)
{
	if (!resources->workspaces[which] && !(resources->workspaces[which] = malloc(size)))
		error_describe("out of memory");
	return resources->workspaces[which];
}

int resources_have_tables(struct resources *resources)
{
	struct gputopo_device *device = resources->owner->device;
	const struct staging_need need = { device, device, device->node, 2 * TABLES_SIZE };
	int r = resources->tables ? 0 : staging_take(&need, &resources->tables);

	return r != 0 ? r : resources->tables->on_device != NULL;
}

static int turn_halves(struct resources *resources)
{
	struct gputopo_event *read;
	int r = event_wait(resources->other_half_read);

	if (r == 0)
		r = queue_record(resources->owner, &read);
	if (r != 0)
		return r;
	event_drop(&resources->other_half_read);
	resources->other_half_read = read;
	resources->half = !resources->half;
	resources->used = 0;
	return 0;
}

int resources_table(struct resources *resources, size_t size, struct mapped *table)
{
	int r = resources->used + size > TABLES_SIZE ? turn_halves(resources) : 0;
	size_t at = resources->half * TABLES_SIZE + resources->used;

	if (r < 0)
		return r;
	*table = (struct mapped){ resources->tables->pages.base + at,
				  resources->tables->on_device + at };
	resources->used += size;
	return 0;
}
