/* SPDX-License-Identifier: MIT */
/* What a context has learnt of each ordered pair of devices, and the route that follows from it. */
#pragma once

#include "lib/mover/transfer/place.h"

/* What the layer above does for this one. */
struct peer_hooks {
	void *context;
	int (*open_sibling)(void *context, const struct gputopo_device *device,
			    const struct gputopo_accel *accel, struct gputopo_device **sibling);
	void (*learn_links)(const struct gputopo_accel *accel);
};

int peers_new(const struct peer_hooks *hooks, struct peers **peers);
void peers_free(struct peers *peers);

/* Gives a route whose links have passed their tests, and any relay. It takes a copy's flags. */
int peers_route(struct gputopo_device *from, struct gputopo_device *to, size_t size,
		unsigned int flags, struct gputopo_route *route, struct gputopo_device **via);

/* Starts the driver that knows the device's links, the first time. No lock may be held. */
void peers_learn_links(struct gputopo_device *device);

/* Gives the route by what is known so far, which may yet fail its test. It never waits. */
int peers_expect_route(struct gputopo_device *from, struct gputopo_device *to, size_t size,
		       struct gputopo_route *route);

/* Takes the present error as the driver's refusal of a pair that had passed its test. */
void peers_note_refusal(struct gputopo_device *from, struct gputopo_device *to);

/* Returns why a pair that was tried is not used, or NULL. */
const char *peers_get_refusal(const struct gputopo_device *from, const struct gputopo_device *to);
