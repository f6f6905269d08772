/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/helpers.h"

#include "lib/base/error.h"
#include "lib/mover/memory/buffer.h"
#include "lib/mover/memory/pools.h"

#define TABLES_SIZE MIB

/* What the queue has on one device. */
struct remote {
	struct gputopo_device *device;
	struct gputopo_queue *queues[2];
	struct gputopo_buffer *buffer;
};

struct ring {
	struct pages pages;
	struct gputopo_device *other; /* that they are also for */
	void *other_pinning; /* where that needs its own */
	bool is_pinned;
	struct release release;
};

struct helpers {
	struct attachment attachment;
	pthread_mutex_t lock;
	struct gputopo_queue *owner;
	struct vector remotes, rings;
	void *workspaces[WORKSPACES];

	/* For batches: two halves of tables that are filled in turn. */
	struct ring *tables;
	char *on_device;
	size_t half, used;
	struct gputopo_event *other_half_read;
};

void helpers_leave(struct helpers **helpers)
{
	if (*helpers)
		pthread_mutex_unlock(&(*helpers)->lock);
}

static void remote_free(void *data)
{
	struct remote *remote = data;

	for (size_t i = 0; i < ARRAY_SIZE(remote->queues); i++)
		queue_free(remote->queues[i]);
	gputopo_buffer_free(remote->buffer, NULL);
	free(remote);
}

static void ring_unpin(struct release *release)
{
	struct ring *ring = container_of(release, struct ring, release);

	if (ring->other_pinning)
		device_report(ring->other, BACKEND(ring->other, unpin, ring->pages.base,
						   ring->other_pinning, false));
	pinned_free(&ring->pages);
	free(ring);
}

/* Freeing a queue waits for that queue alone. */
static void ring_free(void *data)
{
	struct ring *ring = data;

	ring->release.run = ring_unpin;
	pools_release(ring->pages.device, &ring->release);
}

static void helpers_free(struct attachment *attachment)
{
	struct helpers *helpers = container_of(attachment, struct helpers, attachment);

	vector_clear(&helpers->remotes, remote_free);
	vector_clear(&helpers->rings, ring_free);
	event_drop(&helpers->other_half_read);
	if (helpers->tables)
		ring_free(helpers->tables);
	for (size_t i = 0; i < WORKSPACES; i++)
		free(helpers->workspaces[i]);
	free(helpers);
}

static struct helpers *helpers_new(struct gputopo_queue *queue)
{
	struct helpers *made = calloc(1, sizeof(*made));
	pthread_mutexattr_t attributes;

	if (!made)
		return NULL;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&made->lock, &attributes);
	made->attachment.free = helpers_free;
	made->owner = queue;
	return container_of(queue_attach(queue, &made->attachment), struct helpers, attachment);
}

int helpers_enter(struct gputopo_queue *queue, struct helpers **helpers)
{
	struct attachment *attachment = queue_attachment(queue, helpers_free);
	int r = queue_check(queue);

	if (r != 0)
		return r;
	*helpers = attachment ? container_of(attachment, struct helpers, attachment) :
				helpers_new(queue);
	if (!*helpers)
		return error_no_memory();
	pthread_mutex_lock(&(*helpers)->lock);
	return 0;
}

static struct remote *remote_on(struct helpers *helpers, struct gputopo_device *device)
{
	struct remote *remote;

	vector_foreach (remote, &helpers->remotes)
		if (remote->device == device)
			return remote;
	remote = vector_push_new(&helpers->remotes, sizeof(*remote));
	if (remote)
		remote->device = device;
	return remote;
}

int helpers_get_queue(struct helpers *helpers, struct gputopo_device *device,
		      enum direction direction, struct gputopo_queue **helper)
{
	struct remote *remote = remote_on(helpers, device);
	int r;

	if (!remote)
		return -ENOMEM;
	r = remote->queues[direction] ? 0 : queue_new(device, &remote->queues[direction]);
	*helper = remote->queues[direction];
	return r;
}

int helpers_abandon(struct helpers *helpers, int failure)
{
	const struct remote *remote;

	vector_foreach (remote, &helpers->remotes)
		for (size_t i = 0; i < ARRAY_SIZE(remote->queues); i++)
			if (remote->queues[i])
				queue_abandon(remote->queues[i], failure);
	return failure;
}

int helpers_run_on(struct gputopo_queue *queue, struct gputopo_device *device,
		   int (*function)(struct gputopo_queue *queue, const void *data), const void *data)
{
	AUTO_HELPERS struct helpers *helpers = NULL;
	struct gputopo_queue *helper;
	int r;

	if (!device || device == queue->device)
		return function(queue, data);
	r = helpers_enter(queue, &helpers);
	if (r == 0)
		r = helpers_get_queue(helpers, device, UPLOAD, &helper);
	if (r != 0)
		return r;
	r = queue_follow(helper, queue);
	if (r == 0)
		r = function(helper, data);
	if (r == 0)
		r = queue_follow(queue, helper);
	return r < 0 ? helpers_abandon(helpers, r) : 0;
}

static size_t ring_size(const struct helpers *helpers)
{
	return DETOUR_SLOTS * helpers->owner->device->environment->settings.staging_chunk;
}

int helpers_device_memory(struct helpers *helpers, struct gputopo_device *device, bool may_evict,
			  struct place *place)
{
	struct gputopo_queue *helper;
	struct remote *remote;
	int r = helpers_get_queue(helpers, device, UPLOAD, &helper);

	if (r != 0)
		return r;
	remote = remote_on(helpers, device);
	if (!remote->buffer)
		r = may_evict ? gputopo_buffer_new(helper, ring_size(helpers), 0, &remote->buffer) :
				buffer_new_if_room(helper, ring_size(helpers), &remote->buffer);
	if (r < 0)
		return r;
	*place = (struct place){ device, gputopo_buffer_get_pointer(remote->buffer) };
	return place->memory ? 0 : -EIO;
}

static bool pin_alike(const struct gputopo_device *a, const struct gputopo_device *b)
{
	return a == b || (a->backend == b->backend && a->backend->spans_devices);
}

static int ring_fill(struct ring *ring, struct gputopo_device *from, int node, size_t size)
{
	struct gputopo_device *to = ring->other;
	int r = pools_new_pages(from, node, size, PINNED_FOR_STAGING, &ring->pages);

	ring->is_pinned = r == 0 && ring->pages.kind == GPUTOPO_KIND_PINNED;
	if (!ring->is_pinned || pin_alike(from, to) || !to->backend->pin)
		return r;
	if (BACKEND(to, pin, ring->pages.base, size, PIN_FOR_COPIES, &ring->other_pinning) < 0) {
		fallback_log(to, FALLBACK_PAGEABLE);
		pools_of(to)->pinned->fallbacks++;
		ring->is_pinned = false;
		ring->other_pinning = NULL;
	} else if (!ring->other_pinning) {
		/* CUDA's pinning has no handle, but must be undone too. */
		ring->other_pinning = ring->pages.base;
	}
	return r;
}

static bool ring_serves(const struct ring *ring, const struct ring *wanted)
{
	const struct gputopo_device *from = wanted->pages.device, *to = wanted->other;

	return ring->pages.node == wanted->pages.node && ring->pages.size == wanted->pages.size &&
	       ((pin_alike(ring->pages.device, from) && pin_alike(ring->other, to)) ||
		(pin_alike(ring->pages.device, to) && pin_alike(ring->other, from)));
}

static bool is_such_a_ring(const struct release *release, const void *wanted)
{
	return release->run == ring_unpin &&
	       ring_serves(container_of(release, struct ring, release), wanted);
}

/* While a device is busy, those of freed queues wait to be unpinned, and are used again. */
static int ring_new(const struct ring *wanted, struct ring **ring)
{
	struct gputopo_device *from = wanted->pages.device;
	struct release *left = reaper_reclaim(&pools_of(from)->reaper, is_such_a_ring, wanted);
	struct ring *made =
		left ? container_of(left, struct ring, release) : calloc(1, sizeof(*made));
	int r = 0;

	if (!made)
		return error_no_memory();
	if (!left) {
		made->other = wanted->other;
		r = ring_fill(made, from, wanted->pages.node, wanted->pages.size);
	}
	if (r < 0)
		ring_unpin(&made->release);
	else
		*ring = made;
	return r;
}

int helpers_host_memory(struct helpers *helpers, struct gputopo_device *from,
			struct gputopo_device *to, int node, struct place *place, bool *is_pinned)
{
	const struct ring wanted = { { .size = ring_size(helpers), .node = node, .device = from },
				     to };
	struct ring *ring;

	vector_foreach (ring, &helpers->rings)
		if (ring_serves(ring, &wanted))
			break;
	if (!ring) {
		int r = ring_new(&wanted, &ring);

		if (r == 0 && (r = vector_push(&helpers->rings, ring)) < 0)
			ring_free(ring);
		if (r != 0)
			return r;
	}
	*place = (struct place){ NULL, ring->pages.base };
	*is_pinned = ring->is_pinned;
	return 0;
}

void *helpers_workspace(struct helpers *helpers, enum workspace which, size_t size)
{
	if (!helpers->workspaces[which] && !(helpers->workspaces[which] = malloc(size)))
		error_describe("out of memory");
	return helpers->workspaces[which];
}

int helpers_have_tables(struct helpers *helpers)
{
	struct gputopo_device *device = helpers->owner->device;
	const struct ring wanted = {
		{ .size = 2 * TABLES_SIZE, .node = device->node, .device = device }, device
	};
	int r = helpers->tables ? 0 : ring_new(&wanted, &helpers->tables);
	struct pointer_kind kind;

	if (r == 0 && !helpers->on_device &&
	    (r = registry_classify(device, helpers->tables->pages.base, true, &kind)) == 0)
		helpers->on_device =
			device->backend->is_cpu ? helpers->tables->pages.base : kind.on_device;
	return r < 0 ? r : helpers->on_device != NULL;
}

static int turn_halves(struct helpers *helpers)
{
	struct gputopo_event *read;
	int r = event_wait(helpers->other_half_read);

	if (r == 0)
		r = queue_record(helpers->owner, &read);
	if (r != 0)
		return r;
	event_drop(&helpers->other_half_read);
	helpers->other_half_read = read;
	helpers->half = !helpers->half;
	helpers->used = 0;
	return 0;
}

int helpers_table(struct helpers *helpers, size_t size, struct mapped *table)
{
	int r = helpers->used + size > TABLES_SIZE ? turn_halves(helpers) : 0;
	size_t at = helpers->half * TABLES_SIZE + helpers->used;

	if (r < 0)
		return r;
	*table = (struct mapped){ helpers->tables->pages.base + at, helpers->on_device + at };
	helpers->used += size;
	return 0;
}
