/* SPDX-License-Identifier: MIT */
/*
 * Finds that each access is that of a few ago, shifted by as much as last time. With one that is a
 * stride; with more it is a tiled sweep, streams in turn, or a pipeline over several devices.
 */
#pragma once

#include "lib/mover/predict/access.h"

#define SHIFTS_PERIOD_MAX 64
#define SHIFTS_HISTORY 256

struct shifts {
	struct access history[SHIFTS_HISTORY];
	struct {
		uint64_t tag;
		size_t offset;
	} brief[SHIFTS_HISTORY];
	uint64_t now, runs[SHIFTS_PERIOD_MAX + 1];
	size_t period; /* of the best hunch, or 0 */
	bool is_rusty; /* the runs are out of date */
	int trust;
};

/* Without searching it only remembers, which is much quicker, and has no hunch. */
void shifts_observe(struct shifts *shifts, const struct access *access, bool searches);

/* 0 unless it is confident. */
size_t shifts_period(const struct shifts *shifts);

/* From 1 on. */
struct access shifts_ahead(const struct shifts *shifts, size_t steps);
