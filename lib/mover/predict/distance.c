/* SPDX-License-Identifier: MIT */
#include "lib/mover/predict/distance.h"

/* A copy that takes this much longer than the best had to share the link. */
#define BUSY_FROM 2.0

static void average(double *mean, double sample)
{
	*mean = *mean > 0 ? (*mean + sample) / 2 : sample;
}

void distance_note_copy(struct distance *distance, double seconds, size_t bytes)
{
	double per_byte = seconds / (double)bytes;

	average(&distance->copy_per_byte, per_byte);
	/* The best fades, or one lucky copy would make the link look busy for ever. */
	distance->best_per_byte *= 1.002;
	if (distance->best_per_byte <= 0 || per_byte < distance->best_per_byte)
		distance->best_per_byte = per_byte;
}

void distance_note_compute(struct distance *distance, double seconds, size_t bytes)
{
	average(&distance->compute, seconds);
	average(&distance->bytes, (double)bytes);
}

size_t distance_choose(const struct distance *distance, const struct settings *settings)
{
	size_t accesses = settings->prefetch_distance;

	if (distance->compute > 0 && distance->copy_per_byte > 0) {
		double ratio = distance->copy_per_byte * distance->bytes / distance->compute;

		/* This many kernels cover a copy, with one to spare. */
		accesses = ratio < 1000 ? (size_t)ratio + 2 : SIZE_MAX;
	}
	if (distance->copy_per_byte > BUSY_FROM * distance->best_per_byte)
		accesses = 0;
	return max_size(settings->prefetch_min_distance,
			min_size(accesses, settings->prefetch_max_distance));
}
