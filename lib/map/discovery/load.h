/* SPDX-License-Identifier: MIT */
/* Chooses the sources of a topology. */
#pragma once

#include "lib/map/topology/builder.h"

#define INPUT_MAX (32 * MIB)

struct load {
	const char *input; /* NULL for this machine */
	const char *hint;
	unsigned int flags;
	bool dash_is_stdin;
	/* The library links no JSON parser, so one comes from the caller. */
	int (*read_snapshot)(const char *data, size_t size, struct gputopo_topology *topology);
};

int load_topology(const struct load *load, struct gputopo_topology **topology);

/* The late sources that a live topology may start, given the public flags. */
unsigned int load_late_sources(unsigned int flags);
