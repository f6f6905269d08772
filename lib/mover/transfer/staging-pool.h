/* SPDX-License-Identifier: MIT */
/* The context's pinned memory that copies pass through, and that holds the tables of kernels. */
#pragma once

#include "lib/mover/memory/pools.h"

struct staging_need {
	struct gputopo_device *device;
	struct gputopo_device *other; /* that must reach it too; it may be the same */
	int node;
	size_t size;
};

struct staging_buffer {
	struct pages pages;
	bool is_pinned; /* for both devices */
	char *on_device; /* its address for a kernel of the device that took it; or NULL */

	/* The rest is the pool's own. */
	struct staging_need need; /* that it was made for */
	void *other_pinning; /* where the other device needs its own */
	struct gputopo_device *taker;
	struct release release;
};

int staging_pool_new(struct staging_pool **pool);

/* No buffer may be taken, and the devices' pools must not have stopped yet. It takes NULL. */
void staging_pool_free(struct staging_pool *pool);

bool staging_serves(const struct staging_buffer *buffer, const struct staging_need *need);

/* Gives an idle buffer that serves the need, or else a new one. It never waits for another user. */
int staging_take(const struct staging_need *need, struct staging_buffer **buffer);

/* The pool keeps the buffer for the next copy. No device may still be using it. */
void staging_give_back(struct staging_buffer *buffer);

/* The pool keeps the buffer only until an idle moment, when it goes back to the driver. */
void staging_retire(struct staging_buffer *buffer);
