/* SPDX-License-Identifier: MIT */
/* How many accesses ahead to fetch, from the times that the device has measured. It is pure. */
#pragma once

#include "lib/base/settings.h"

/* All zeros knows nothing. */
struct distance {
	double copy_per_byte, best_per_byte;
	double compute, bytes; /* of one access */
};

void distance_note_copy(struct distance *distance, double seconds, size_t bytes);
void distance_note_compute(struct distance *distance, double seconds, size_t bytes);
size_t distance_choose(const struct distance *distance, const struct settings *settings);
