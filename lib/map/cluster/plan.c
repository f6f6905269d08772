/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/plan.h"

#include "lib/map/cluster/bound-cores.h"
#include "lib/map/cluster/division.h"
#include "lib/map/cluster/nics.h"
#include "lib/map/cluster/shares.h"
#include "lib/map/cluster/variables.h"
#include "lib/map/topology/classify.h"
#include "lib/map/topology/cores.h"
#include "lib/map/topology/locality.h"

struct plan {
	const struct plan_inputs *inputs;
	struct shares shares;
	struct cpuset pool;
	struct core_request *requests; /* for each share */
	struct end *ends;
	struct nic_pairing nics;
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
	if (plan->inputs->bound_by_launcher)
		return 0;
	if (plan->shares.bound.own.count)
		return bound_cores_choose(plan->inputs, &plan->shares.bound, &plan->pool,
					  plan->requests);
	return cores_divide(topology, &plan->pool, plan->requests, plan->shares.count);
}

/*
 * With all the node's GPUs, and not only the job's, so that jobs on twin GPUs get different NICs.
 * Without GPUs, with each share's cores.
 */
static int pair_nics(struct plan *plan, const struct vector *fast)
{
	const struct gputopo_topology *topology = plan->inputs->topology;
	const struct visible_gpus *visible = &plan->inputs->visible;
	size_t count = 0;

	plan->ends = calloc(visible->count + plan->shares.count, sizeof(*plan->ends));
	if (!plan->ends)
		return error_no_memory();
	gpu_foreach (gpu, visible)
		if (plan->shares.gpus.count &&
		    (!pci_is_integrated_gpu(gpu->accel->pci) || visible->count == 1))
			plan->ends[count++] = end_of_accel(gpu->accel);
	for (size_t share = 0; !plan->shares.gpus.count && share < plan->shares.count; share++)
		plan->ends[count++] = (struct end){ .node = locality_node_of_cpus(
							    topology, &plan->requests[share].cpus),
						    .is_node = true };
	plan->nics = (struct nic_pairing){ topology, fast, plan->ends, count };
	return nics_pair(&plan->nics);
}

static int add_nic(const struct plan *plan, size_t end, size_t rank,
		   struct gputopo_binding *binding)
{
	const struct gputopo_nic *nic = nics_pick(&plan->nics, end, rank);

	return nic ? vector_add(&binding->nics, nic) : 0;
}

static int add_share(const struct plan *plan, size_t share, struct gputopo_binding *binding)
{
	const struct gpu_range range = share_gpus(&plan->shares, share);
	const struct sharing sharing = share_sharing(&plan->shares, share);
	int r = range.end ? 0 : add_nic(plan, share, 0, binding);

	for (size_t i = range.first; i < range.end && r == 0; i++) {
		size_t end = 0;

		while (plan->ends[end].accel != plan->shares.gpus.items[i])
			end++;
		r = vector_add(&binding->accels, plan->shares.gpus.items[i]);
		if (r == 0)
			r = add_nic(plan, end, sharing.index, binding);
	}
	binding->cpus = plan->requests[share].cpus;
	binding->shares_cores = plan->requests[share].is_oversubscribed;
	binding->sharers = sharing.count;
	binding->sharer_index = sharing.index;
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
		on_them = plan_ranks_on_cores(inputs, cores);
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
	int r = add_share(plan, plan->shares.bound.own.count ? 0 : rank, binding);

	binding->launch = plan->inputs->launch;
	binding->launch.rank = rank;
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
		r = pair_nics(&plan, &fast);
	for (size_t i = 0; i < count && r == 0; i++)
		r = fill_binding(&plan, first + i, &bindings[i]);
	shares_clear(&plan.shares);
	free(fast.items);
	free(plan.requests);
	free(plan.ends);
	free(plan.nics.chosen);
	return r;
}

void binding_clear(struct gputopo_binding *binding)
{
	free(binding->accels.items);
	free(binding->nics.items);
	free(binding->cpu_list);
	vector_clear(&binding->variables, free);
}
