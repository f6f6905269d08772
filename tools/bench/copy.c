/* SPDX-License-Identifier: MIT */
/* Plain copies, up or down, from pageable or pinned memory. */
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/mover/device/device.h"
#include "tools/bench/host-limit.h"

#define SMALLEST (4 * KIB)
#define SWEEP_STEP 4
/* A turn repeats a smaller copy until it has moved this much. */
#define TURN_BYTES MIB

#define NAP_MICROSECONDS 20000

enum variant {
	PAGEABLE,
	PINNED,
	AGAINST_PINNED, /* ours is pageable, and the baseline is not */
	AFTER_NAP, /* long enough for every thread to fall asleep */
	INTO_FRESH /* memory that has no pages yet */
};

/* The process's, while a sweep has it bound to one. */
static struct cpuset all_cpus;

static bool is_pinned(const struct trial *trial, enum contender contender)
{
	return trial->bench_case->variant == PINNED ||
	       (trial->bench_case->variant == AGAINST_PINNED && contender == BASELINE);
}

/* Touched once here, so that no download pays for page faults. */
static int prepare(struct trial *trial)
{
	const enum variant variant = trial->bench_case->variant;
	int r = trial_prepare_buffer(trial);

	trial->direction = trial->bench_case->direction;
	if (r == 0 && is_pinned(trial, BASELINE))
		r = gputopo_host_alloc(trial->device, trial->size, 0, &trial->pinned);
	if (r < 0 || variant == PINNED || variant == INTO_FRESH)
		return r;
	trial->allocated = trial->host = malloc(trial->size);
	if (!trial->allocated)
		return error_no_memory();
	r = pattern_fill(trial->workers, trial->allocated, trial->size, 0, NULL);
	return r == 0 && variant == AGAINST_PINNED && trial->direction == UPLOAD ?
		       host_limit_find(trial, -1) :
		       r;
}

static int prepare_small(struct trial *trial)
{
	trial->size = SMALLEST;
	return prepare(trial);
}

static int prepare_4m(struct trial *trial)
{
	trial->size = 4 * MIB;
	return prepare(trial);
}

static int prepare_16m(struct trial *trial)
{
	trial->size = 16 * MIB;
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

static int copy_once(struct trial *trial, enum contender contender, void *host)
{
	struct copy copy = { trial->direction, NULL, 0, host, trial->bytes };
	int r;

	if (contender == BASELINE && is_pinned(trial, contender))
		return trial_vendor_copy(trial, copy.direction, copy.host, copy.size);
	if (contender == BASELINE) {
		copy.memory = gputopo_buffer_get_pointer(trial->buffer);
		return trial->vendor->copy_pageable(&copy);
	}
	r = copy.direction == UPLOAD ?
		    gputopo_upload(trial->queue, trial->buffer, 0, copy.host, copy.size, 0, NULL) :
		    gputopo_download(trial->queue, copy.host, trial->buffer, 0, copy.size, 0, NULL);
	/* A pageable copy is complete on return, and so is a small one on an idle queue. */
	if (r < 0 || !is_pinned(trial, contender) ||
	    copy.size < trial->device->environment->settings.async_threshold)
		return r;
	return gputopo_queue_finish(trial->queue);
}

static int run_with(struct trial *trial, enum contender contender, void *host, double *seconds)
{
	const size_t repeats = max_size(TURN_BYTES / trial->bytes / 4, 1);
	uint64_t seed = ++trial->seeds;
	int r = trial->direction == UPLOAD ?
			pattern_fill(trial->workers, host, trial->bytes, seed, NULL) :
			trial_fill_buffer(trial, seed);
	double start;

	if (trial->bench_case->variant == AFTER_NAP)
		usleep(NAP_MICROSECONDS);
	start = seconds_now();
	for (size_t i = 0; i < repeats && r == 0; i++)
		r = copy_once(trial, contender, host);
	*seconds = (seconds_now() - start) / (double)repeats;
	if (r < 0)
		return r;
	return trial->direction == UPLOAD ? trial_check_buffer(trial, seed) :
					    pattern_check(trial->workers, host, trial->bytes, seed);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	const struct vendor *vendor = trial->vendor;
	void *fresh;
	int r;

	trial->baseline_name =
		(is_pinned(trial, BASELINE) ? vendor->pinned_names :
					      vendor->pageable_names)[trial->direction];
	if (trial->bench_case->variant != INTO_FRESH)
		return run_with(trial, contender,
				is_pinned(trial, contender) ? trial->pinned : trial->host, seconds);
	/* As malloc() does for a large block. */
	fresh = mmap(NULL, trial->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (fresh == MAP_FAILED)
		return error_no_memory();
	r = run_with(trial, contender, fresh, seconds);
	munmap(fresh, trial->bytes);
	return r;
}

#define COPY_CASE(case_name, ...)                                                              \
	{                                                                                      \
		.name = (case_name), .host_need = 3, .device_need = 1, .run = run, __VA_ARGS__ \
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
		  .clean_up = unbind, .extra_shares = 4);

const struct bench_case upload_link =
	LARGE_CASE("upload-link", .variant = AGAINST_PINNED, .rounds = 15);
const struct bench_case download_link =
	LARGE_CASE("download-link", .variant = AGAINST_PINNED, .direction = DOWNLOAD, .rounds = 15);
const struct bench_case download_fresh =
	LARGE_CASE("download-fresh", .variant = INTO_FRESH, .direction = DOWNLOAD, .rounds = 5);
const struct bench_case upload_pageable_4m =
	COPY_CASE("upload-pageable-4m", .unit = UNIT_RATE, .variant = AFTER_NAP, .rounds = 41,
		  .prepare = prepare_4m);
const struct bench_case upload_pageable_16m =
	COPY_CASE("upload-pageable-16m", .unit = UNIT_RATE, .variant = AFTER_NAP, .rounds = 41,
		  .prepare = prepare_16m);
