/* SPDX-License-Identifier: MIT */
/*
 * A rank's part of a periodic field, which is cut along z. Its own planes are 1 to planes. Plane 0,
 * and the one after the last, are ghosts: copies of its neighbours' planes.
 */
#pragma once

#include <gputopo.h>

struct field {
	int n; /* a plane is n by n */
	int depth; /* the planes of all ranks */
	int rank, ranks;
	size_t budget; /* of the device's memory; 0 for the library's default */

	/* Set by field_open(). */
	int first, planes; /* this rank's planes in the whole field, from 0 */
	int tile; /* in planes */
	struct gputopo_device *device;
	struct gputopo_queue *kernels, *halos;
	struct gputopo_region *now, *next;
	double *leaving[2], *arriving[2]; /* pinned planes, for the rank below and the one above */
};

void field_open(struct field *field, struct gputopo *context);

/* Those planes, whole. */
struct gputopo_box field_box(const struct field *field, int first, int count);

/* It returns before the step's kernels have ended. */
void field_step(struct field *field);

/* These end the whole job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(int result);
