/* SPDX-License-Identifier: MIT */
/* One large copy, up or down, from pageable or pinned memory. Both sides use the same. */
#include "lib/base/error.h"
#include "tools/bench/trial.h"

/* Touched once here, so that no download pays for page faults. */
static int prepare_pageable(struct trial *trial)
{
	int r = trial_prepare_buffer(trial);

	if (r < 0)
		return r;
	trial->baseline_name = trial->vendor->pageable_names[trial->bench_case->direction];
	trial->allocated = trial->host = malloc(trial->size);
	if (!trial->allocated)
		return error_no_memory();
	return pattern_fill(trial->workers, trial->allocated, trial->size, 0, NULL);
}

static int prepare_pinned(struct trial *trial)
{
	int r = trial_prepare_buffer(trial);

	trial->baseline_name = trial->vendor->pinned_names[trial->bench_case->direction];
	return r < 0 ? r : gputopo_host_alloc(trial->device, trial->size, 0, &trial->host);
}

static int copy_ours(struct trial *trial, enum direction direction)
{
	void *host = trial->host;
	int r = direction == UPLOAD ?
			gputopo_upload(trial->queue, trial->buffer, 0, host, trial->size, 0, NULL) :
			gputopo_download(trial->queue, host, trial->buffer, 0, trial->size, 0,
					 NULL);

	return r < 0 ? r : gputopo_queue_finish(trial->queue);
}

static int copy_baseline(struct trial *trial, enum direction direction)
{
	struct copy copy = { direction, gputopo_buffer_get_pointer(trial->buffer), 0, trial->host,
			     trial->size };

	if (trial->bench_case->prepare == prepare_pinned)
		return trial_vendor_copy(trial, direction, copy.host, copy.size);
	return trial->vendor->copy_pageable(&copy);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	enum direction direction = trial->bench_case->direction;
	void *host = trial->host;
	uint64_t seed = ++trial->seeds;
	int r = direction == UPLOAD ? pattern_fill(trial->workers, host, trial->size, seed, NULL) :
				      trial_fill_buffer(trial, seed);
	double start = seconds_now();

	if (r == 0)
		r = (contender == OURS ? copy_ours : copy_baseline)(trial, direction);
	*seconds = seconds_now() - start;
	if (r < 0)
		return r;
	return direction == UPLOAD ? trial_check_buffer(trial, seed) :
				     pattern_check(trial->workers, host, trial->size, seed);
}

#define COPY_CASE(case_name, case_direction, case_prepare, case_rounds)                          \
	{                                                                                        \
		.name = (case_name), .unit = UNIT_RATE, .rounds = (case_rounds), .host_need = 2, \
		.device_need = 1, .direction = (case_direction), .prepare = (case_prepare),      \
		.run = run                                                                       \
	}

const struct bench_case upload_pageable = COPY_CASE("upload-pageable", UPLOAD, prepare_pageable, 9);
const struct bench_case download_pageable =
	COPY_CASE("download-pageable", DOWNLOAD, prepare_pageable, 9);

/* A link's rate wanders by more than the two sides differ, so these take more rounds. */
const struct bench_case upload_pinned = COPY_CASE("upload-pinned", UPLOAD, prepare_pinned, 41);
const struct bench_case download_pinned =
	COPY_CASE("download-pinned", DOWNLOAD, prepare_pinned, 41);
