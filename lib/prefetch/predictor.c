/* SPDX-License-Identifier: MIT */
#include "lib/prefetch/predictor.h"

#include "lib/base/util.h"

void predictor_observe(struct predictor *predictor, struct range access)
{
	const struct range last = predictor->last;
	size_t end = access.offset + access.length, last_end = last.offset + last.length;
	/* It may begin inside the last one, as a tile with a halo does. */
	bool continues = access.offset >= last.offset && access.offset <= last_end;

	if (continues && end <= last_end)
		return;
	predictor->last = access;
	if (continues)
		predictor->step = end - last_end;
	else /* Most sweeps begin at the beginning, so that one access is evidence enough. */
		predictor->step = access.offset == 0 ? access.length : 0;
}

struct range predictor_ahead(const struct predictor *predictor, size_t accesses, size_t chunk,
			     size_t size)
{
	size_t end = predictor->last.offset + predictor->last.length, length = 0;

	if (predictor->step &&
	    __builtin_mul_overflow(max_size(predictor->step, chunk), accesses, &length))
		length = SIZE_MAX;
	return (struct range){ end, min_size(length, size - end) };
}
