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
	struct host_blocks *host_blocks;
};

struct gputopo_device {
	const struct environment *environment;
	const struct backend *backend;
	void *handle;
	int index;
	char id[ID_MAX];
	const struct gputopo_accel *accel;
	int node; /* where its host memory belongs, or UNKNOWN */
	struct workers *workers;
	atomic_bool warned_far, warned_pageable;
	_Atomic(uint64_t) queues_made;

	/* The application's objects, which are freed with the context. */
	pthread_mutex_t lock;
	struct list queues, events, buffers;

	/* The layers above keep their state here. */
	struct lanes *lanes;
	struct cache *cache;
};

/* Calls an operation of the device's back end. */
#define BACKEND(device, operation, ...) \
	((device)->backend->operation((device)->handle, __VA_ARGS__))

int device_new(const struct environment *environment, const struct backend *backend, int index,
	       const struct gputopo_accel *accel, struct gputopo_device **device);

/* Everything that was made from it must be gone. */
void device_free(struct gputopo_device *device);

/* Fails for NULL, and in a child of fork(). */
int device_check(const struct gputopo_device *device);

/* Adds an object to one of the device's lists, or takes it off. */
void device_track(struct gputopo_device *device, struct list *list, struct list *link);
void device_forget(struct gputopo_device *device, struct list *link);

/* Logs the error of a clean-up that has no caller to return it to. */
void device_report(const struct gputopo_device *device, int result);
