/* SPDX-License-Identifier: MIT */
/* An accelerator whose driver has been started. */
#pragma once

#include "backends/backend.h"
#include "lib/base/list.h"
#include "lib/base/settings.h"
#include "lib/base/workers.h"
#include "lib/map/topology/topology.h"

/* What the devices of one context share. */
struct environment {
	struct settings settings;
	struct log log;
	struct gputopo_topology *topology;
	unsigned int generation; /* of the process, for fork_check() */
	size_t ranks; /* on this node */
	size_t copy_threads; /* the most for one copy, with its leader */
	size_t disk_threads; /* the same with a file, which has several even on few CPUs */
	_Atomic(size_t) gpu_sharers; /* the ranks on this one's GPU */
	struct registry *registry; /* the memory layer's */
	struct peers *peers; /* the transfer layer's */
	struct workers *workers; /* all the context's threads */
	struct staging_pool *staging; /* the executor's */
	_Atomic(struct gputopo_device *) devices; /* newest first; the list only grows */
};

/* Each layer above embeds it in a struct that adds that layer's own state. */
struct gputopo_device {
	const struct environment *environment;
	const struct backend *backend;
	void *handle;
	int index;
	void *home; /* the application's cl_context, or NULL */
	char id[ID_MAX];
	const struct gputopo_accel *accel;
	int node; /* where its host memory belongs, or UNKNOWN */
	struct traits traits;
	struct cpuset near; /* the CPUs for its threads */
	_Atomic(uint64_t) queues_made;
	uint64_t bit; /* stands for it in a set of devices, and past 64 for others too */
	atomic_bool warned_of_clean_up;
	/* What its driver has turned out to refuse. */
	atomic_bool lacks_kernels, lacks_registration;
	enum { SPACES_UNTRIED, SPACES_WORK, SPACES_REFUSED } spaces;
	struct gputopo_device *next;

	/* The application's objects, which are freed with the context. */
	pthread_mutex_t lock;
	struct list queues, events;

	pthread_mutex_t l2_lock; /* for its queues' windows; the driver may wait under it */
};

#define device_foreach(each, environment) \
	for (struct gputopo_device *each = (environment)->devices; each; each = each->next)

/* Calls an operation of the device's back end. */
#define BACKEND(device, operation, ...) \
	((device)->backend->operation((device)->handle, __VA_ARGS__))

/* These members identify a device. */
struct device_name {
	const struct backend *backend;
	int index;
	const struct gputopo_accel *accel;
	void *home;
	int (*open_in_home)(int index, void *home, void **device);
};

/* The device's struct must be all zeros. A failure leaves nothing to stop. */
int device_start(const struct environment *environment, const struct device_name *name,
		 struct gputopo_device *device);

/* Everything that was made from the device must be gone. */
void device_stop(struct gputopo_device *device);

/* Fails for NULL, and in a child of fork(). */
int device_check(const struct gputopo_device *device);

/* Fails with -ENOTSUP unless the device is of that runtime, whose handles a call takes or gives. */
int device_check_api(const struct gputopo_device *device, enum api api);

/* Fails with -ENOTSUP unless the device has managed memory. */
int device_check_managed(const struct gputopo_device *device);

/* Returns whether a queue of one can wait for an event of the other without a thread's help. */
bool devices_share_events(const struct gputopo_device *a, const struct gputopo_device *b);

/* Fails if the work of any device in the set has. */
int devices_check_health(const struct environment *environment, uint64_t set);

/* Returns how many of the node's ranks use the device's memory. */
static inline size_t device_sharers(const struct gputopo_device *device)
{
	return device->traits.is_unified ? device->environment->ranks :
					   device->environment->gpu_sharers;
}

/* Returns whether its kernels may run, as far as is known. Only a launch shows that they cannot. */
static inline bool device_has_kernels(const struct gputopo_device *device)
{
	return device->backend->has_kernels && !device->lacks_kernels;
}

/* Returns whether a launch failed, with nothing queued, since the driver cannot compile kernels. */
bool device_refused_kernel(struct gputopo_device *device, int result);

/* Returns whether memory can be mapped into reserved addresses. It needs the regions' lock. */
bool device_has_spaces(struct gputopo_device *device);

int device_free_memory(struct gputopo_device *device, size_t *bytes);

/* Adds an object to one of the device's lists, or takes it off. */
void device_track(struct gputopo_device *device, struct list *list, struct list *entry);
void device_forget(struct gputopo_device *device, struct list *entry);

/* Logs the failure of a clean-up that has no caller to return it to. The first is a warning. */
void device_report(struct gputopo_device *device, int result);
