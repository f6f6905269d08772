/* SPDX-License-Identifier: MIT */
/* A file of four times the trial's size, to the device and back. */
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/text.h"
#include "tools/bench/host-limit.h"
#include "tools/bench/scratch-file.h"

#define SIZES_IN_FILE 4

/* How often the disk moves the file to warm up and in two rounds. What is written is also read
 * back. */
#define COLD_PASSES 8
#define WRITTEN_PASSES 13

/* What a file that is read holds. Where it goes is spoilt before each turn. */
#define FILE_SEED 0

enum variant { CACHED, ON_ONE_CPU, COLD, WRITTEN };

struct state {
	struct scratch_file scratch;
	void *mapping;
};

static int map_file(struct trial *trial, struct state *state)
{
	void *mapping =
		mmap(NULL, trial->size, PROT_READ, MAP_SHARED | MAP_POPULATE, state->scratch.fd, 0);

	if (mapping == MAP_FAILED)
		return error_no_memory();
	state->mapping = mapping;
	trial->baseline_name = trial->vendor->pageable_names[UPLOAD];
	return 0;
}

static int tune_baseline(struct trial *trial, struct direct_loop *loop)
{
	int r = direct_loop_tune(loop);

	trial->baseline_name = "an O_DIRECT loop";
	snprintf(trial->note, sizeof(trial->note), "the best loop has %zu of %s in flight",
		 loop->threads, SIZE_TEXT(loop->block));
	return r;
}

static int prepare(struct trial *trial)
{
	const enum variant variant = trial->bench_case->variant;
	struct state *state;
	int r;

	trial->size *= SIZES_IN_FILE;
	trial->baseline_name = trial->vendor->pinned_names[UPLOAD];
	r = variant >= COLD ?
		    scratch_fit_to_disk(trial, variant == COLD ? COLD_PASSES : WRITTEN_PASSES) :
		    0;
	if (r == 0)
		r = trial_prepare_buffer(trial);
	if (r < 0)
		return r;
	state = trial->allocated = calloc(1, sizeof(*state));
	if (!state)
		return error_no_memory();
	r = scratch_file_open(trial, variant >= COLD, &state->scratch);
	state->scratch.loop.writes = variant == WRITTEN;
	if (r == 0)
		r = variant == WRITTEN ?
			    pattern_fill(trial->workers, trial->scratch, trial->size, 0, NULL) :
			    scratch_file_fill(trial, &state->scratch, FILE_SEED, variant != COLD);
	if (r == 0 && variant == CACHED)
		r = host_limit_find(trial, state->scratch.fd);
	if (r == 0 && variant == ON_ONE_CPU)
		r = map_file(trial, state);
	return r == 0 && variant >= COLD ? tune_baseline(trial, &state->scratch.loop) : r;
}

static void clean_up(struct trial *trial)
{
	struct state *state = trial->allocated;

	if (state->mapping)
		munmap(state->mapping, trial->size);
	scratch_file_close(&state->scratch);
}

static struct gputopo_file_range whole(const struct trial *trial)
{
	return (struct gputopo_file_range){ gputopo_place_in(trial->buffer, 0), 0, trial->size };
}

static int read_once(struct trial *trial, enum contender contender)
{
	const struct gputopo_file_range range = whole(trial);
	struct state *state = trial->allocated;

	if (contender == OURS)
		return gputopo_file_read(state->scratch.file, trial->queue, &range, 1, 0, NULL);
	if (trial->bench_case->variant == COLD)
		return direct_loop_run(&state->scratch.loop);
	if (!state->mapping)
		return trial_vendor_copy(trial, UPLOAD, trial->scratch, trial->size);
	return trial->vendor->copy_pageable(
		&(struct copy){ UPLOAD, gputopo_buffer_get_pointer(trial->buffer), 0,
				state->mapping, trial->size });
}

static int time_reading(struct trial *trial, enum contender contender, double *seconds)
{
	struct cpuset all, one = { 0 };
	int r = cpuset_of_thread(&all);
	double start;

	cpuset_add(&one, cpuset_next(&all, 0));
	if (r == 0 && trial->bench_case->variant == ON_ONE_CPU)
		r = cpuset_bind_thread(&one);
	if (r < 0)
		return r;
	start = seconds_now();
	r = read_once(trial, contender);
	*seconds = seconds_now() - start;
	return r < 0 ? r : cpuset_bind_thread(&all);
}

/* The loop stops at pinned memory, and so is spared the upload. */
static int run_reading(struct trial *trial, enum contender contender, double *seconds)
{
	const enum variant variant = trial->bench_case->variant;
	int r = trial_fill_buffer(trial, ++trial->seeds);

	if (r == 0 && variant == CACHED && contender == BASELINE)
		r = pattern_fill(trial->workers, trial->scratch, trial->size, FILE_SEED, NULL);
	if (r == 0)
		r = time_reading(trial, contender, seconds);
	if (r < 0)
		return r;
	return variant == COLD && contender == BASELINE ?
		       pattern_check(trial->workers, trial->scratch, trial->size, FILE_SEED) :
		       trial_check_buffer(trial, FILE_SEED);
}

static int run_writing(struct trial *trial, enum contender contender, double *seconds)
{
	const struct gputopo_file_range range = whole(trial);
	struct scratch_file *scratch = &((struct state *)trial->allocated)->scratch;
	struct direct_loop reading = scratch->loop;
	const uint64_t seed = ++trial->seeds;
	int r = trial_fill_buffer(trial, seed);
	double start;

	if (r == 0 && (ftruncate(scratch->fd, 0) < 0 || fsync(scratch->fd) < 0))
		r = error_set(-EIO, "cannot empty the file: %s", strerror(errno));
	if (r < 0)
		return r;
	start = seconds_now();
	r = contender == OURS ? gputopo_file_write(scratch->file, trial->queue, &range, 1,
						   GPUTOPO_DURABLE, NULL) :
				direct_loop_run(&scratch->loop);
	*seconds = seconds_now() - start;
	reading.writes = false;
	if (r == 0)
		r = direct_loop_run(&reading);
	return r < 0 ? r : pattern_check(trial->workers, trial->scratch, trial->size, seed);
}

#define FILE_CASE(case_name, case_variant, case_rounds, case_run)                            \
	{                                                                                    \
		.name = (case_name), .unit = UNIT_RATE, .variant = (case_variant),           \
		.rounds = (case_rounds), .host_need = 2 * SIZES_IN_FILE,                     \
		.device_need = SIZES_IN_FILE, .prepare = prepare, .run = (case_run),         \
		.clean_up = clean_up, .extra_shares = 1, .uses_disk = (case_variant) >= COLD \
	}

const struct bench_case read_file = FILE_CASE("read-file", CACHED, 5, run_reading);
const struct bench_case read_file_one_cpu =
	FILE_CASE("read-file-one-cpu", ON_ONE_CPU, 3, run_reading);
const struct bench_case read_file_cold = FILE_CASE("read-file-cold", COLD, 3, run_reading);
const struct bench_case write_file = FILE_CASE("write-file", WRITTEN, 3, run_writing);
