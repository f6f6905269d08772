/* SPDX-License-Identifier: MIT */
#include "lib/device/device.h"

#include <sched.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/thread.h"
#include "lib/topology/locality.h"

static int home_node(const struct gputopo_device *device)
{
	const struct gputopo_topology *topology = device->environment->topology;

	if (device->backend->is_cpu)
		return locality_node_of_cpu(topology, sched_getcpu());
	return device->accel ? device->accel->numa_node : UNKNOWN;
}

static int start(struct gputopo_device *device)
{
	const struct environment *environment = device->environment;
	struct cpuset near;
	int home, r;

	if (device->accel)
		snprintf(device->id, sizeof(device->id), "%s", device->accel->id);
	else
		snprintf(device->id, sizeof(device->id), "%s%d", device->backend->name,
			 device->index);

	home = home_node(device);
	device->node = locality_nearest_memory(environment->topology, home);
	locality_nearest_cpus(environment->topology, home, &near);
	r = workers_new(&near, environment->settings.threads, &device->workers);
	return r < 0 ? r : device->backend->open(device->index, device->node, &device->handle);
}

int device_new(const struct environment *environment, const struct backend *backend, int index,
	       const struct gputopo_accel *accel, struct gputopo_device **device)
{
	AUTO_FREE struct gputopo_device *made = calloc(1, sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	made->environment = environment;
	made->backend = backend;
	made->index = index;
	made->accel = accel;
	pthread_mutex_init(&made->lock, NULL);
	list_init(&made->queues);
	list_init(&made->events);
	list_init(&made->buffers);
	r = start(made);
	if (r < 0)
		workers_free(made->workers);
	else
		*device = steal(&made);
	return r;
}

void device_free(struct gputopo_device *device)
{
	workers_free(device->workers);
	device->backend->close(device->handle);
	free(device);
}

int device_check(const struct gputopo_device *device)
{
	if (!device)
		return error_set(-EINVAL, "a handle is NULL");
	return fork_check(device->environment->generation);
}

void device_track(struct gputopo_device *device, struct list *list, struct list *link)
{
	LOCKED(&device->lock);

	list_append(list, link);
}

void device_forget(struct gputopo_device *device, struct list *link)
{
	LOCKED(&device->lock);

	list_remove(link);
}

void device_report(const struct gputopo_device *device, int result)
{
	if (result < 0)
		log_warning(&device->environment->log, "%s, while cleaning up: %s", device->id,
			    error_message());
}

const char *gputopo_device_get_id(const struct gputopo_device *device)
{
	return device ? device->id : NULL;
}

const char *gputopo_device_get_backend(const struct gputopo_device *device)
{
	return device ? device->backend->name : NULL;
}

const struct gputopo_accel *gputopo_device_get_accel(const struct gputopo_device *device)
{
	return device ? device->accel : NULL;
}

int gputopo_device_get_free_memory(struct gputopo_device *device, size_t *bytes)
{
	int r = bytes ? device_check(device) : error_null_argument();

	return r < 0 ? r : BACKEND(device, free_memory, bytes);
}
