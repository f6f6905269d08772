/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/plan.h"

#include "lib/map/cluster/division.h"
#include "lib/map/cluster/nics.h"
#include "lib/map/cluster/shares.h"
#include "lib/map/cluster/variables.h"
#include "lib/map/topology/cores.h"
#include "lib/map/topology/locality.h"

struct plan {
	const struct plan_inputs *inputs;
	struct shares shares;
	struct cpuset pool;
	struct core_request *requests; /* for each share */
	size_t *first_nics; /* each share's first index in nics, then the total */
	const struct gputopo_nic **nics;
};

static int find_pool(struct plan *plan)
{
	const struct plan_inputs *inputs = plan->inputs;
	struct cpuset reserved, rest;

	plan->pool = inputs->cpus;
	cpuset_intersect(&plan->pool, &inputs->topology->cpus);
	cpuset_parse_list(inputs->settings->reserved_cpus, &reserved);
	cores_complete(inputs->topology, &reserved);
	rest = plan->pool;
	cpuset_subtract(&rest, &reserved);
	if (cpuset_count(&rest))
		plan->pool = rest;
	else if (cpuset_count(&plan->pool) && !inputs->bound_by_launcher)
		return error_set(
			-EINVAL,
			"the setting reserved-cpus (%.64s) takes every core that this process may use; reserve fewer",
			inputs->settings->reserved_cpus);
	return 0;
}

static int divide_cores(struct plan *plan)
{
	const struct gputopo_topology *topology = plan->inputs->topology;

	plan->requests = calloc(plan->shares.count, sizeof(*plan->requests));
	if (!plan->requests)
		return error_no_memory();
	for (size_t share = 0; share < plan->shares.count; share++) {
		const struct gpu_range range = share_gpus(&plan->shares, share);
		struct core_request *request = &plan->requests[share];

		request->node = UNKNOWN;
		if (!range.end)
			request->near = topology->cpus;
		for (size_t i = range.first; i < range.end; i++) {
			const struct gputopo_accel *accel = plan->shares.gpus.items[i];
			const struct cpuset near = accel_near_cpus(accel);

			cpuset_unite(&request->near, &near);
			request->node = accel->numa_node;
		}
		if (plan->inputs->bound_by_launcher)
			request->cpus = plan->pool;
	}
	return plan->inputs->bound_by_launcher ?
		       0 :
		       cores_divide(topology, &plan->pool, plan->requests, plan->shares.count);
}

/* One for each GPU of each share, or without a GPU one for its cores. */
static int choose_nics(struct plan *plan, const struct vector *fast)
{
	const struct gputopo_topology *topology = plan->inputs->topology;
	const size_t share_count = plan->shares.count;
	AUTO_FREE struct end *ends = NULL;

	plan->first_nics = calloc(share_count + 1, sizeof(size_t));
	if (!plan->first_nics)
		return error_no_memory();
	for (size_t share = 0; share < share_count; share++) {
		const struct gpu_range range = share_gpus(&plan->shares, share);

		plan->first_nics[share + 1] =
			plan->first_nics[share] + max_size(range.end - range.first, 1);
	}
	ends = calloc(plan->first_nics[share_count] + 1, sizeof(*ends));
	plan->nics = calloc(plan->first_nics[share_count] + 1, sizeof(void *));
	if (!ends || !plan->nics)
		return error_no_memory();
	for (size_t share = 0; share < share_count; share++) {
		const struct gpu_range range = share_gpus(&plan->shares, share);
		struct end *own = &ends[plan->first_nics[share]];

		*own = (struct end){ .node = locality_node_of_cpus(topology,
								   &plan->requests[share].cpus),
				     .is_node = true };
		for (size_t i = range.first; i < range.end; i++)
			*own++ = end_of_accel(plan->shares.gpus.items[i]);
	}
	return nics_spread(topology, fast, ends, plan->first_nics[share_count], plan->nics);
}

static int add_share(const struct plan *plan, size_t share, struct gputopo_binding *binding)
{
	const struct gpu_range range = share_gpus(&plan->shares, share);
	int r = 0;

	for (size_t i = range.first; i < range.end && r == 0; i++)
		r = vector_add(&binding->accels, plan->shares.gpus.items[i]);
	for (size_t i = plan->first_nics[share]; i < plan->first_nics[share + 1] && r == 0; i++)
		r = plan->nics[i] ? vector_add(&binding->nics, plan->nics[i]) : 0;
	cpuset_unite(&binding->cpus, &plan->requests[share].cpus);
	binding->shares_cores |= plan->requests[share].is_oversubscribed;
	binding->sharers = 0;
	for (size_t other = 0; other < plan->shares.count; other++)
		binding->sharers += share_gpus(&plan->shares, other).first == range.first;
	return r;
}

/* The memory nearest to its cores; where none is known, nearest to its GPUs. */
static void choose_nodes(const struct plan_inputs *inputs, struct gputopo_binding *binding)
{
	const struct gputopo_topology *topology = inputs->topology;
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
		int nearest = locality_nearest_memory(topology, home, &inputs->memory_nodes);

		if (nearest >= 0)
			cpuset_add(&binding->nodes, nearest);
	}
}

static int finish(const struct plan_inputs *inputs, struct gputopo_binding *binding)
{
	size_t cores = cores_count(inputs->topology, &binding->cpus), on_them = 1;
	const struct gputopo_accel *accel;
	int r = cores ? cpuset_format(&binding->cpus, &binding->cpu_list) : 0;

	/* A launcher may bind several ranks to one socket. */
	if (inputs->bound_by_launcher && cores)
		on_them = divide_up(binding->launch.ranks * cores,
				    max_size(inputs->launcher_cores, cores));
	binding->keeps_cpus = inputs->bound_by_launcher;
	binding->shares_cores |= on_them > 1;
	binding->threads = cores ? max_size(cores / on_them, 1) : 0;
	binding->is_far = cores && binding->accels.count;
	vector_foreach (accel, &binding->accels) {
		const struct cpuset near = accel_near_cpus(accel);

		binding->is_far &= cpuset_first_shared(&near, &binding->cpus) < 0;
	}
	choose_nodes(inputs, binding);
	return r < 0 ? r : variables_choose(inputs, binding);
}

static int fill_binding(const struct plan *plan, size_t rank, struct gputopo_binding *binding)
{
	const struct gputopo_accel *accel;
	int r = 0;

	binding->launch = plan->inputs->launch;
	binding->launch.rank = rank;
	/* In the mask's order, and not the shares'. */
	vector_foreach (accel, &plan->shares.own)
		if (r == 0)
			r = vector_add(&binding->accels, accel);
	for (size_t share = 0; share < plan->shares.count && r == 0; share++)
		if (share_belongs_to(&plan->shares, share, rank))
			r = add_share(plan, share, binding);
	return r < 0 ? r : finish(plan->inputs, binding);
}

int plan_ranks(const struct plan_inputs *inputs, size_t first, size_t count,
	       struct gputopo_binding *bindings)
{
	struct plan plan = { inputs };
	struct vector fast = { 0 };
	int r;

	if (first == inputs->launch.rank && count == 1 &&
	    (r = variables_read_binding(inputs, bindings)) != 0)
		return r < 0 ? r : finish(inputs, bindings);
	r = shares_new(inputs, &plan.shares);
	if (r == 0)
		r = find_pool(&plan);
	if (r == 0)
		r = divide_cores(&plan);
	if (r == 0)
		r = nics_find_fast(inputs->topology, inputs->settings->excluded_nics, &fast);
	if (r == 0)
		r = choose_nics(&plan, &fast);
	for (size_t i = 0; i < count && r == 0; i++)
		r = fill_binding(&plan, first + i, &bindings[i]);
	shares_clear(&plan.shares);
	free(fast.items);
	free(plan.requests);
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
