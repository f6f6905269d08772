/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/bridge.h"

#include "lib/base/error.h"
#include "lib/mover/memory/pools.h"

struct post {
	struct gputopo_device *device;
	struct gputopo_queue *helpers[2];
	struct gputopo_buffer *buffer;
};

struct ring {
	struct pages pages;
	struct gputopo_device *other; /* that they are also for */
	void *other_pinning; /* where that needs its own */
	bool is_pinned;
};

struct bridge {
	pthread_mutex_t lock;
	struct gputopo_queue *owner;
	struct vector posts, rings;
	void *workspaces[WORKSPACES];

	/* For batches: the packing, and then two halves of tables that are filled in turn. */
	struct pages pages;
	char *on_device;
	size_t half, used;
	struct gputopo_event *other_half_read;
};

static struct bridge *bridge_new(struct gputopo_queue *queue)
{
	struct bridge *made = calloc(1, sizeof(*made)), *other = NULL;
	pthread_mutexattr_t attributes;

	if (!made)
		return NULL;
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&made->lock, &attributes);
	made->owner = queue;
	if (atomic_compare_exchange_strong(&queue->bridge, &other, made))
		return made;
	free(made);
	return other;
}

int bridge_enter(struct gputopo_queue *queue, struct bridge **bridge)
{
	int r = queue_check(queue);

	if (r != 0)
		return r;
	*bridge = queue->bridge ? queue->bridge : bridge_new(queue);
	if (!*bridge)
		return error_no_memory();
	pthread_mutex_lock(&(*bridge)->lock);
	return 0;
}

void bridge_leave(struct bridge **bridge)
{
	if (*bridge)
		pthread_mutex_unlock(&(*bridge)->lock);
}

static void post_free(void *data)
{
	struct post *post = data;

	for (size_t i = 0; i < ARRAY_SIZE(post->helpers); i++)
		queue_free(post->helpers[i]);
	gputopo_buffer_free(post->buffer, NULL);
	free(post);
}

static void ring_free(void *data)
{
	struct ring *ring = data;

	if (ring->other_pinning)
		device_report(ring->other, BACKEND(ring->other, unpin, ring->pages.base,
						   ring->other_pinning, false));
	pinned_free(&ring->pages);
	free(ring);
}

void bridge_free(struct gputopo_queue *queue)
{
	struct bridge *bridge = queue->bridge;

	vector_clear(&bridge->posts, post_free);
	vector_clear(&bridge->rings, ring_free);
	event_drop(&bridge->other_half_read);
	pinned_free(&bridge->pages);
	for (size_t i = 0; i < WORKSPACES; i++)
		free(bridge->workspaces[i]);
	free(bridge);
}

static struct post *post_at(struct bridge *bridge, struct gputopo_device *device)
{
	struct post *post;

	vector_foreach (post, &bridge->posts)
		if (post->device == device)
			return post;
	post = vector_push_new(&bridge->posts, sizeof(*post));
	if (post)
		post->device = device;
	return post;
}

int bridge_helper(struct bridge *bridge, struct gputopo_device *device, enum direction direction,
		  struct gputopo_queue **helper)
{
	struct post *post = post_at(bridge, device);
	int r;

	if (!post)
		return -ENOMEM;
	r = post->helpers[direction] ? 0 : queue_new(device, &post->helpers[direction]);
	*helper = post->helpers[direction];
	return r;
}

int bridge_abandon(struct bridge *bridge, int failure)
{
	const struct post *post;

	vector_foreach (post, &bridge->posts)
		for (size_t i = 0; i < ARRAY_SIZE(post->helpers); i++)
			if (post->helpers[i])
				queue_abandon(post->helpers[i], failure);
	return failure;
}

int bridge_run_on(struct gputopo_queue *queue, struct gputopo_device *device,
		  int (*function)(struct gputopo_queue *queue, const void *data), const void *data)
{
	AUTO_BRIDGE struct bridge *bridge = NULL;
	struct gputopo_queue *helper;
	int r;

	if (!device || device == queue->device)
		return function(queue, data);
	r = bridge_enter(queue, &bridge);
	if (r == 0)
		r = bridge_helper(bridge, device, UPLOAD, &helper);
	if (r != 0)
		return r;
	r = queue_follow(helper, queue);
	if (r == 0)
		r = function(helper, data);
	if (r == 0)
		r = queue_follow(queue, helper);
	return r < 0 ? bridge_abandon(bridge, r) : 0;
}

static size_t ring_size(const struct bridge *bridge)
{
	return BRIDGE_SLOTS * bridge->owner->device->environment->settings.staging_chunk;
}

int bridge_device_memory(struct bridge *bridge, struct gputopo_device *device, struct place *place)
{
	struct gputopo_queue *helper;
	struct post *post;
	int r = bridge_helper(bridge, device, UPLOAD, &helper);

	if (r != 0)
		return r;
	post = post_at(bridge, device);
	r = post->buffer ? 0 : gputopo_buffer_new(helper, ring_size(bridge), 0, &post->buffer);
	if (r < 0)
		return r;
	*place = (struct place){ device, gputopo_buffer_get_pointer(post->buffer) };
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
	if (ring->is_pinned && !pin_alike(from, to) && to->backend->pin &&
	    BACKEND(to, pin, ring->pages.base, size, false, &ring->other_pinning) < 0) {
		fallback_log(to, FALLBACK_PAGEABLE);
		to->pools->pinned->fallbacks++;
		ring->is_pinned = false;
		ring->other_pinning = NULL;
	} else if (ring->is_pinned && !pin_alike(from, to) && to->backend->pin &&
		   !ring->other_pinning) {
		/* CUDA's pinning has no handle, but must be undone too. */
		ring->other_pinning = ring->pages.base;
	}
	return r;
}

static struct ring *find_ring(const struct bridge *bridge, const struct gputopo_device *from,
			      const struct gputopo_device *to, int node)
{
	struct ring *ring;

	vector_foreach (ring, &bridge->rings)
		if (ring->pages.node == node &&
		    ((pin_alike(ring->pages.device, from) && pin_alike(ring->other, to)) ||
		     (pin_alike(ring->pages.device, to) && pin_alike(ring->other, from))))
			return ring;
	return NULL;
}

int bridge_host_memory(struct bridge *bridge, struct gputopo_device *from,
		       struct gputopo_device *to, int node, struct place *place, bool *is_pinned)
{
	struct ring *ring = find_ring(bridge, from, to, node);

	if (!ring) {
		int r;

		ring = vector_push_new(&bridge->rings, sizeof(*ring));
		if (!ring)
			return -ENOMEM;
		ring->other = to;
		r = ring_fill(ring, from, node, ring_size(bridge));
		if (r < 0) {
			ring_free(bridge->rings.items[--bridge->rings.count]);
			return r;
		}
	}
	*place = (struct place){ NULL, ring->pages.base };
	*is_pinned = ring->is_pinned;
	return 0;
}

void *bridge_workspace(struct bridge *bridge, enum bridge_workspace which, size_t size)
{
	if (!bridge->workspaces[which] && !(bridge->workspaces[which] = malloc(size)))
		error_describe("out of memory");
	return bridge->workspaces[which];
}

int bridge_packing(struct bridge *bridge, struct mapped *packing)
{
	struct gputopo_device *device = bridge->owner->device;
	struct pointer_kind kind;
	int r = bridge->pages.base ? 0 :
				     pools_new_pages(device, device->node, 3 * BRIDGE_PACKING_SIZE,
						     PINNED_FOR_STAGING, &bridge->pages);

	if (r == 0 && !bridge->on_device &&
	    (r = registry_classify(device, bridge->pages.base, true, &kind)) == 0)
		bridge->on_device = device->backend->is_cpu ? bridge->pages.base : kind.on_device;
	*packing = (struct mapped){ bridge->pages.base, bridge->on_device };
	return r;
}

static int turn_halves(struct bridge *bridge)
{
	struct gputopo_event *read;
	int r = event_wait(bridge->other_half_read);

	if (r == 0)
		r = queue_record(bridge->owner, &read);
	if (r != 0)
		return r;
	event_drop(&bridge->other_half_read);
	bridge->other_half_read = read;
	bridge->half = !bridge->half;
	bridge->used = 0;
	return 0;
}

int bridge_table(struct bridge *bridge, size_t size, struct mapped *table)
{
	int r = bridge->used + size > BRIDGE_PACKING_SIZE ? turn_halves(bridge) : 0;
	size_t at = (1 + bridge->half) * BRIDGE_PACKING_SIZE + bridge->used;

	if (r < 0)
		return r;
	*table = (struct mapped){ bridge->pages.base + at, bridge->on_device + at };
	bridge->used += size;
	return 0;
}
