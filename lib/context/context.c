/* SPDX-License-Identifier: MIT */
#include "lib/context/context.h"

#include "lib/base/error.h"
#include "lib/base/fork.h"
#include "lib/base/pages.h"
#include "lib/context/report.h"
#include "lib/map/binding/plan-inputs.h"
#include "lib/map/cluster/variables.h"
#include "lib/map/discovery/sources.h"
#include "lib/mover/chunk/scheduler.h"
#include "lib/mover/commit/commit.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/region/exit.h"
#include "lib/mover/region/group.h"
#include "lib/mover/region/region.h"
#include "lib/mover/transfer/executor.h"
#include "lib/mover/transfer/peers.h"

const char *gputopo_version(void)
{
	return PACKAGE_VERSION;
}

const char *gputopo_error_message(void)
{
	return error_message();
}

int gputopo_error_set(int code, const char *message)
{
	return error_set(code, "%s", message ? message : "");
}

static void learn_links(const struct gputopo_accel *accel)
{
	source_ask(accel, SOURCE_NVML);
}

/*
 * Until the rank is bound, the ranks are taken to be spread over all the node's GPUs. Returns this
 * one's share of the CPUs.
 */
static size_t count_ranks(struct environment *environment)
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
	return process_cpu_share(environment->topology, &launch);
}

static void note_input(const struct environment *environment)
{
	const struct gputopo_node *node;

	if (environment->topology->input_warning)
		log_warning(&environment->log, "%s", environment->topology->input_warning);
	vector_foreach (node, &environment->topology->nodes)
		if (node->is_gpu_memory)
			pages_never_interleave_on(node->id);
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
	note_input(environment);
	r = executor_start(environment, count_ranks(environment));
	if (r == 0)
		r = registry_new(environment, pools_relieve, &environment->registry);
	if (r == 0)
		r = peers_new(&hooks, &environment->peers);
	return r < 0 ? r : manager_new(environment, &context->manager);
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
	pthread_mutex_init(&made->binding_lock, NULL);
	pthread_mutex_init(&made->lock, NULL);
	list_init(&made->files);
	list_init(&made->commits);
	made->environment.generation = fork_generation();
	r = fill(made, config);
	if (r < 0)
		gputopo_free(made);
	else
		*context = made;
	return r;
}

void gputopo_free(struct gputopo *context)
{
	if (!context || fork_check(context->environment.generation) < 0)
		return;
	/* Any device's queue may be using any device's memory. */
	device_foreach (device, &context->environment)
		queues_free_all(device);
	manager_empty(context->manager);
	if (context->environment.settings.report)
		report_context(&context->environment);
	/* A layer at a time, since each may have events and memory of any device. */
	device_foreach (device, &context->environment) {
		scheduler_stop(scheduler_of(device));
		engine_stop(engine_of(device));
		events_free_all(device);
	}
	manager_free(context->manager);
	list_foreach (entry, &context->commits)
		commit_free(container_of(entry, struct gputopo_commit, entry));
	list_foreach (entry, &context->files)
		file_drop(container_of(entry, struct gputopo_file, entry));
	staging_pool_free(context->environment.staging);
	device_foreach (device, &context->environment)
		pools_stop(pools_of(device));
	workers_free(context->environment.workers);
	peers_free(context->environment.peers);
	registry_free(context->environment.registry, pinned_drop_adopted);
	for (struct gputopo_device *device = context->environment.devices, *next; device;
	     device = next) {
		next = device->next;
		device_stop(device);
		free(scheduler_of(device));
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

static struct gputopo_device *find_device(const struct gputopo *context,
					  const struct device_name *name)
{
	device_foreach (device, &context->environment)
		if (device->backend == name->backend && device->index == name->index &&
		    device->home == name->home)
			return device;
	return NULL;
}

/* Gives the one of that name, which another thread may have opened meanwhile. */
static struct gputopo_device *publish(struct gputopo *context, const struct device_name *name,
				      struct gputopo_device *opened)
{
	LOCKED(&context->lock);
	struct gputopo_device *known = find_device(context, name);

	if (known)
		return known;
	opened->next = context->environment.devices;
	opened->bit = opened->next ? opened->next->bit << 1 | opened->next->bit >> 63 : 1;
	context->environment.devices = opened;
	return opened;
}

/* A driver takes a quarter of a second to start a device, so that is done without the lock. */
int context_open_device(struct gputopo *context, const struct device_name *name,
			struct gputopo_device **device)
{
	struct gputopo_device *opened = find_device(context, name);
	AUTO_FREE struct scheduler *scheduler = NULL;
	struct pools *pools;
	int r;

	if (opened) {
		*device = opened;
		return 0;
	}
	scheduler = calloc(1, sizeof(*scheduler));
	if (!scheduler)
		return error_no_memory();
	pools = &scheduler->engine.pools;
	r = device_start(&context->environment, name, &pools->device);
	if (r < 0)
		return r;
	exit_note_driver();
	scheduler_init(scheduler, context->manager);
	pools->shrinker = groups_give_way;
	engine_start(&scheduler->engine);
	r = pools_start(pools);
	if (r == 0 && (*device = publish(context, name, &pools->device)) == &pools->device) {
		scheduler = NULL;
		return 0;
	}
	engine_stop(&scheduler->engine);
	pools_stop(pools);
	device_stop(&pools->device);
	return r;
}
