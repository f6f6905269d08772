/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/region.h"

#include "lib/base/error.h"
#include "lib/base/fork.h"
#include "lib/mover/region/backing.h"
#include "lib/mover/region/chunk.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/image.h"
#include "lib/mover/region/managed.h"
#include "lib/mover/transfer/peers.h"

int prefetcher_new(const struct environment *environment, struct prefetcher **prefetcher)
{
	AUTO_FREE struct prefetcher *made = calloc(1, sizeof(*made));
	int r = made ? workers_new(environment->settings.threads, &made->workers) :
		       error_no_memory();

	if (r != 0)
		return r;
	made->environment = environment;
	pthread_mutex_init(&made->lock, NULL);
	pthread_cond_init(&made->transit_ended, NULL);
	pthread_cond_init(&made->fetch_waits, NULL);
	list_init(&made->regions);
	made->clock = made->round = 1;
	*prefetcher = steal(&made);
	return 0;
}

void prefetcher_free(struct prefetcher *prefetcher)
{
	if (!prefetcher)
		return;
	workers_free(prefetcher->workers);
	free(prefetcher->order);
	free(prefetcher);
}

static void destroy(struct gputopo_region *region)
{
	backing_free(region);
	free(region->chunks);
	free(region);
}

static int enlist(struct gputopo_region *region)
{
	struct prefetcher *prefetcher = region->prefetcher;
	PREFETCHER_LOCKED(prefetcher);

	if (!prefetcher->order) {
		prefetcher->order = calloc(1, sizeof(*prefetcher->order));
		if (!prefetcher->order)
			return error_no_memory();
		predictor_reconsider(prefetcher->order);
	}
	list_append(&prefetcher->regions, &region->entry);
	return 0;
}

int region_new(struct prefetcher *prefetcher, void *memory, size_t size, unsigned int flags,
	       struct gputopo_region **region)
{
	struct gputopo_region *made = malloc(sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	*made = (struct gputopo_region){
		prefetcher,
		memory,
		size,
		flags,
		memory,
		GPUTOPO_NODE_NEAR,
		(enum gputopo_prefetch_mode)prefetcher->environment->settings.prefetch
	};
	list_init(&made->views);
	r = memory ? 0 : backing_new(made);
	if (r == 0)
		r = enlist(made);
	if (r < 0)
		destroy(made);
	else
		*region = made;
	return r;
}

/* The application's memory gets back all that was written. */
static int all_at_rest(struct gputopo_region *region, struct gputopo_event **blocking_event)
{
	int r = managed_at_rest(region, true, blocking_event);

	for (size_t i = 0; region->chunks && i < region->chunk_count && r == 0; i++) {
		struct chunk *chunk = &region->chunks[i];

		r = region->is_wrapped ? chunk_save(chunk, blocking_event) : 0;
		replica_foreach (replica, chunk)
			if (r == 0)
				r = replica_at_rest(replica, blocking_event);
		if (r == 0)
			r = chunk_ready_for_host(chunk, true, blocking_event);
	}
	return r;
}

/* So that no guess keeps it busy while it is waited for. */
static void stop_predicting(struct gputopo_region *region)
{
	predictor_forget(region->prefetcher->order, region);
	device_foreach (device, region->prefetcher->environment)
		if (cache_of(device)->predictor)
			predictor_forget(cache_of(device)->predictor, region);
	for (struct image *image = region->images; image; image = image->next)
		for (size_t i = 0; i < region->chunk_count; i++)
			list_remove(&image->replicas[i].waiting_entry);
}

/* With force, even if views are held or the driver has failed. */
static int retire(struct gputopo_region *region, bool force)
{
	PREFETCHER_LOCKED(region->prefetcher);
	int r;

	if (!force && !list_empty(&region->views))
		return error_set(-EBUSY, "views of the region are held; release them first");
	stop_predicting(region);
	RETRY(region->prefetcher, r, all_at_rest(region, &blocking_event));
	if (r < 0 && !force)
		return r;
	for (size_t i = 0; region->chunks && i < region->chunk_count; i++)
		for (struct gputopo_event *event = NULL;
		     chunk_not_in_transit(&region->chunks[i], &event) < 0;)
			prefetcher_await(region->prefetcher, &event);
	list_foreach (entry, &region->views)
		free(container_of(entry, struct gputopo_view, entry));
	images_free(region);
	fences_clear(&region->reads);
	fences_clear(&region->writes);
	list_remove(&region->entry);
	return r;
}

void prefetcher_empty(struct prefetcher *prefetcher)
{
	if (!prefetcher)
		return;
	fetch_stop_thread(prefetcher);
	list_foreach (entry, &prefetcher->regions) {
		struct gputopo_region *region = container_of(entry, struct gputopo_region, entry);

		if (retire(region, true) < 0)
			log_warning(&prefetcher->environment->log, "while freeing a region: %s",
				    error_message());
		destroy(region);
	}
}

int region_check(const struct gputopo_region *region)
{
	return region ? fork_check(region->prefetcher->environment->generation) :
			error_set(-EINVAL, "the region is NULL");
}

int region_check_access(const struct gputopo_region *region, struct gputopo_device *device,
			struct range range, unsigned int flags)
{
	int r = region_check(region);

	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_READ | GPUTOPO_WRITE | GPUTOPO_DISCARD);
	if (r != 0)
		return r;
	if (!flags)
		return error_set(-EINVAL, "an access needs GPUTOPO_READ, GPUTOPO_WRITE or both");
	if (flags & GPUTOPO_DISCARD && flags != (GPUTOPO_WRITE | GPUTOPO_DISCARD))
		return error_set(
			-EINVAL,
			"GPUTOPO_DISCARD goes with GPUTOPO_WRITE, and not with GPUTOPO_READ");
	if (flags & GPUTOPO_WRITE && region->is_wrapped && !(region->flags & GPUTOPO_WRITE))
		return error_set(-EINVAL, "the region is read-only; wrap it with GPUTOPO_WRITE");
	if (!range.length)
		return error_set(-EINVAL, "the length is 0; ask for at least one byte");
	if (!range_fits(range.offset, range.length, region->size))
		return error_set(-ERANGE, "%zu bytes at offset %zu do not fit in a region of %zu",
				 range.length, range.offset, region->size);
	if (device && device->environment != region->prefetcher->environment)
		return error_set(-EINVAL,
				 "the region and the device are of different contexts; use one");
	/* Choosing between the host and a peer needs them, and happens under the lock. */
	if (device && device->environment->devices->next)
		peers_learn_links(device);
	return 0;
}

int gputopo_region_free(struct gputopo_region *region)
{
	int r = region ? region_check(region) : 0;

	if (r == 0 && region && (r = retire(region, false)) == 0)
		destroy(region);
	return r;
}

size_t gputopo_region_get_size(const struct gputopo_region *region)
{
	return region ? region->size : 0;
}

size_t gputopo_region_get_chunk_size(const struct gputopo_region *region)
{
	if (region_check(region) == 0) {
		PREFETCHER_LOCKED(region->prefetcher);

		return region_chunk_size(region);
	}
	return 0;
}

static int set_layout(struct gputopo_region *region, size_t chunk_size, int node)
{
	PREFETCHER_LOCKED(region->prefetcher);

	if (chunk_size ? region->chunks != NULL : region->images != NULL)
		return error_set(-EBUSY,
				 "the region has been used; set this right after making it");
	if (chunk_size)
		region->chunk_size = chunk_size;
	else
		region->node = node;
	return 0;
}

int gputopo_region_set_chunk_size(struct gputopo_region *region, size_t size)
{
	int r = region_check(region);

	if (r == 0 && (size < 64 * KIB || size > GIB || size & (size - 1)))
		r = error_set(-EINVAL,
			      "a chunk cannot be %zu bytes: use a power of two from 64K to 1G",
			      size);
	return r != 0 ? r : set_layout(region, size, 0);
}

int gputopo_region_set_numa_node(struct gputopo_region *region, int node)
{
	int r = region_check(region);

	if (r == 0 && region->is_wrapped)
		r = error_set(-EINVAL,
			      "the pages are the application's, and stay where it put them");
	if (r == 0 && node != GPUTOPO_NODE_NEAR &&
	    !topology_find_node(region->prefetcher->environment->topology, node))
		r = error_set(-EINVAL, "there is no NUMA node %d; gpu-topo show lists them", node);
	return r != 0 ? r : set_layout(region, 0, node);
}

int gputopo_region_get_stats(struct gputopo_region *region, struct gputopo_region_stats *stats,
			     size_t stats_size)
{
	int r = stats ? region_check(region) : error_null_argument();

	if (r == 0) {
		PREFETCHER_LOCKED(region->prefetcher);

		fill_sized(stats, stats_size, &region->stats, sizeof(region->stats));
	}
	return r;
}
