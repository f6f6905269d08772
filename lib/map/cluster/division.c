/* SPDX-License-Identifier: MIT */
/*
 * Cores that the same requests want form a zone. Each zone is first shared out by number, and then
 * cut along its L3 groups.
 */
#include "lib/map/cluster/division.h"

#include "lib/base/error.h"
#include "lib/map/topology/cores.h"
#include "lib/map/topology/locality.h"

struct core {
	struct cpuset threads;
	int cpu; /* its first in the pool */
	int package, node, l3;
	size_t zone;
};

struct zone {
	struct core *cores;
	size_t count, wanted_by;
	int cpu, node; /* of one of its cores */
	size_t *quotas; /* for each request */
	bool joins_nodes; /* a group is a whole L3, even where that spans nodes */
};

struct division {
	const struct gputopo_topology *topology;
	const struct cpuset *pool;
	struct core_request *requests;
	size_t count;
	struct core *cores;
	struct zone *zones;
	size_t core_count, zone_count;
	size_t *totals; /* of each request's quotas */
	size_t *members; /* room for a list of requests */
};

#define zone_foreach(each, division)                \
	for (struct zone *each = (division)->zones; \
	     (each) < (division)->zones + (division)->zone_count; (each)++)

static void list_cores(struct division *division)
{
	struct core_walk walk = { division->topology, *division->pool };

	while (core_walk_next(&walk)) {
		struct core *core = &division->cores[division->core_count++];
		const struct gputopo_node *node;

		*core = (struct core){ walk.threads,
				       cpuset_first_shared(&walk.threads, division->pool),
				       .l3 = walk.l3 };
		core->node = locality_node_of_cpu(division->topology, core->cpu);
		node = topology_find_node(division->topology, core->node);
		core->package = node ? node->package : -1;
	}
}

static int by_place(const void *a, const void *b)
{
	const struct core *first = a, *second = b;

	if (first->zone != second->zone)
		return first->zone < second->zone ? -1 : 1;
	if (first->package != second->package)
		return first->package - second->package;
	if (first->node != second->node)
		return first->node - second->node;
	return first->l3 != second->l3 ? (first->l3 > second->l3) - (first->l3 < second->l3) :
					 first->cpu - second->cpu;
}

static bool wants(const struct division *division, size_t request, int cpu)
{
	return cpuset_has(&division->requests[request].near, cpu);
}

static bool belongs_in(const struct division *division, const struct core *core,
		       const struct zone *zone)
{
	for (size_t i = 0; i < division->count; i++)
		if (wants(division, i, core->cpu) != wants(division, i, zone->cpu))
			return false;
	/* Those that nobody wants stay apart, so that the nearest can be found. */
	return zone->wanted_by || core->node == zone->node;
}

static int add_zone(struct division *division, const struct core *core)
{
	struct zone *zone = &division->zones[division->zone_count++];

	*zone = (struct zone){ .cpu = core->cpu,
			       .node = core->node,
			       .quotas = calloc(division->count, sizeof(size_t)) };
	for (size_t i = 0; i < division->count; i++)
		zone->wanted_by += wants(division, i, core->cpu);
	return zone->quotas ? 0 : error_no_memory();
}

static int by_demand(const void *a, const void *b)
{
	const struct zone *first = a, *second = b;

	if (first->wanted_by != second->wanted_by)
		return first->wanted_by < second->wanted_by ? -1 : 1;
	return first->cpu - second->cpu;
}

/* Locality is per NUMA node, so only a node's first core is tested. */
static int find_zones(struct division *division)
{
	struct core *cores = division->cores;

	qsort(cores, division->core_count, sizeof(*cores), by_place);
	for (size_t i = 0, zone = 0; i < division->core_count; i++) {
		if (!i || cores[i].node != cores[i - 1].node)
			for (zone = 0; zone < division->zone_count &&
				       !belongs_in(division, &cores[i], &division->zones[zone]);)
				zone++;
		if (zone == division->zone_count && add_zone(division, &cores[i]) < 0)
			return -ENOMEM;
		cores[i].zone = zone;
		division->zones[zone].count++;
	}
	qsort(cores, division->core_count, sizeof(*cores), by_place);
	zone_foreach (zone, division) {
		zone->cores = cores;
		cores += zone->count;
	}
	qsort(division->zones, division->zone_count, sizeof(struct zone), by_demand);
	return 0;
}

static void grant(struct division *division, struct zone *zone, size_t request)
{
	zone->quotas[request]++;
	division->totals[request]++;
}

static void share_out(struct division *division, struct zone *zone)
{
	for (size_t core = 0; core < zone->count && zone->wanted_by; core++) {
		size_t fewest = SIZE_MAX;

		for (size_t i = 0; i < division->count; i++)
			if (wants(division, i, zone->cpu) &&
			    (fewest == SIZE_MAX || division->totals[i] < division->totals[fewest]))
				fewest = i;
		grant(division, zone, fewest);
	}
}

/* A request that can spare one of the zone's cores, the count for a free one, or SIZE_MAX. */
static size_t find_donor(const struct division *division, const struct zone *zone)
{
	size_t donor = SIZE_MAX, granted = 0;

	for (size_t i = 0; i < division->count; i++) {
		granted += zone->quotas[i];
		if (zone->quotas[i] &&
		    division->totals[i] > (donor == SIZE_MAX ? 1 : division->totals[donor]))
			donor = i;
	}
	return granted < zone->count ? division->count : donor;
}

static int zone_distance(const struct division *division, size_t request, const struct zone *zone)
{
	if (wants(division, request, zone->cpu))
		return -1;
	return locality_distance(division->topology, division->requests[request].node, zone->node);
}

/* A far core of its own is better than half of a near one. */
static void grant_first_core(struct division *division, size_t request)
{
	bool are_enough = division->core_count >= division->count;
	struct zone *best = NULL;
	size_t donor;

	zone_foreach (zone, division)
		if ((!best || zone_distance(division, request, zone) <
				      zone_distance(division, request, best)) &&
		    (!are_enough || find_donor(division, zone) != SIZE_MAX))
			best = zone;
	if (!best)
		return;
	donor = find_donor(division, best);
	if (donor < division->count) {
		best->quotas[donor]--;
		division->totals[donor]--;
	}
	grant(division, best, request);
}

static void give(const struct division *division, size_t request, const struct core *first,
		 size_t count)
{
	struct cpuset *cpus = &division->requests[request].cpus;

	for (const struct core *core = first; core < first + count; core++)
		cpuset_unite(cpus, &core->threads);
	cpuset_intersect(cpus, division->pool);
}

static void cut_evenly(const struct division *division, const size_t *members, size_t count,
		       const struct core *cores, size_t core_count)
{
	for (size_t i = 0; i < count; i++) {
		size_t first = i * core_count / count, end = (i + 1) * core_count / count;

		give(division, members[i], cores + first, max_size(end - first, 1));
		division->requests[members[i]].is_oversubscribed = count > core_count;
	}
}

/* Where the L3 group, or the node, that starts there ends. */
static size_t group_end(const struct zone *zone, size_t start)
{
	size_t end = start + 1;

	while (end < zone->count && zone->cores[end].l3 == zone->cores[start].l3 &&
	       (zone->cores[end].node == zone->cores[start].node ||
		(zone->joins_nodes && zone->cores[end].l3 >= 0)))
		end++;
	return end;
}

static size_t count_groups(const struct zone *zone)
{
	size_t groups = 0;

	for (size_t start = 0; start < zone->count; start = group_end(zone, start))
		groups++;
	return groups;
}

/* With more groups than members, each takes whole groups. */
static void cut_between_groups(const struct division *division, const struct zone *zone,
			       size_t members, size_t groups)
{
	for (size_t member = 0, start = 0; member < members; member++) {
		size_t end = start, left = members - member;

		/* A group is its own if its middle is within a fair share of what is left. */
		do {
			end = group_end(zone, end);
			groups--;
		} while (groups >= left && (end + group_end(zone, end) - 2 * start) * left <=
						   2 * (zone->count - start));
		give(division, division->members[member], zone->cores + start, end - start);
		start = end;
	}
}

/* Otherwise each member in turn joins the group in which it would have the most cores. */
static int cut_within_groups(const struct division *division, const struct zone *zone,
			     size_t members)
{
	AUTO_FREE size_t *joined = calloc(zone->count, sizeof(*joined)); /* at each group's start */
	const size_t *next = division->members;

	if (!joined)
		return error_no_memory();
	while (members--) {
		size_t best = 0, best_size = 0;

		for (size_t start = 0, end; start < zone->count; start = end) {
			end = group_end(zone, start);
			if ((end - start) * (joined[best] + 1) > best_size * (joined[start] + 1)) {
				best = start;
				best_size = end - start;
			}
		}
		joined[best]++;
	}
	for (size_t start = 0; start < zone->count; start = group_end(zone, start)) {
		cut_evenly(division, next, joined[start], zone->cores + start,
			   group_end(zone, start) - start);
		next += joined[start];
	}
	return 0;
}

static int cut(const struct division *division, struct zone *zone)
{
	size_t members = 0, groups, granted = 0, least = SIZE_MAX, most = 0;

	for (size_t i = 0; i < division->count; i++) {
		if (!zone->quotas[i])
			continue;
		division->members[members++] = i;
		granted += zone->quotas[i];
		least = min_size(least, zone->quotas[i]);
		most = max_size(most, zone->quotas[i]);
	}
	zone->joins_nodes = members < count_groups(zone);
	groups = count_groups(zone);
	if (granted > zone->count) {
		cut_evenly(division, division->members, members, zone->cores, zone->count);
	} else if (granted < zone->count || most > least + 1) {
		for (size_t i = 0, start = 0; i < members;
		     start += zone->quotas[division->members[i++]])
			give(division, division->members[i], zone->cores + start,
			     zone->quotas[division->members[i]]);
	} else if (members < groups) {
		cut_between_groups(division, zone, members, groups);
	} else {
		return cut_within_groups(division, zone, members);
	}
	return 0;
}

/* A request with no preferred core in the pool prefers the nearest ones that are in it. */
static void redirect_to_pool(const struct division *division)
{
	for (size_t i = 0; i < division->count; i++) {
		struct core_request *request = &division->requests[i];

		if (cpuset_first_shared(&request->near, division->pool) < 0)
			locality_nearest_among(division->topology, request->node, division->pool,
					       &request->near);
	}
}

static int divide(struct division *division)
{
	int r;

	redirect_to_pool(division);
	list_cores(division);
	r = find_zones(division);
	if (r < 0)
		return r;
	zone_foreach (zone, division)
		share_out(division, zone);
	for (size_t i = 0; i < division->count; i++)
		if (!division->totals[i])
			grant_first_core(division, i);
	zone_foreach (zone, division)
		if (r == 0)
			r = cut(division, zone);
	return r;
}

int cores_divide(const struct gputopo_topology *topology, const struct cpuset *pool,
		 struct core_request *requests, size_t count)
{
	AUTO_FREE struct core *cores = calloc(cpuset_count(pool) + 1, sizeof(*cores));
	AUTO_FREE struct zone *zones = calloc(topology->nodes.count + 1, sizeof(*zones));
	AUTO_FREE size_t *numbers = calloc(2 * count, sizeof(*numbers));
	struct division division = { topology, pool,  requests,		count,
				     cores,    zones, .totals = numbers };
	int r;

	if (!cores || !zones || !numbers)
		return error_no_memory();
	division.members = numbers + count;
	r = divide(&division);
	zone_foreach (zone, &division)
		free(zone->quotas);
	return r;
}
