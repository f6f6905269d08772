/* SPDX-License-Identifier: MIT */
/* Plain copies, up or down, from pageable or pinned memory. Both sides use the same. */
#include <sched.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mover/device/device.h"
#include "tools/bench/trial.h"

#define SMALLEST (4 * KIB)
#define SWEEP_STEP 4
/* A turn repeats a smaller copy until it has moved this much. */
#define TURN_BYTES MIB

enum variant { PAGEABLE, PINNED };

/* The process's, while a sweep has it bound to one. */
static struct cpuset all_cpus;

/* Touched once here, so that no download pays for page faults. */
static int prepare(struct trial *trial)
{
	int r = trial_prepare_buffer(trial);

	trial->direction = trial->bench_case->direction;
	if (r < 0 || trial->bench_case->variant == PINNED)
		return r < 0 ? r : gputopo_host_alloc(trial->device, trial->size, 0, &trial->host);
	trial->allocated = trial->host = malloc(trial->size);
	if (!trial->allocated)
		return error_no_memory();
	return pattern_fill(trial->workers, trial->allocated, trial->size, 0, NULL);
}

static int prepare_small(struct trial *trial)
{
	trial->size = SMALLEST;
	return prepare(trial);
}

static int prepare_sweep(struct trial *trial)
{
	int r = cpuset_of_thread(&all_cpus);

	return r < 0 ? r : prepare(trial);
}

static int go_to(struct trial *trial, size_t index)
{
	size_t sizes = 1;
	struct cpuset one = { 0 };
	bool is_bound;
	int r;

	for (size_t size = SMALLEST; size * SWEEP_STEP <= min_size(trial->size, GIB);
	     size *= SWEEP_STEP)
		sizes++;
	if (index == 4 * sizes)
		return 0;
	is_bound = index >= 2 * sizes;
	trial->direction = index / sizes % 2 ? DOWNLOAD : UPLOAD;
	trial->bytes = SMALLEST << 2 * (index % sizes);
	trial->rounds = trial->bytes > 64 * MIB ? 5 : trial->bytes > 4 * MIB ? 15 : 61;
	snprintf(trial->note, sizeof(trial->note), "%s %s on %s", SIZE_TEXT(trial->bytes),
		 trial->direction == UPLOAD ? "up" : "down", is_bound ? "one CPU" : "all CPUs");
	cpuset_add(&one, sched_getcpu());
	r = cpuset_bind_thread(is_bound ? &one : &all_cpus);
	return r < 0 ? r : 1;
}

static void unbind(struct trial *trial)
{
	cpuset_bind_thread(&all_cpus);
}

static int copy_once(struct trial *trial, enum contender contender)
{
	struct copy copy = { trial->direction, NULL, 0, trial->host, trial->bytes };
	int r;

	if (contender == BASELINE && trial->bench_case->variant == PINNED)
		return trial_vendor_copy(trial, copy.direction, copy.host, copy.size);
	if (contender == BASELINE) {
		copy.memory = gputopo_buffer_get_pointer(trial->buffer);
		return trial->vendor->copy_pageable(&copy);
	}
	r = copy.direction == UPLOAD ?
		    gputopo_upload(trial->queue, trial->buffer, 0, copy.host, copy.size, 0, NULL) :
		    gputopo_download(trial->queue, copy.host, trial->buffer, 0, copy.size, 0, NULL);
	/* A pageable copy is complete on return, and so is a small one on an idle queue. */
	if (r < 0 || trial->bench_case->variant == PAGEABLE ||
	    copy.size < trial->device->environment->settings.async_threshold)
		return r;
	return gputopo_queue_finish(trial->queue);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	const size_t repeats = max_size(TURN_BYTES / trial->bytes / 4, 1);
	const struct vendor *vendor = trial->vendor;
	uint64_t seed = ++trial->seeds;
	int r = trial->direction == UPLOAD ?
			pattern_fill(trial->workers, trial->host, trial->bytes, seed, NULL) :
			trial_fill_buffer(trial, seed);
	double start = seconds_now();

	for (size_t i = 0; i < repeats && r == 0; i++)
		r = copy_once(trial, contender);
	*seconds = (seconds_now() - start) / (double)repeats;
	trial->baseline_name =
		(trial->bench_case->variant == PINNED ? vendor->pinned_names :
							vendor->pageable_names)[trial->direction];
	if (r < 0)
		return r;
	return trial->direction == UPLOAD ?
		       trial_check_buffer(trial, seed) :
		       pattern_check(trial->workers, trial->host, trial->bytes, seed);
}

#define COPY_CASE(case_name, ...)                                                              \
	{                                                                                      \
		.name = (case_name), .host_need = 2, .device_need = 1, .run = run, __VA_ARGS__ \
	}
#define LARGE_CASE(case_name, ...) \
	COPY_CASE(case_name, .unit = UNIT_RATE, .prepare = prepare, __VA_ARGS__)

const struct bench_case upload_pageable = LARGE_CASE("upload-pageable", .rounds = 9);
const struct bench_case download_pageable =
	LARGE_CASE("download-pageable", .direction = DOWNLOAD, .rounds = 9);
const struct bench_case upload_pageable_opencl =
	LARGE_CASE("upload-pageable-opencl", .settings = "backend=opencl", .rounds = 9);

/* A link's rate wanders by more than the two sides differ, so these take more rounds. */
const struct bench_case upload_pinned =
	LARGE_CASE("upload-pinned", .variant = PINNED, .rounds = 41);
const struct bench_case download_pinned =
	LARGE_CASE("download-pinned", .variant = PINNED, .direction = DOWNLOAD, .rounds = 41);
const struct bench_case copy_small_case =
	COPY_CASE("copy-small", .variant = PINNED, .rounds = 301, .prepare = prepare_small);
const struct bench_case copy_sweep =
	COPY_CASE("copy-sweep", .unit = UNIT_RATE, .prepare = prepare_sweep, .go_to = go_to,
		  .clean_up = unbind);
