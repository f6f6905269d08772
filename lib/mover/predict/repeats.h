/* SPDX-License-Identifier: MIT */
/* Finds that the accesses, in whatever order, are those of a period ago. */
#pragma once

#include "lib/mover/predict/access.h"

#define REPEATS_HISTORY 4096

struct repeats {
	struct access history[REPEATS_HISTORY];
	uint64_t keys[REPEATS_HISTORY];
	uint64_t earlier[REPEATS_HISTORY], latest[REPEATS_HISTORY]; /* chains of times, by key */
	uint64_t now;
	size_t period, run;
	int trust;
};

/* An access to the same units as the last does not count. */
void repeats_observe(struct repeats *repeats, const struct access *access);

/* 0 unless it is confident. */
size_t repeats_period(const struct repeats *repeats);

/* From 1 on. */
const struct access *repeats_ahead(const struct repeats *repeats, size_t steps);
