/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/plan.h"

#include "lib/map/cluster/division.h"
#include "lib/map/cluster/gpus.h"
#include "lib/map/cluster/nics.h"
#include "lib/map/cluster/variables.h"
#include "lib/map/topology/cores.h"
#include "lib/map/topology/locality.h"

struct plan {
	const struct situation *situation;
	struct seating seating;
	struct cpuset pool;
	struct claimant *claimants; /* for each seat */
	size_t *first_nics; /* for each seat and one more, where its own start in nics */
	const struct gputopo_nic **nics;
};

static int find_pool(struct plan *plan)
{
	const struct situation *situation = plan->situation;
	struct cpuset reserved, rest;

	plan->pool = situation->cpus;
	cpuset_intersect(&plan->pool, &situation->topology->cpus);
	cpuset_parse_list(situation->settings->reserved_cpus, &reserved);
	cores_complete(situation->topology, &reserved);
	rest = plan->pool;
	cpuset_subtract(&rest, &reserved);
	if (cpuset_count(&rest))
		plan->pool = rest;
	else if (cpuset_count(&plan->pool) && !situation->cpus_are_own)
		return error_set(
			-EINVAL,
			"the setting reserved-cpus (%.64s) takes every core that this process may use; reserve fewer",
			situation->settings->reserved_cpus);
	return 0;
}

static int divide_cores(struct plan *plan)
{
	const struct gputopo_topology *topology = plan->situation->topology;

	plan->claimants = calloc(plan->seating.seats, sizeof(*plan->claimants));
	if (!plan->claimants)
		return error_no_memory();
	for (size_t seat = 0; seat < plan->seating.seats; seat++) {
		const struct gpu_range range = seating_gpus(&plan->seating, seat);
		struct claimant *claimant = &plan->claimants[seat];

		claimant->node = UNKNOWN;
		if (!range.end)
			claimant->near = topology->cpus;
		for (size_t i = range.first; i < range.end; i++) {
			const struct gputopo_accel *accel = plan->seating.gpus.items[i];
			const struct cpuset near = accel_near_cpus(accel);

			cpuset_unite(&claimant->near, &near);
			claimant->node = accel->numa_node;
		}
		if (plan->situation->cpus_are_own)
			claimant->cpus = plan->pool;
	}
	return plan->situation->cpus_are_own ?
		       0 :
		       cores_divide(topology, &plan->pool, plan->claimants, plan->seating.seats);
}

/* One for each GPU of each seat, or without a GPU one for its cores. */
static int choose_nics(struct plan *plan, const struct vector *fast)
{
	const struct gputopo_topology *topology = plan->situation->topology;
	const size_t seats = plan->seating.seats;
	AUTO_FREE struct end *ends = NULL;

	plan->first_nics = calloc(seats + 1, sizeof(size_t));
	if (!plan->first_nics)
		return error_no_memory();
	for (size_t seat = 0; seat < seats; seat++) {
		const struct gpu_range range = seating_gpus(&plan->seating, seat);

		plan->first_nics[seat + 1] =
			plan->first_nics[seat] + max_size(range.end - range.first, 1);
	}
	ends = calloc(plan->first_nics[seats] + 1, sizeof(*ends));
	plan->nics = calloc(plan->first_nics[seats] + 1, sizeof(void *));
	if (!ends || !plan->nics)
		return error_no_memory();
	for (size_t seat = 0; seat < seats; seat++) {
		const struct gpu_range range = seating_gpus(&plan->seating, seat);
		struct end *own = &ends[plan->first_nics[seat]];

		*own = (struct end){ .node = locality_node_of_cpus(topology,
								   &plan->claimants[seat].cpus),
				     .is_node = true };
		for (size_t i = range.first; i < range.end; i++)
			*own++ = end_of_accel(plan->seating.gpus.items[i]);
	}
	return nics_spread(topology, fast, ends, plan->first_nics[seats], plan->nics);
}

static int take_seat(const struct plan *plan, size_t seat, struct gputopo_binding *binding)
{
	const struct gpu_range range = seating_gpus(&plan->seating, seat);
	int r = 0;

	for (size_t i = range.first; i < range.end && r == 0; i++)
		r = vector_add(&binding->accels, plan->seating.gpus.items[i]);
	for (size_t i = plan->first_nics[seat]; i < plan->first_nics[seat + 1] && r == 0; i++)
		r = plan->nics[i] ? vector_add(&binding->nics, plan->nics[i]) : 0;
	cpuset_unite(&binding->cpus, &plan->claimants[seat].cpus);
	binding->shares_cores |= plan->claimants[seat].shares;
	binding->sharers = 0;
	for (size_t other = 0; other < plan->seating.seats; other++)
		binding->sharers += seating_gpus(&plan->seating, other).first == range.first;
	return r;
}

/* The memory nearest to its cores; where none is known, nearest to its GPUs. */
static void choose_nodes(const struct situation *situation, struct gputopo_binding *binding)
{
	const struct gputopo_topology *topology = situation->topology;
	const struct gputopo_accel *accel;
	const struct gputopo_node *node;
	struct cpuset homes = { 0 };

	vector_foreach (node, &topology->nodes)
		if (cpuset_first_shared(&node->cpus, &binding->cpus) >= 0)
			cpuset_add(&homes, node->id);
	vector_foreach (accel, &binding->accels)
		if (!cpuset_count(&binding->cpus) && accel->numa_node >= 0)
			cpuset_add(&homes, accel->numa_node);
	cpuset_foreach (home, &homes) {
		int nearest = locality_nearest_memory(topology, home, &situation->memory_nodes);

		if (nearest >= 0)
			cpuset_add(&binding->nodes, nearest);
	}
}

static int finish(const struct situation *situation, struct gputopo_binding *binding)
{
	size_t cores = cores_count(situation->topology, &binding->cpus), on_them = 1;
	const struct gputopo_accel *accel;
	int r = cores ? cpuset_format(&binding->cpus, &binding->cpu_list) : 0;

	/* A launcher may bind several ranks to one socket. */
	if (situation->cpus_are_own && cores)
		on_them = divide_up(binding->launch.ranks * cores,
				    max_size(situation->launchers_cores, cores));
	binding->keeps_cpus = situation->cpus_are_own;
	binding->shares_cores |= on_them > 1;
	binding->threads = cores ? max_size(cores / on_them, 1) : 0;
	binding->is_far = cores && binding->accels.count;
	vector_foreach (accel, &binding->accels) {
		const struct cpuset near = accel_near_cpus(accel);

		binding->is_far &= cpuset_first_shared(&near, &binding->cpus) < 0;
	}
	choose_nodes(situation, binding);
	return r < 0 ? r : variables_choose(situation, binding);
}

static int fill_binding(const struct plan *plan, size_t rank, struct gputopo_binding *binding)
{
	const struct gputopo_accel *accel;
	int r = 0;

	binding->launch = plan->situation->launch;
	binding->launch.rank = rank;
	/* In the mask's order, and not the seats'. */
	vector_foreach (accel, &plan->seating.own)
		if (r == 0)
			r = vector_add(&binding->accels, accel);
	for (size_t seat = 0; seat < plan->seating.seats && r == 0; seat++)
		if (seating_is_ranks(&plan->seating, seat, rank))
			r = take_seat(plan, seat, binding);
	return r < 0 ? r : finish(plan->situation, binding);
}

int plan_ranks(const struct situation *situation, size_t first, size_t count,
	       struct gputopo_binding *bindings)
{
	struct plan plan = { situation };
	struct vector fast = { 0 };
	int r;

	if (first == situation->launch.rank && count == 1 &&
	    (r = variables_recall(situation, bindings)) != 0)
		return r < 0 ? r : finish(situation, bindings);
	r = seating_new(situation, &plan.seating);
	if (r == 0)
		r = find_pool(&plan);
	if (r == 0)
		r = divide_cores(&plan);
	if (r == 0)
		r = nics_find_fast(situation->topology, situation->settings->excluded_nics, &fast);
	if (r == 0)
		r = choose_nics(&plan, &fast);
	for (size_t i = 0; i < count && r == 0; i++)
		r = fill_binding(&plan, first + i, &bindings[i]);
	seating_clear(&plan.seating);
	free(fast.items);
	free(plan.claimants);
	free(plan.first_nics);
	free(plan.nics);
	return r;
}

void binding_clear(struct gputopo_binding *binding)
{
	free(binding->accels.items);
	free(binding->nics.items);
	free(binding->cpu_list);
	vector_clear(&binding->variables, free);
}
