/* SPDX-License-Identifier: MIT */
/* A seeded random mix of copies, against a plain model. */
#pragma once

#include "tests/support/support.h"

struct mix {
	struct gputopo_device *devices[8];
	size_t device_count;
	unsigned int threads, steps;
	void (*before_step)(unsigned int *state); /* may inject a fault; or NULL */
};

void mix_copies(const struct mix *mix);
