/* SPDX-License-Identifier: MIT */
/* Guesses the next accesses to a region from those before. It knows nothing of devices. */
#pragma once

#include <stddef.h>

struct range {
	size_t offset, length;
};

/* All zeros is one that has seen nothing. */
struct predictor {
	struct range last;
	size_t step; /* how far the last access moved the end of a sequence; 0 if there is none */
};

void predictor_observe(struct predictor *predictor, struct range access);

/*
 * What the next accesses will add, counting each as at least a chunk, within a region of this size.
 * It is empty when there is no sequence.
 */
struct range predictor_ahead(const struct predictor *predictor, size_t accesses, size_t chunk,
			     size_t size);
