/* SPDX-License-Identifier: MIT */
/* An upload of pageable memory that does not block, beside work on the CPU that takes as long. */
#include <math.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "tools/bench/trial.h"

#define TRIAL_STEPS 2000000
#define CALIBRATION_ROUNDS 5

/* Each step needs the last, and none needs memory. Gives the seconds. */
static double compute(size_t steps)
{
	const double start = seconds_now();
	uint64_t state = 1;

	for (size_t i = 0; i < steps; i++) {
		state = (state ^ state >> 29) * 0x9e3779b97f4a7c15U;
		__asm__ volatile("" : "+r"(state));
	}
	return seconds_now() - start;
}

static int copy_alone(const struct trial *trial, double *seconds)
{
	const double start = seconds_now();
	int r = gputopo_upload(trial->queue, trial->buffer, 0, trial->host, trial->size, 0, NULL);

	*seconds = seconds_now() - start;
	return r;
}

static int copy_beside_work(const struct trial *trial, double *seconds)
{
	const double start = seconds_now();
	struct gputopo_event *arrived;
	int r = gputopo_upload(trial->queue, trial->buffer, 0, trial->host, trial->size,
			       GPUTOPO_ASYNC, &arrived);

	if (r < 0)
		return r;
	compute(trial->found);
	r = gputopo_event_wait(arrived);
	*seconds = seconds_now() - start;
	gputopo_event_free(arrived);
	return r;
}

static int prepare(struct trial *trial)
{
	double copies[CALIBRATION_ROUNDS], works[CALIBRATION_ROUNDS];
	int r = trial_prepare_buffer(trial);

	trial->baseline_name = "the longer of the two alone";
	trial->allocated = trial->host = malloc(trial->size);
	if (r == 0)
		r = trial->host ? pattern_fill(trial->workers, trial->host, trial->size, 0, NULL) :
				  error_no_memory();
	for (size_t i = 0; i < CALIBRATION_ROUNDS && r == 0; i++) {
		r = copy_alone(trial, &copies[i]);
		works[i] = compute(TRIAL_STEPS);
	}
	if (r == 0)
		trial->found = (size_t)(TRIAL_STEPS * median_of(copies, CALIBRATION_ROUNDS) /
					median_of(works, CALIBRATION_ROUNDS));
	return r;
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	uint64_t seed = ++trial->seeds;
	int r = pattern_fill(trial->workers, trial->host, trial->size, seed, NULL);

	if (r == 0)
		r = (contender == OURS ? copy_beside_work : copy_alone)(trial, seconds);
	if (r == 0 && contender == BASELINE)
		*seconds = fmax(*seconds, compute(trial->found));
	return r < 0 ? r : trial_check_buffer(trial, seed);
}

const struct bench_case copy_overlap = { .name = "copy-overlap",
					 .rounds = 15,
					 .host_need = 2,
					 .device_need = 1,
					 .prepare = prepare,
					 .run = run };
