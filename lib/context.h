/* SPDX-License-Identifier: MIT */
/* The context, which ties the layers together and owns all that is made from them. */
#pragma once

#include "lib/device/device.h"

struct gputopo {
	struct environment environment;
	pthread_mutex_t lock;
	struct vector devices;
};

/* The context's device for this index of the back end, which has been counted. */
int context_open_device(struct gputopo *context, const struct backend *backend, int index,
			struct gputopo_device **device);
