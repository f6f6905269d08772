/* SPDX-License-Identifier: MIT */
/* One large copy, up or down, from pageable or pinned memory. */
#include "lib/base/error.h"
#include "tools/bench/trial.h"

/* Touched once here, so that no download pays for page faults. */
static int prepare_pageable(struct trial *trial)
{
	int r = trial_prepare_buffer(trial);

	if (r < 0)
		return r;
	trial->baseline_name = trial->vendor->pageable_names[trial->bench_case->direction];
	trial->allocated = trial->host[OURS] = trial->host[BASELINE] = malloc(trial->size);
	if (!trial->allocated)
		return error_no_memory();
	return pattern_fill(trial->workers, trial->allocated, trial->size, 0, NULL);
}

/* Each contender copies from the memory that it would have pinned itself. */
static int prepare_pinned(struct trial *trial)
{
	int r = trial_prepare_buffer(trial);

	trial->baseline_name = trial->vendor->pinned_names[trial->bench_case->direction];
	if (r == 0)
		r = gputopo_host_alloc(trial->device, trial->size, 0, &trial->host[OURS]);
	if (r == 0)
		r = trial->vendor->pin(trial->size, &trial->vendor_pinned);
	trial->host[BASELINE] = trial->vendor_pinned;
	return r;
}

static int copy_ours(struct trial *trial, enum direction direction)
{
	void *host = trial->host[OURS];
	int r = direction == UPLOAD ?
			gputopo_upload(trial->queue, trial->buffer, 0, host, trial->size, 0, NULL) :
			gputopo_download(trial->queue, host, trial->buffer, 0, trial->size, 0,
					 NULL);

	return r < 0 ? r : gputopo_queue_finish(trial->queue);
}

static int copy_baseline(struct trial *trial, enum direction direction)
{
	struct copy copy = { direction, gputopo_buffer_get_pointer(trial->buffer), 0,
			     trial->host[BASELINE], trial->size };

	if (trial->vendor_pinned)
		return trial_vendor_copy(trial, direction, copy.host, copy.size);
	return trial->vendor->copy_pageable(&copy);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	enum direction direction = trial->bench_case->direction;
	void *host = trial->host[contender];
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

#define COPY_CASE(case_name, case_direction, case_prepare, host_blocks)                     \
	{                                                                                   \
		.name = (case_name), .is_rate = true, .host_need = (host_blocks),           \
		.device_need = 1, .direction = (case_direction), .prepare = (case_prepare), \
		.run = run                                                                  \
	}

const struct bench_case upload_pageable = COPY_CASE("upload-pageable", UPLOAD, prepare_pageable, 2);
const struct bench_case download_pageable =
	COPY_CASE("download-pageable", DOWNLOAD, prepare_pageable, 2);
const struct bench_case upload_pinned = COPY_CASE("upload-pinned", UPLOAD, prepare_pinned, 3);
const struct bench_case download_pinned = COPY_CASE("download-pinned", DOWNLOAD, prepare_pinned, 3);
