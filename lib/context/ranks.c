/* SPDX-License-Identifier: MIT */
/* The calls on bindings. */
#include "lib/context/context.h"
#include "lib/map/binding/binding.h"
#include "lib/map/binding/plan-inputs.h"

static void binding_free_at(struct gputopo_binding **binding)
{
	gputopo_binding_free(*binding);
}

static int bind_once(struct gputopo *context, unsigned int flags)
{
	struct environment *environment = &context->environment;
	CLEANUP(binding_free_at) struct gputopo_binding *binding = NULL;
	AUTO_FREE struct settings *settings = NULL;
	LOCKED(&context->binding_lock);
	int r;

	if (context->binding)
		return 0;
	binding = calloc(1, sizeof(*binding));
	settings = malloc(sizeof(*settings));
	if (!binding || !settings)
		return error_no_memory();
	*settings = environment->settings;
	settings->strict |= flags & GPUTOPO_STRICT;
	r = binding_enter(environment->topology, settings, &environment->log, binding);
	if (r < 0)
		return r;
	environment->gpu_sharers = binding->sharers;
	context->binding = binding;
	binding = NULL;
	return 0;
}

int gputopo_bind_rank(struct gputopo *context, unsigned int flags, struct gputopo_device **device)
{
	const struct gputopo_accel *accel;
	int r = context_check(context);

	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_STRICT);
	if (r == 0)
		r = bind_once(context, flags);
	if (r != 0 || !device)
		return r;
	accel = gputopo_binding_get_accel(context->binding, 0);
	return accel ? binding_explain_open_failure(context->binding,
						    gputopo_device_open(context, accel, device)) :
		       gputopo_device_open_default(context, device);
}

const struct gputopo_binding *gputopo_get_binding(const struct gputopo *context)
{
	return context ? context->binding : NULL;
}

int gputopo_binding_new(struct gputopo *context, int rank, int ranks,
			struct gputopo_binding **binding)
{
	CLEANUP(plan_inputs_clear) struct plan_inputs inputs = { NULL };
	CLEANUP(binding_free_at) struct gputopo_binding *made = NULL;
	int r = binding ? context_check(context) : error_null_argument();

	if (r != 0)
		return r;
	if (rank < 0 || rank >= ranks || ranks > RANKS_MAX)
		return error_set(
			-EINVAL,
			"there is no rank %d of %d: they count from 0, and a node has up to %d",
			rank, ranks, RANKS_MAX);
	made = calloc(1, sizeof(*made));
	if (!made)
		return error_no_memory();
	r = plan_inputs_of_job(context->environment.topology, &context->environment.settings,
			       (size_t)ranks, true, &inputs);
	if (r == 0)
		r = plan_ranks(&inputs, (size_t)rank, 1, made);
	if (r == 0)
		*binding = steal(&made);
	return r;
}

int gputopo_binding_get_rank(const struct gputopo_binding *binding)
{
	return binding ? (int)binding->launch.rank : error_null_argument();
}

int gputopo_binding_get_ranks(const struct gputopo_binding *binding)
{
	return binding ? (int)binding->launch.ranks : error_null_argument();
}

const char *gputopo_binding_get_cpus(const struct gputopo_binding *binding)
{
	return binding ? binding->cpu_list : NULL;
}

const struct gputopo_accel *gputopo_binding_get_accel(const struct gputopo_binding *binding,
						      size_t index)
{
	return binding ? vector_at(&binding->accels, index) : NULL;
}

const struct gputopo_nic *gputopo_binding_get_nic(const struct gputopo_binding *binding,
						  size_t index)
{
	return binding ? vector_at(&binding->nics, index) : NULL;
}

int gputopo_binding_get_numa_node(const struct gputopo_binding *binding, size_t index)
{
	if (!binding)
		return error_null_argument();
	cpuset_foreach (node, &binding->nodes)
		if (index-- == 0)
			return node;
	return error_set(-ENODATA, "the rank has no more NUMA nodes");
}

const char *gputopo_binding_get_variable(const struct gputopo_binding *binding, size_t index,
					 const char **value)
{
	if (!binding || index >= binding->variables.count / 2)
		return NULL;
	if (value)
		*value = binding->variables.items[2 * index + 1];
	return binding->variables.items[2 * index];
}
