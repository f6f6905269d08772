/* SPDX-License-Identifier: MIT */
#include "lib/mover/device/device.h"

#include <sched.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/fork.h"
#include "lib/map/topology/locality.h"
#include "sysfs-probe/headroom.h"

static int home_node(const struct gputopo_device *device)
{
	const struct gputopo_topology *topology = device->environment->topology;

	if (device->backend->is_cpu || (device->accel && device->accel->type == GPUTOPO_ACCEL_CPU))
		return locality_node_of_cpu(topology, sched_getcpu());
	return device->accel ? device->accel->numa_node : UNKNOWN;
}

static int start(struct gputopo_device *device, const struct device_name *name)
{
	const struct environment *environment = device->environment;
	int home, r;

	if (device->accel)
		snprintf(device->id, sizeof(device->id), "%s", device->accel->id);
	else
		snprintf(device->id, sizeof(device->id), "%s%d", device->backend->name,
			 device->index);

	home = home_node(device);
	device->node = locality_nearest_memory(environment->topology, home, NULL);
	locality_nearest_cpus(environment->topology, home, &device->near);
	r = name->home ? name->open_in_home(name->index, name->home, &device->handle) :
			 device->backend->open(name->index, device->node, &device->handle);
	if (r == 0 && (r = BACKEND(device, traits, &device->traits)) < 0)
		device->backend->close(device->handle);
	return r;
}

int device_start(const struct environment *environment, const struct device_name *name,
		 struct gputopo_device *device)
{
	device->environment = environment;
	device->backend = name->backend;
	device->index = name->index;
	device->accel = name->accel;
	device->home = name->home;
	pthread_mutex_init(&device->lock, NULL);
	pthread_mutex_init(&device->l2_lock, NULL);
	list_init(&device->queues);
	list_init(&device->events);
	return start(device, name);
}

void device_stop(struct gputopo_device *device)
{
	device->backend->close(device->handle);
}

int device_check(const struct gputopo_device *device)
{
	if (!device)
		return error_set(-EINVAL, "a handle is NULL");
	return fork_check(device->environment->generation);
}

int device_check_api(const struct gputopo_device *device, enum api api)
{
	int r = device_check(device);

	if (r == 0 && device->backend->api != api)
		return error_set(-ENOTSUP, "the back end of %s is %s, not %s", device->id,
				 device->backend->name, api_name(api));
	return r;
}

int device_check_managed(const struct gputopo_device *device)
{
	int r = device_check(device);

	if (r == 0 && !device->backend->has_managed_memory)
		return error_set(-ENOTSUP, "the back end of %s is %s, which has no managed memory",
				 device->id, device->backend->name);
	return r;
}

bool devices_share_events(const struct gputopo_device *a, const struct gputopo_device *b)
{
	return a == b || (a->backend == b->backend &&
			  (a->backend->spans_devices || (a->home && a->home == b->home)));
}

int devices_check_health(const struct environment *environment, uint64_t set)
{
	for (struct gputopo_device *device = set ? environment->devices : NULL; device;
	     device = device->next)
		if (set & device->bit && device->backend->hides_failures &&
		    device->backend->health(device->handle) < 0)
			return error_set(-EIO, "work on %s that this waited for has failed: %s",
					 device->id, error_message());
	return 0;
}

bool device_refused_kernel(struct gputopo_device *device, int result)
{
	if (result == -ENOEXEC && !atomic_exchange(&device->lacks_kernels, true))
		log_warning(
			&device->environment->log,
			"%s cannot compile the library's kernels, so its copy engines do their work: %s",
			device->id, error_message());
	return result == -ENOEXEC;
}

/* A device that is full has not refused the call. */
static bool refuses_spaces(struct gputopo_device *device)
{
	const int r = device->backend->space_probe(device->handle);

	return r < 0 && r != -ENOMEM;
}

bool device_has_spaces(struct gputopo_device *device)
{
	if (!device->backend->may_refuse_spaces)
		return device->backend->has_spaces;
	if (device->spaces != SPACES_UNTRIED)
		return device->spaces == SPACES_WORK;
	/* The answer is kept for good, so one failure that passes must not decide it. */
	device->spaces = SPACES_REFUSED;
	for (int tries = 0; tries < 2 && device->spaces == SPACES_REFUSED; tries++)
		if (!refuses_spaces(device))
			device->spaces = SPACES_WORK;
	if (device->spaces == SPACES_REFUSED)
		log_warning(
			&device->environment->log,
			"%s has no virtual memory calls, so a view of several chunks is a copy: %s",
			device->id, error_message());
	return device->spaces == SPACES_WORK;
}

int device_free_memory(struct gputopo_device *device, size_t *bytes)
{
	int r = BACKEND(device, free_memory, bytes);

	if (r == 0 && device->traits.is_unified)
		*bytes = min_size(*bytes, headroom_now().bytes);
	return r;
}

void device_track(struct gputopo_device *device, struct list *list, struct list *entry)
{
	LOCKED(&device->lock);

	list_append(list, entry);
}

void device_forget(struct gputopo_device *device, struct list *entry)
{
	LOCKED(&device->lock);

	list_remove(entry);
}

void device_report(struct gputopo_device *device, int result)
{
	if (result < 0)
		log_fallback(&device->environment->log, &device->warned_of_clean_up,
			     "%s, while cleaning up: %s", device->id, error_message());
}

const char *gputopo_device_get_id(const struct gputopo_device *device)
{
	return device ? device->id : NULL;
}

int gputopo_device_get_index(const struct gputopo_device *device)
{
	return device ? device->index : error_null_argument();
}

const char *gputopo_device_get_backend(const struct gputopo_device *device)
{
	return device ? device->backend->name : NULL;
}

const struct gputopo_accel *gputopo_device_get_accel(const struct gputopo_device *device)
{
	return device ? device->accel : NULL;
}

int gputopo_device_can(const struct gputopo_device *device, enum gputopo_capability capability)
{
	if (!device)
		return 0;
	switch (capability) {
	case GPUTOPO_CAN_FINISH:
		return device->backend->finishes_all;
	case GPUTOPO_CAN_CAPTURE:
		return device->backend->captures;
	}
	return 0;
}
