/* SPDX-License-Identifier: MIT */
/* An accelerator whose driver has been started. */
#pragma once

#include "backends/backend.h"
#include "lib/base/list.h"
#include "lib/base/settings.h"
#include "lib/base/workers.h"
#include "lib/topology/topology.h"

/* What the devices of one context share. */
struct environment {
	struct settings settings;
	struct log log;
	struct gputopo_topology *topology;
	unsigned int generation; /* of the process, for fork_check() */
	struct registry *registry; /* the memory layer's */
};

struct gputopo_device {
	const struct environment *environment;
	const struct backend *backend;
	void *handle;
	int index;
	void *home; /* the application's cl_context, or NULL */
	char id[ID_MAX];
	const struct gputopo_accel *accel;
	int node; /* where its host memory belongs, or UNKNOWN */
	struct workers *workers;
	struct traits traits;
	atomic_bool warned[4]; /* of each fallback */
	struct cpuset near; /* the CPUs for its threads */
	_Atomic(uint64_t) queues_made;

	/* The application's objects, which are freed with the context. */
	pthread_mutex_t lock;
	struct list queues, events;

	/* The layers above keep their state here. */
	struct pools *pools;
	void (*queue_leaving)(struct gputopo_queue *queue); /* it has finished */
	struct lanes *lanes;
	struct cache *cache;
};

/* Calls an operation of the device's back end. */
#define BACKEND(device, operation, ...) \
	((device)->backend->operation((device)->handle, __VA_ARGS__))

/* What says which device it is. */
struct device_name {
	const struct backend *backend;
	int index;
	const struct gputopo_accel *accel;
	void *home;
	int (*open_in_home)(int index, void *home, void **device);
};

int device_new(const struct environment *environment, const struct device_name *name,
	       struct gputopo_device **device);

/* Everything that was made from it must be gone. */
void device_free(struct gputopo_device *device);

/* Fails for NULL, and in a child of fork(). */
int device_check(const struct gputopo_device *device);

/* Fails with -ENOTSUP for a device of another back end. */
int device_check_backend(const struct gputopo_device *device, const char *backend);

int device_free_memory(struct gputopo_device *device, size_t *bytes);

/* Adds an object to one of the device's lists, or takes it off. */
void device_track(struct gputopo_device *device, struct list *list, struct list *link);
void device_forget(struct gputopo_device *device, struct list *link);

/* Logs the error of a clean-up that has no caller to return it to. */
void device_report(const struct gputopo_device *device, int result);
