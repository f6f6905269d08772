/* SPDX-License-Identifier: MIT */
/* An acquire and release of data that is on the device, in a large region and in a small one. */
#include "lib/base/error.h"
#include "tools/bench/trial.h"

#define CHUNK (2 * MIB)
#define CHUNKS 8
#define STEPS 2000

static int prepare(struct trial *trial)
{
	struct gputopo_region **regions = trial->allocated = calloc(CONTENDERS, sizeof(void *));
	int r = regions ? gputopo_device_set_budget(trial->device, 4 * CHUNKS * CHUNK) :
			  error_no_memory();

	trial->baseline_name = "a region of 16 MiB";
	trial->bytes = 4 * trial->size;
	for (size_t i = 0; i < CONTENDERS && r == 0; i++) {
		r = gputopo_region_new(trial->context, i == OURS ? trial->bytes : CHUNKS * CHUNK, 0,
				       &regions[i]);
		if (r == 0)
			r = gputopo_region_set_chunk_size(regions[i], CHUNK);
	}
	return r;
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct gputopo_region *region = ((struct gputopo_region **)trial->allocated)[contender];
	double start = seconds_now();
	int r = 0;

	for (size_t i = 0; i < STEPS && r == 0; i++) {
		struct gputopo_view *view;

		r = gputopo_region_acquire(region, trial->queue, i % CHUNKS * CHUNK, CHUNK,
					   GPUTOPO_READ, &view);
		if (r == 0)
			r = gputopo_view_release(view);
	}
	*seconds = (seconds_now() - start) / STEPS;
	return r < 0 ? r : gputopo_queue_finish(trial->queue);
}

const struct bench_case acquire_resident = { .name = "acquire-resident",
					     .on_any_backend = true,
					     .rounds = 21,
					     .host_need = 5,
					     .device_need = 2,
					     .prepare = prepare,
					     .run = run };
