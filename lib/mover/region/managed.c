/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/managed.h"

#include "lib/base/error.h"
#include "lib/mover/chunk/scheduler.h"
#include "lib/mover/region/hold.h"

/* The uses of a managed region are ordered as if each were of all of it. */
static const struct box all = { { 0 }, { SIZE_MAX, 1, 1 } };

int managed_at_rest(const struct gputopo_region *region, struct gputopo_event **blocking_event)
{
	return uses_can_precede(&region->uses, NULL, &all, &all, blocking_event);
}

/* The driver does not say when pages have arrived, so none counts as in time. */
bool managed_count_use(struct chunk *chunk, const struct gputopo_device *device)
{
	struct gputopo_region_stats *stats = &chunk->region->stats;
	bool was_sent = device && chunk->sent_to == device;

	stats->prefetches_pending -= chunk->sent_to != NULL;
	stats->prefetches_late += was_sent;
	stats->prefetches_unused += chunk->sent_to && !was_sent;
	chunk->sent_to = NULL;
	return was_sent;
}

int managed_acquire(struct gputopo_view *view)
{
	struct gputopo_region *region = view->region;
	struct gputopo_queue *queue = view->queue;
	const struct box *written = view_is_writing(view) ? &all : NULL;
	int r = queue ? device_check_managed(queue->device) : 0;

	view->memory = region->host + view->request.range.offset;
	if (r == 0 && queue)
		r = scheduler_start(scheduler_of(queue->device));
	if (r == 0)
		RETRY(region->manager, r,
		      uses_can_precede(&region->uses, queue, &all, written, &blocking_event));
	if (r == 0 && queue)
		r = uses_precede(&region->uses, queue, &all, written);
	view_foreach (chunk, view) {
		if (r < 0 || managed_count_use(chunk, queue ? queue->device : NULL) || !queue)
			continue;
		r = BACKEND(queue->device, managed_prefetch, queue->stream, chunk->host,
			    chunk->size);
		region->stats.misses += r == 0;
	}
	return r;
}

int managed_release(const struct gputopo_view *view)
{
	struct fences *fences =
		view_is_writing(view) ? &view->region->uses.writes : &view->region->uses.reads;
	AUTO_EVENT struct gputopo_event *used = NULL;
	int r = fences_reserve(fences);

	if (r == 0)
		r = queue_record_all(view->queue, &used);
	if (r == 0)
		fences_add(fences, used, &all);
	return r;
}

int managed_prefetch(struct chunk *chunk, struct gputopo_device *device)
{
	struct gputopo_region *region = chunk->region;
	struct gputopo_queue *queue;
	int r = device_check_managed(device);

	if (r == 0)
		r = scheduler_start(scheduler_of(device));
	if (r < 0 || chunk->sent_to == device)
		return r;
	queue = scheduler_of(device)->prefetches;
	r = BACKEND(device, managed_prefetch, queue->stream, chunk->host, chunk->size);
	if (r == 0)
		r = manager_fence(region->manager, queue, &region->uses.reads, &all);
	if (r != 0)
		return r;
	managed_count_use(chunk, NULL);
	chunk->sent_to = device;
	region->stats.prefetches_issued++;
	region->stats.prefetches_pending++;
	return 0;
}

int managed_advise(struct gputopo_region *region, struct range range, struct gputopo_device *device,
		   unsigned int hint)
{
	int r = device_check_managed(device);

	return r < 0 ? r :
		       BACKEND(device, managed_advise, region->host + range.offset, range.length,
			       hint == GPUTOPO_HINT_READ_MOSTLY, hint == GPUTOPO_HINT_WRITE_MOSTLY);
}
