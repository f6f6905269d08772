/* SPDX-License-Identifier: MIT */
/* These pure functions say how many accesses ahead to fetch, from times that a device measured. */
#pragma once

#include "lib/base/settings.h"

/* A zeroed struct has no measurements yet. */
struct distance {
	double copy_per_byte, best_per_byte;
	double compute, bytes; /* of one access */
};

void distance_note_copy(struct distance *distance, double seconds, size_t bytes);
void distance_note_compute(struct distance *distance, double seconds, size_t bytes);
size_t distance_choose(const struct distance *distance, const struct settings *settings);
