/* SPDX-License-Identifier: MIT */
/* The prefetches that the application asks for, into device memory and into L2. */
#include "lib/base/error.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/chunk/model.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/chunk/scheduler.h"
#include "lib/mover/device/queue.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/region/ahead.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/managed.h"
#include "lib/mover/region/view.h"
#include "lib/mover/transfer/place.h"

#define LEVEL_FLAGS (GPUTOPO_TO_L2 | GPUTOPO_TO_L1)
#define STRATEGY_FLAGS \
	(GPUTOPO_STRATEGY_SEQUENTIAL | GPUTOPO_STRATEGY_RANDOM | GPUTOPO_STRATEGY_ADAPTIVE)
#define PRIORITY_FLAGS (GPUTOPO_PRIORITY_LOW | GPUTOPO_PRIORITY_HIGH)
#define HINT_FLAGS (GPUTOPO_HINT_READ_ONCE | GPUTOPO_HINT_READ_MOSTLY | GPUTOPO_HINT_WRITE_MOSTLY)

/* Fails if the caller is strict, and else logs the present error with what is done instead. */
static int settle(struct gputopo_device *device, unsigned int flags, const char *outcome)
{
	if (wants_strict(device, flags))
		return -ENOTSUP;
	log_fallback(&device->environment->log, &scheduler_of(device)->warned_of_level, "%s; %s",
		     error_message(), outcome);
	return 0;
}

/* Checks a prefetch's queue and flags, and lowers the level in them to one that can be had. */
static int level_check(struct gputopo_queue *queue, unsigned int *flags)
{
	static const unsigned int groups[] = { LEVEL_FLAGS, STRATEGY_FLAGS, PRIORITY_FLAGS,
					       HINT_FLAGS };
	int r = queue_check(queue);

	if (r == 0)
		r = error_check_flags(*flags, GPUTOPO_STRICT | LEVEL_FLAGS | STRATEGY_FLAGS |
						      PRIORITY_FLAGS | HINT_FLAGS);
	for (size_t i = 0; i < ARRAY_SIZE(groups) && r == 0; i++)
		if (__builtin_popcount(*flags & groups[i]) > 1)
			r = error_set(-EINVAL,
				      "give at most one level, strategy, priority and hint");
	if (r != 0 || !(*flags & LEVEL_FLAGS))
		return r;
	if (!queue->device->backend->controls_l2) {
		error_describe("the %s back end cannot fill a cache", queue->device->backend->name);
		*flags &= ~(unsigned int)LEVEL_FLAGS;
		return settle(queue->device, *flags, "the data goes to device memory");
	}
	if (!(*flags & GPUTOPO_TO_L1))
		return 0;
	error_describe("only a kernel can fill L1: see gputopo-device.h");
	*flags ^= LEVEL_FLAGS;
	return settle(queue->device, *flags, "the data goes to L2");
}

/* Loads device memory into L2, and returns the level that it got. */
static int level_load(struct gputopo_queue *queue, const char *address, size_t size,
		      unsigned int flags)
{
	struct gputopo_device *device = queue->device;
	bool persists = flags & GPUTOPO_HINT_READ_MOSTLY;
	int r = 0;

	if (persists) {
		LOCKED(&device->l2_lock);

		r = BACKEND(device, l2_hold, queue->stream, address, size, &queue->l2_window);
	}
	persists &= r == 0;
	if (r == -ENOTSUP)
		r = settle(device, flags, "the data is loaded, but not held");
	if (r == 0)
		r = BACKEND(device, l2_load, queue->stream, address, size, persists);
	if (device_refused_kernel(device, r))
		return wants_strict(device, flags) ? -ENOTSUP : GPUTOPO_LEVEL_GLOBAL;
	return r < 0 ? r : persists ? GPUTOPO_LEVEL_L2_HELD : GPUTOPO_LEVEL_L2;
}

int gputopo_buffer_prefetch(struct gputopo_buffer *buffer, struct gputopo_queue *queue,
			    size_t offset, size_t length, unsigned int flags)
{
	struct place place;
	int r = buffer ? level_check(queue, &flags) : error_null_argument();

	if (r == 0)
		r = place_resolve(queue, &(struct gputopo_place){ buffer, NULL, offset }, length,
				  &place);
	if (r == 0 && place.device != queue->device)
		r = error_set(-EINVAL, "the buffer is not on %s; use a queue of its own device",
			      queue->device->id);
	if (r != 0 || !(flags & GPUTOPO_TO_L2) || !length)
		return r;
	return level_load(queue, place_address(&place), length, flags);
}

int gputopo_queue_release_l2(struct gputopo_queue *queue)
{
	int r = queue_drain(queue);

	return r < 0 ? r : queue_release_l2(queue);
}

int gputopo_region_set_prefetch(struct gputopo_region *region, enum gputopo_prefetch_mode mode)
{
	int r = region_check(region);

	if (r == 0 && (unsigned int)mode > GPUTOPO_PREFETCH_MODE_FIXED)
		r = error_set(-EINVAL, "%d is not a mode of prefetch", (int)mode);
	if (r == 0) {
		MANAGER_LOCKED(region->manager);

		region->mode = mode;
	}
	return r;
}

static int record(struct gputopo_region *region, struct gputopo_device *device,
		  const struct request *request)
{
	MANAGER_LOCKED(region->manager);
	struct access access;
	struct chunks chunks;
	int r = region_start(region);

	if (r == 0 && device)
		r = scheduler_start(scheduler_of(device));
	if (r != 0)
		return r;
	chunks = (region->is_tiled ? chunks_covered : chunks_touched)(region, &request->box);
	chunk_foreach (chunk, chunks) {
		struct replica *replica = chunk_replica(chunk, device);

		replica = replica ? replica_to_read(replica) : NULL;
		if (region_is_managed(region))
			managed_count_use(chunk, device);
		if (replica && !replica->is_prefetched && replica->state == REPLICA_VALID)
			replica_touch(replica);
	}
	if (access_from_request(region, device, request, chunks, &access)) {
		ahead_observe(&access);
		ahead_look(region->manager, device, true);
	}
	return 0;
}

int gputopo_region_note_access(struct gputopo_region *region, struct gputopo_device *device,
			       size_t offset, size_t length, unsigned int flags)
{
	struct request request;
	int r = request_of_range(region, device, (struct range){ offset, length }, flags, &request);

	return r != 0 ? r : record(region, device, &request);
}

struct prefetch {
	struct gputopo_region *region;
	struct gputopo_device *device;
	struct device_mapping *mapping; /* NULL for managed memory */
	unsigned int flags;
};

/* A low priority evicts only what is spent, and a high one even other prefetches. */
static int prefetch_chunk(const struct prefetch *prefetch, struct chunk *chunk)
{
	static const enum tier displaces_below[PRIORITIES] = { TIER_EXPECTED, TIER_REQUESTED,
							       TIER_IDLE };
	enum priority priority = prefetch->flags & GPUTOPO_PRIORITY_HIGH ? PRIORITY_HIGH :
				 prefetch->flags & GPUTOPO_PRIORITY_LOW	 ? PRIORITY_LOW :
									   PRIORITY_NORMAL;
	bool fetches = chunk->hint != GPUTOPO_HINT_WRITE_MOSTLY;

	if (!prefetch->mapping)
		return managed_prefetch(chunk, prefetch->device);
	/* Chunks of a high priority count as expected, and so are safe from each other. */
	return ahead_prepare(mapping_replica(prefetch->mapping, chunk),
			     (struct claim){ displaces_below[priority] },
			     priority == PRIORITY_HIGH ? TIER_EXPECTED : TIER_REQUESTED,
			     request_lifetime(chunk->region), fetches, priority);
}

/* Prefetches at most that many of the chunks, from the first on. */
static int prefetch_chunks(const struct prefetch *prefetch, struct chunks chunks, size_t most)
{
	int r = 0;

	/* The chunks that are here come first, or the others might evict them. */
	for (int pass = 0; pass < 2; pass++) {
		size_t count = 0;

		chunk_foreach (chunk, chunks) {
			if (count++ == most || (r < 0 && r != -EAGAIN))
				break;
			if (pass ||
			    (prefetch->mapping &&
			     replica_to_read(mapping_replica(prefetch->mapping, chunk))->state !=
				     REPLICA_ABSENT))
				r = prefetch_chunk(prefetch, chunk);
		}
	}
	return r == -EAGAIN || r == -ENOSPC || r == -ENOMEM ? 0 : r;
}

static int prefetch_predicted(const struct prefetch *prefetch, const struct box *box)
{
	const struct predictor *predictor =
		ahead_predictor(prefetch->region->manager, prefetch->device);
	struct access access;
	int r = 0;

	for (size_t steps = 1;
	     r == 0 && steps <= PREFETCH_DISTANCE_MAX && predictor_ahead(predictor, steps, &access);
	     steps++) {
		const struct chunks chunks = access_chunks(&access);
		struct box expected;

		if (!chunks.first || access.region != prefetch->region ||
		    access.device != prefetch->device)
			continue;
		expected = chunks_box(chunks);
		if (!boxes_overlap(&expected, box))
			continue;
		expected = box_common(&expected, box);
		r = prefetch_chunks(prefetch, chunks_touched(prefetch->region, &expected),
				    SIZE_MAX);
	}
	return r;
}

static int prefetch_by_strategy(const struct prefetch *prefetch, const struct box *box)
{
	struct gputopo_region *region = prefetch->region;
	const struct cache *cache = replicas_find_cache(region->group, prefetch->device);
	const struct chunks chunks = chunks_touched(region, box);
	const unsigned int strategy = prefetch->flags & STRATEGY_FLAGS;

	if (strategy == GPUTOPO_STRATEGY_ADAPTIVE)
		return prefetch_predicted(prefetch, box);
	if (strategy == GPUTOPO_STRATEGY_RANDOM ||
	    (!strategy && box_size(box) <= cache->budget / 2))
		return prefetch_chunks(prefetch, chunks, SIZE_MAX);
	region->sequence_scheduler = cache->scheduler;
	region->sequence = chunks;
	return prefetch_chunks(prefetch, chunks,
			       region->manager->environment->settings.prefetch_max_distance);
}

static int start_prefetch(struct gputopo_region *region, struct gputopo_device *device,
			  const struct request *request, unsigned int flags)
{
	struct prefetch prefetch = { region, device, NULL, flags };
	MANAGER_LOCKED(region->manager);
	struct chunks chunks;
	struct cache *cache;
	int r = region_start(region);

	if (r == 0)
		r = replicas_get_cache(region->group, device, &cache);
	if (r == 0)
		r = region_is_managed(region) ?
			    managed_advise(region, request->range, device, flags & HINT_FLAGS) :
			    mapping_get(region, device, &prefetch.mapping);
	if (r != 0)
		return r;
	chunks = chunks_touched(region, &request->box);
	chunk_foreach (chunk, chunks)
		chunk->hint = flags & HINT_FLAGS;
	region->manager->round++;
	r = prefetch_by_strategy(&prefetch, &request->box);
	fetch_start_waiting(scheduler_of(device));
	return r;
}

static int load_into_l2(struct gputopo_region *region, struct gputopo_queue *queue,
			struct request *request, unsigned int flags)
{
	struct gputopo_view *view;
	int level, r;

	request->flags |= VIEW_UNSEEN | GPUTOPO_STRICT;
	r = view_acquire(region, queue, request, &view);
	if (r != 0)
		return r;
	/* A view that is a copy is gone before a kernel could find it in the cache. */
	level = view->is_copy ? GPUTOPO_LEVEL_GLOBAL :
				level_load(queue, view->memory, request->range.length, flags);
	r = view_release_own(view);
	return r < 0 ? r : level;
}

int gputopo_region_prefetch(struct gputopo_region *region, struct gputopo_queue *queue,
			    size_t offset, size_t length, unsigned int flags)
{
	struct request request;
	int r = level_check(queue, &flags);

	if (r == 0)
		r = request_of_range(region, queue->device, (struct range){ offset, length },
				     GPUTOPO_READ, &request);
	if (r == 0)
		r = start_prefetch(region, queue->device, &request, flags);
	return r == 0 && flags & GPUTOPO_TO_L2 ? load_into_l2(region, queue, &request, flags) : r;
}

int gputopo_region_prefetch_box(struct gputopo_region *region, struct gputopo_queue *queue,
				const struct gputopo_box *box, unsigned int flags)
{
	struct request request;
	int r = error_check_flags(flags, ~(unsigned int)LEVEL_FLAGS);

	if (r == 0)
		r = level_check(queue, &flags);
	if (r == 0)
		r = request_of_box(region, queue->device, box, GPUTOPO_READ, &request);
	return r != 0 ? r : start_prefetch(region, queue->device, &request, flags);
}
