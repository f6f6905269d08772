/* SPDX-License-Identifier: MIT */
#include "lib/context/context.h"

#include "lib/base/error.h"
#include "lib/base/fork.h"
#include "lib/context/report.h"
#include "lib/map/binding/plan-inputs.h"
#include "lib/map/cluster/variables.h"
#include "lib/map/discovery/sources.h"
#include "lib/mover/memory/host.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/region/budget.h"
#include "lib/mover/region/cache.h"
#include "lib/mover/region/region.h"
#include "lib/mover/transfer/bridge.h"
#include "lib/mover/transfer/lanes.h"
#include "lib/mover/transfer/peers.h"

const char *gputopo_version(void)
{
	return PACKAGE_VERSION;
}

const char *gputopo_error_message(void)
{
	return error_message();
}

static void learn_links(const struct gputopo_accel *accel)
{
	source_ask(accel, SOURCE_NVML);
}

/* Until the rank is bound, the ranks are taken to be spread over all the node's GPUs. */
static void count_ranks(struct environment *environment)
{
	const struct gputopo_accel *accel;
	struct launch launch;
	size_t gpus = 0;

	if (launch_read(process_variable, &launch) < 0)
		log_warning(&environment->log, "%s; memory limits are as for one rank",
			    error_message());
	vector_foreach (accel, &environment->topology->accels)
		gpus += accel->type == GPUTOPO_ACCEL_GPU;
	environment->ranks = launch.ranks;
	environment->gpu_sharers = variables_sharers(process_variable, &launch);
	if (!environment->gpu_sharers)
		environment->gpu_sharers = divide_up(launch.ranks, max_size(gpus, 1));
}

static int fill(struct gputopo *context, const struct gputopo_config *config)
{
	const struct peer_hooks hooks = { context, context_open_sibling, learn_links };
	struct environment *environment = &context->environment;
	const struct settings *settings = &environment->settings;
	int r = config_resolve(config, &environment->settings);

	if (r < 0)
		return r;
	environment->log =
		(struct log){ config ? config->log_hook : NULL, config ? config->log_data : NULL,
			      (enum gputopo_log_level)settings->log_level };
	r = gputopo_topology_load(*settings->topology ? settings->topology : NULL,
				  *settings->hint ? settings->hint : NULL, 0,
				  &environment->topology);
	if (r < 0)
		return r;
	environment->topology->peers_are_off = !settings->peer_to_peer;
	count_ranks(environment);
	r = registry_new(settings, environment->ranks, &environment->registry);
	if (r == 0)
		r = peers_new(&hooks, &environment->peers);
	return r < 0 ? r : prefetcher_new(environment, &context->prefetcher);
}

int gputopo_new(const struct gputopo_config *config, struct gputopo **context)
{
	struct gputopo *made;
	int r;

	if (!context)
		return error_null_argument();
	made = calloc(1, sizeof(*made));
	if (!made)
		return error_no_memory();
	pthread_mutex_init(&made->lock, NULL);
	made->environment.generation = fork_generation();
	r = fill(made, config);
	if (r < 0)
		gputopo_free(made);
	else
		*context = made;
	return r;
}

/* Every device must still be open, since a pool may have events of any. */
static void empty_device(struct gputopo_device *device)
{
	lanes_free(device->lanes);
	cache_free(steal(&device->cache));
	pools_free(device->pools);
}

void gputopo_free(struct gputopo *context)
{
	if (!context || fork_check(context->environment.generation) < 0)
		return;
	/* Any device's queue may be using any device's memory. */
	device_foreach (device, &context->environment)
		queues_free_all(device);
	prefetcher_empty(context->prefetcher);
	if (context->environment.settings.report)
		report_context(&context->environment);
	device_foreach (device, &context->environment)
		cache_free(steal(&device->cache));
	prefetcher_free(context->prefetcher);
	device_foreach (device, &context->environment) {
		events_free_all(device);
		empty_device(device);
	}
	peers_free(context->environment.peers);
	registry_free(context->environment.registry, host_unpin_left);
	for (struct gputopo_device *device = context->environment.devices, *next; device;
	     device = next) {
		next = device->next;
		device_free(device);
	}
	gputopo_binding_free(context->binding);
	gputopo_topology_free(context->environment.topology);
	free(context);
}

int context_check(const struct gputopo *context)
{
	return context ? fork_check(context->environment.generation) :
			 error_set(-EINVAL, "the context is NULL");
}

const struct gputopo_topology *gputopo_get_topology(const struct gputopo *context)
{
	return context ? context->environment.topology : NULL;
}

int context_open_device(struct gputopo *context, const struct device_name *name,
			struct gputopo_device **device)
{
	struct gputopo_device *opened;
	LOCKED(&context->lock);
	int r;

	device_foreach (known, &context->environment) {
		if (known->backend == name->backend && known->index == name->index &&
		    known->home == name->home) {
			*device = known;
			return 0;
		}
	}
	r = device_new(&context->environment, name, &opened);
	if (r != 0)
		return r;
	r = pools_new(opened, &opened->pools);
	if (r == 0)
		r = lanes_new(opened, &opened->lanes);
	if (r == 0)
		r = cache_new(context->prefetcher, opened, &opened->cache);
	if (r < 0) {
		empty_device(opened);
		device_free(opened);
		return r;
	}
	pools_publish(opened->pools);
	opened->give_way = budget_give_way;
	opened->bridge_leaving = bridge_free;
	opened->next = context->environment.devices;
	opened->bit = opened->next ? opened->next->bit << 1 | opened->next->bit >> 63 : 1;
	context->environment.devices = opened;
	*device = opened;
	return 0;
}
