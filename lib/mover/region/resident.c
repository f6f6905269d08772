/* SPDX-License-Identifier: MIT */
/*
 * The chosen chunks are those that are used most. They are spread evenly over the regions, so that
 * the link also has work while the device computes with them.
 */
#include "lib/mover/region/resident.h"

#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/save.h"

/* The other chunks pass through a window, which has room for this many chunks and typical views. */
#define WINDOW_CHUNKS 4
#define WINDOW_VIEWS 3

/* The choice is reviewed once its regions have been used this many times, and ever less often. */
#define FIRST_REVIEW 4
#define LAST_REVIEW 64
/* The choice changes only if that leaves less than this share of the traffic. */
#define WORTH_CHANGING 0.85

/* Any number of the least multiples of the golden ratio, modulo 1, lie evenly among the rest. */
#define GOLDEN_RATIO 0x9e3779b97f4a7c15U

struct candidate {
	struct replica *plain, *replica; /* the second is the form that would be kept */
	double uses, score;
	bool is_chosen;
};

struct ranking {
	struct candidate *all; /* the best first */
	size_t count, bytes, plain_bytes, largest;
	size_t bytes_to_load; /* of the pool, for the chosen packed chunks and the window */
	bool has_packed;
};

static struct device_mapping *mapping_in(const struct gputopo_region *region,
					 const struct cache *cache)
{
	struct device_mapping *mapping = region->mappings;

	while (mapping && mapping->cache != cache)
		mapping = mapping->next;
	return mapping;
}

static int compare_scores(const void *a, const void *b)
{
	const double first = ((const struct candidate *)a)->score;
	const double second = ((const struct candidate *)b)->score;

	return (first < second) - (first > second);
}

static void add_candidate(struct ranking *ranking, struct replica *plain, bool is_review)
{
	struct replica *replica = replica_smallest(plain);
	const double spread = (double)(ranking->count * GOLDEN_RATIO) / 0x1p64;
	const double uses = is_review ? plain->use_count : plain->reviewed_use_count;

	ranking->all[ranking->count++] =
		(struct candidate){ plain, replica, uses, (uses + 1e-3) * (2 - spread) };
	ranking->bytes += replica_size(replica);
	ranking->plain_bytes += replica->chunk->size;
	ranking->largest = max_size(ranking->largest, replica_size(replica));
	ranking->has_packed |= replica->is_packed;
	plain->reviewed_use_count = (float)uses;
	plain->use_count = 0;
}

/* A review ranks the chunks by their uses since the last choice, and any other choice as it did. */
static int rank(const struct cache *cache, struct ranking *ranking, bool is_review)
{
	struct gputopo_region *region = NULL;
	size_t count = 1;

	while ((region = region_after(cache->manager, region)))
		count += mapping_in(region, cache) ? region->chunk_count : 0;
	ranking->all = calloc(count, sizeof(*ranking->all));
	if (!ranking->all)
		return error_no_memory();
	while ((region = region_after(cache->manager, region))) {
		struct device_mapping *mapping = mapping_in(region, cache);

		for (size_t i = 0; mapping && i < region->chunk_count; i++)
			add_candidate(ranking, &mapping->replicas[i], is_review);
	}
	qsort(ranking->all, ranking->count, sizeof(*ranking->all), compare_scores);
	return 0;
}

static size_t window_for(const struct cache *cache, const struct ranking *ranking)
{
	const double streamed = 1 - (double)cache->budget / (double)max_size(ranking->bytes, 1);
	const size_t half = cache->budget / 2;
	const size_t typical = min_size(cache->residency.typical_view, half);
	const size_t views = streamed > 0 ? (size_t)(WINDOW_VIEWS * (double)typical * streamed) : 0;
	const size_t for_unpacking =
		ranking->has_packed ? max_size(typical, cache_unpacking_room(cache)) : 0;

	if (range_fits(ranking->bytes, for_unpacking, cache->budget))
		return for_unpacking;
	return min_size(for_unpacking + max_size(WINDOW_CHUNKS * ranking->largest, views), half);
}

/* Marks the best candidates that fit. Returns whether they would save enough of the traffic. */
static bool select_best(const struct cache *cache, struct ranking *ranking)
{
	const size_t window = window_for(cache, ranking) + cache->residency.widening;
	double traffic_now = 0, traffic_then = 0;
	size_t bytes = 0;

	ranking->bytes_to_load = ranking->has_packed ? window : 0;
	for (struct candidate *each = ranking->all; each < ranking->all + ranking->count; each++) {
		const size_t size = replica_size(each->replica);

		bytes += size;
		each->is_chosen = range_fits(bytes, window, cache->budget);
		traffic_now += each->replica->is_chosen ? 0 : each->uses * (double)size;
		traffic_then += each->is_chosen ? 0 : each->uses * (double)size;
		if (each->is_chosen && each->replica->is_packed)
			ranking->bytes_to_load += size;
	}
	return traffic_then < WORTH_CHANGING * traffic_now;
}

static int choose(struct cache *cache, bool is_review)
{
	struct ranking ranking = { NULL };
	int r = rank(cache, &ranking, is_review);

	if (r < 0)
		return r;
	if (select_best(cache, &ranking) || !is_review)
		for (size_t i = 0; i < ranking.count; i++)
			form_foreach (form, ranking.all[i].plain)
				replica_choose(form, ranking.all[i].is_chosen &&
							     form == ranking.all[i].replica);
	cache->residency.unpacking_room = cache_unpacking_room(cache);
	cache->residency.bytes_to_review = cache->residency.review_after * ranking.plain_bytes;
	cache->residency.has_packed = ranking.has_packed;
	cache->residency.bytes_to_load =
		cache->resident_bytes ? 0 : min_size(ranking.bytes_to_load, cache->budget);
	free(ranking.all);
	return 0;
}

int resident_choose(struct cache *cache)
{
	cache->residency.widening = 0;
	cache->residency.review_after = FIRST_REVIEW;
	return choose(cache, false);
}

/* A loop that walks down a region, as a backward pass does, leaves each view by its start. */
static void note_unfinished(struct residency *residency, const struct box *box,
			    struct chunks touched)
{
	if (residency->last_first == touched.last && touched.first != touched.last)
		residency->unfinished =
			box->from[0] > touched.first->box.from[0] ? touched.first : NULL;
	else
		residency->unfinished = box->to[0] < touched.last->box.to[0] ? touched.last : NULL;
	residency->last_first = touched.first;
}

bool resident_note_use(const struct gputopo_view *view)
{
	struct cache *cache = view->mapping->cache;
	struct residency *residency = &cache->residency;
	const struct chunks touched = chunks_touched(view->region, &view->request.box);
	bool are_chosen = true;

	if (cache_unpacking_room(cache) > residency->unpacking_room) {
		manager_log_failed_prefetch(cache->manager, resident_choose(cache));
	} else if (!residency->bytes_to_review) {
		residency->review_after = min_size(2 * residency->review_after, LAST_REVIEW);
		manager_log_failed_prefetch(cache->manager, choose(cache, true));
	}
	residency->bytes_to_review -=
		min_size(residency->bytes_to_review, box_size(&view->request.box));
	note_unfinished(residency, &view->request.box, touched);
	chunk_foreach (chunk, touched) {
		struct replica *replica = mapping_replica(view->mapping, chunk);
		const struct box part = box_common(&chunk->box, &view->request.box);

		replica->use_count += (float)box_size(&part) / (float)chunk->size;
		are_chosen &= replica_smallest(replica)->is_chosen;
	}
	return are_chosen;
}

static int pack(struct replica *replica)
{
	int r;

	RETRY(replica->scheduler->manager, r,
	      replica_wants_packing(replica) ?
		      host_page_pack(replica->chunk, 0, true, &blocking_event) :
		      0);
	return r;
}

static int load(struct replica *plain)
{
	struct replica *replica = replica_smallest(plain);
	int r;

	if (!replica->is_chosen || chunk_is_being_written(replica->chunk))
		return 0;
	replica_hold(replica);
	RETRY(replica->scheduler->manager, r,
	      fetch_on_demand(replica, replica->scheduler->demands, false, &blocking_event));
	replica_let_go(replica);
	/* Views may hold the replica's room for now. */
	return r == -ENOSPC ? 0 : r;
}

/* Calls the function for each of the group's replicas. No region is freed, or begins a write. */
static int visit(struct gputopo_group *group, struct cache *cache,
		 int (*function)(struct replica *replica))
{
	struct gputopo_region *region = NULL;
	int r = 0;

	while (r == 0 && (region = region_after(cache->manager, region))) {
		struct device_mapping *mapping;

		if (region->group != group)
			continue;
		region->flushes++;
		r = packing_start_unlocked(region, cache->scheduler->device);
		if (r == 0)
			r = region_start(region);
		if (r == 0)
			r = mapping_get(region, cache->scheduler->device, &mapping);
		for (size_t i = 0; r == 0 && i < region->chunk_count; i++)
			r = function(&mapping->replicas[i]);
		region->flushes--;
	}
	return r;
}

int resident_start(struct gputopo_group *group, struct cache *cache, size_t typical_view)
{
	int r = visit(group, cache, pack);

	cache->residency.typical_view = typical_view;
	if (r == 0)
		r = resident_choose(cache);
	if (r < 0)
		return r;
	cache->residency.is_on = cache->scheduler->keeps_resident = true;
	return visit(group, cache, load);
}
