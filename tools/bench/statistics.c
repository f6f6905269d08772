/* SPDX-License-Identifier: MIT */
/* What statistics cost: allocate, copy and free in a context with them, and in one without. */
#include "lib/base/error.h"
#include "lib/mover/device/device.h"
#include "tools/bench/trial.h"

#define SIZE (4 * KIB)
#define STEPS 100

struct side {
	struct gputopo *context;
	struct gputopo_device *device;
	struct gputopo_queue *queue;
	char *host; /* what is sent, then room for it to come back */
};

static int prepare(struct trial *trial)
{
	struct side *sides = trial->allocated = calloc(CONTENDERS, sizeof(*sides));
	int r = sides ? 0 : error_no_memory();

	trial->baseline_name = "statistics off";
	trial->bytes = SIZE;
	for (struct side *side = sides; r == 0 && side < sides + CONTENDERS; side++) {
		r = context_with(side == &sides[OURS] ? "statistics=on" : "statistics=off",
				 &side->context);
		if (r == 0)
			r = gputopo_device_open_index(side->context, trial->device->backend->name,
						      trial->device->index, &side->device);
		if (r == 0)
			r = gputopo_queue_new(side->device, 0, &side->queue);
		if (r == 0)
			r = gputopo_host_alloc(side->device, 2 * SIZE, 0, (void **)&side->host);
	}
	return r;
}

static int step(const struct side *side, bool comes_back)
{
	struct gputopo_buffer *buffer;
	int r = gputopo_buffer_new(side->queue, SIZE, 0, &buffer);

	if (r == 0)
		r = gputopo_upload(side->queue, buffer, 0, side->host, SIZE, 0, NULL);
	if (r == 0 && comes_back)
		r = gputopo_download(side->queue, side->host + SIZE, buffer, 0, SIZE, 0, NULL);
	if (r == 0)
		r = gputopo_buffer_free(buffer, side->queue);
	return r < 0 ? r : gputopo_queue_finish(side->queue);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	const struct side *side = (struct side *)trial->allocated + contender;
	uint64_t seed = ++trial->seeds;
	int r = pattern_fill(trial->workers, side->host, SIZE, seed, NULL);
	double start = seconds_now();

	for (int i = 0; i < STEPS && r == 0; i++)
		r = step(side, false);
	*seconds = (seconds_now() - start) / STEPS;
	if (r == 0)
		r = step(side, true);
	return r < 0 ? r : pattern_check(trial->workers, side->host + SIZE, SIZE, seed);
}

static void clean_up(struct trial *trial)
{
	for (size_t i = 0; i < CONTENDERS; i++)
		gputopo_free(((struct side *)trial->allocated)[i].context);
}

const struct bench_case statistics_case = { .name = "statistics",
					    .on_any_backend = true,
					    .rounds = 301,
					    .host_need = 1,
					    .device_need = 1,
					    .prepare = prepare,
					    .run = run,
					    .clean_up = clean_up };
