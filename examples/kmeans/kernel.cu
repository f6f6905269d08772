/* SPDX-License-Identifier: MIT */
/* Its PTX is kept beside it, so that building needs no CUDA compiler: make ptx. */
#include <gputopo-device.h>

#include "points.h"

extern "C" __attribute__((global)) void tally_tile(const float *points, uint64_t offset,
						   uint64_t count, struct state *state)
{
	const struct model *model = &state->model;
	__attribute__((shared)) int64_t of_block[TALLY_SIZE(DIMENSIONS_MAX)];
	const uint32_t thread = __nvvm_read_ptx_sreg_tid_x(),
		       threads = __nvvm_read_ptx_sreg_ntid_x();
	const uint32_t first = __nvvm_read_ptx_sreg_ctaid_x() * threads + thread;
	const uint32_t step = __nvvm_read_ptx_sreg_nctaid_x() * threads;

	for (uint32_t i = thread; i < TALLY_SIZE(model->dimensions); i += threads)
		of_block[i] = 0;
	__syncthreads();
	points += offset / sizeof(float);
	for (uint64_t i = first; i < count; i += step) {
		if (i + step < count)
			gputopo_prefetch_l1(points + (i + step) * model->dimensions);
		tally_point(model, points + i * model->dimensions, of_block);
	}
	__syncthreads();
	for (uint32_t i = thread; i < TALLY_SIZE(model->dimensions); i += threads)
		__atomic_fetch_add(&state->tally[i], of_block[i], __ATOMIC_RELAXED);
}
