/* SPDX-License-Identifier: MIT */
#include "lib/context.h"

#include "lib/base/error.h"
#include "lib/base/thread.h"
#include "lib/memory/buffer.h"
#include "lib/memory/host-blocks.h"
#include "lib/prefetch/region.h"
#include "lib/transfer/lanes.h"

const char *gputopo_version(void)
{
	return PACKAGE_VERSION;
}

const char *gputopo_error_message(void)
{
	return error_message();
}

static int configure(struct environment *environment, const struct gputopo_config *config)
{
	const char *overrides = secure_getenv(SETTINGS_VARIABLE);

	if (config) {
		environment->settings = config->settings;
		environment->log.hook = config->log_hook;
		environment->log.data = config->log_data;
	} else {
		settings_init(&environment->settings);
	}
	if (overrides) {
		int r = settings_set_list(&environment->settings, overrides);

		if (r < 0)
			return error_set(r, SETTINGS_VARIABLE ": %s", error_message());
	}
	environment->log.level = (enum gputopo_log_level)environment->settings.log_level;
	return 0;
}

static int fill(struct environment *environment, const struct gputopo_config *config)
{
	const char *input = environment->settings.topology, *hint = environment->settings.hint;
	int r = configure(environment, config);

	if (r == 0)
		r = gputopo_topology_load(*input ? input : NULL, *hint ? hint : NULL, 0,
					  &environment->topology);
	return r < 0 ? r : host_blocks_new(&environment->host_blocks);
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
	r = fill(&made->environment, config);
	if (r < 0)
		gputopo_free(made);
	else
		*context = made;
	return r;
}

static void close_device(void *item)
{
	struct gputopo_device *device = item;

	lanes_free(device->lanes);
	cache_free(device->cache);
	device_free(device);
}

void gputopo_free(struct gputopo *context)
{
	struct gputopo_device *device;

	if (!context || fork_check(context->environment.generation) < 0)
		return;
	/* Any device's queue may be using any device's host memory. */
	vector_foreach (device, &context->devices)
		queues_free_all(device);
	vector_foreach (device, &context->devices) {
		regions_free_all(device->cache);
		events_free_all(device);
		buffers_free_all(device);
	}
	host_blocks_free(context->environment.host_blocks);
	vector_clear(&context->devices, close_device);
	gputopo_topology_free(context->environment.topology);
	free(context);
}

const struct gputopo_topology *gputopo_get_topology(const struct gputopo *context)
{
	return context ? context->environment.topology : NULL;
}

/* NULL if the topology lacks it. MIG instances share an address, so CUDA has to say which. */
static const struct gputopo_accel *find_accel(const struct gputopo_topology *topology,
					      pci_address address, int index)
{
	const struct gputopo_accel *accel = topology_find_accel(topology, address);

	if (!accel || accel->partition < 0)
		return accel;
	vector_foreach (accel, &topology->accels)
		if (gputopo_accel_get_number(accel, GPUTOPO_FIELD_CUDA_INDEX) == index)
			return accel;
	return NULL;
}

int context_open_device(struct gputopo *context, const struct backend *backend, int index,
			struct gputopo_device **device)
{
	struct gputopo_device *opened;
	LOCKED(&context->lock);
	pci_address address;
	int r;

	vector_foreach (opened, &context->devices) {
		if (opened->backend == backend && opened->index == index) {
			*device = opened;
			return 0;
		}
	}
	r = backend->locate(index, &address);
	if (r == 0)
		r = device_new(&context->environment, backend, index,
			       find_accel(context->environment.topology, address, index), &opened);
	if (r != 0)
		return r;
	r = lanes_new(opened, &opened->lanes);
	if (r == 0)
		r = cache_new(opened, &opened->cache);
	if (r == 0)
		r = vector_push(&context->devices, opened);
	if (r < 0)
		close_device(opened);
	else
		*device = opened;
	return r;
}
