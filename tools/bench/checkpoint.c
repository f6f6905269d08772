/* SPDX-License-Identifier: MIT */
/*
 * A loop that adds 1 to every word of a region, over and over, with and without a checkpoint being
 * written. So all that the checkpoint has to save is changed within the first sweep.
 */
#include <stdio.h>

#include "lib/base/text.h"
#include "tools/bench/scratch-file.h"

#define TILES 8
#define SEED 1
#define DISK_PASSES 8 /* over the checkpoint, in three rounds */
#define BASELINE_SECONDS_MOST 0.3

/* The tiles that fit in the budget. */
enum variant { RESIDENT = TILES, OUT_OF_CORE = TILES / 2 };

struct loop {
	struct gputopo_region *region;
	struct increment_task tasks[TILES];
	uint64_t sweeps;
	double checkpoint_seconds; /* of the last */
	char folder[PATH_MAX], path[PATH_MAX + 16];
};

/* A checkpoint is renamed into place, so unlike the other cases' files it needs a name. */
static int make_folder(struct trial *trial, struct loop *loop)
{
	struct scratch_file probe;
	int r = scratch_file_open(trial, true, &probe);

	scratch_file_close(&probe);
	if (r < 0)
		return r;
	snprintf(loop->folder, sizeof(loop->folder), "%s/gpu-topo-bench-XXXXXX", scratch_folder());
	if (!mkdtemp(loop->folder))
		return error_set(-EIO, "cannot make a folder in %.200s: %s", scratch_folder(),
				 strerror(errno));
	snprintf(loop->path, sizeof(loop->path), "%s/checkpoint", loop->folder);
	return 0;
}

static int prepare(struct trial *trial)
{
	struct loop *loop = trial->allocated = calloc(1, sizeof(*loop));
	int r = loop ? make_folder(trial, loop) : error_no_memory();

	if (r == 0)
		r = scratch_fit_to_disk(trial, DISK_PASSES);
	trial->bytes = trial->size;
	trial->baseline_name = "no checkpoint";
	if (r == 0)
		r = gputopo_device_set_budget(trial->device,
					      trial->size / TILES * trial->bench_case->variant);
	if (r == 0)
		r = gputopo_region_new(trial->context, trial->size, 0, &loop->region);
	if (r == 0)
		r = gputopo_host_alloc(trial->device, trial->size, 0, &trial->scratch);
	if (r == 0)
		r = pattern_fill(trial->workers, trial->scratch, trial->size, SEED, NULL);
	return r != 0 ? r :
			gputopo_region_write(loop->region, NULL, 0, trial->size,
					     gputopo_place_at(trial->scratch), 0, NULL);
}

static void clean_up(struct trial *trial)
{
	const struct loop *loop = trial->allocated;
	char record[sizeof(loop->path) + sizeof(".record")];

	if (*loop->path) {
		snprintf(record, sizeof(record), "%s.record", loop->path);
		unlink(record);
		unlink(loop->path);
		rmdir(loop->folder);
	}
}

static int sweep(struct trial *trial, struct loop *loop)
{
	const size_t size = trial->size / TILES;
	int r = 0;

	for (size_t tile = 0; tile < TILES && r == 0; tile++) {
		struct gputopo_view *view;

		r = gputopo_region_acquire(loop->region, trial->queue, tile * size, size,
					   GPUTOPO_READ | GPUTOPO_WRITE, &view);
		if (r < 0)
			break;
		loop->tasks[tile] = (struct increment_task){ gputopo_view_get_pointer(view),
							     size / sizeof(uint64_t) };
		r = trial->vendor->increment(&loop->tasks[tile]);
		if (r == 0)
			r = gputopo_view_release(view);
	}
	loop->sweeps++;
	return r < 0 ? r : trial->vendor->finish();
}

/* From the call that starts the checkpoint to the end of the sweep in which it finishes. */
static int sweep_while_saving(struct trial *trial, struct loop *loop)
{
	struct gputopo_checkpoint *checkpoint = NULL;
	struct failure failure = { 0 };
	int r = gputopo_region_checkpoint(loop->region, loop->path, 0, &checkpoint);

	while (r == 0) {
		r = sweep(trial, loop);
		if (r == 0)
			r = gputopo_checkpoint_poll(checkpoint);
	}
	failure_keep(&failure, r < 0 ? r : 0);
	failure_keep(&failure, gputopo_checkpoint_free(checkpoint));
	return failure.code ? failure_raise(&failure) : 0;
}

static int sweep_alone(struct trial *trial, struct loop *loop)
{
	const double start = seconds_now();
	double lasted;
	int r;

	do {
		r = sweep(trial, loop);
		lasted = seconds_now() - start;
	} while (r == 0 && lasted < loop->checkpoint_seconds && lasted < BASELINE_SECONDS_MOST);
	return r;
}

static int check_file(struct trial *trial, const struct loop *loop, uint64_t sweeps)
{
	const struct gputopo_file_range all = { gputopo_place_at(trial->scratch), 0, trial->size };
	struct gputopo_file *file;
	int r = gputopo_file_open(trial->context, loop->path, GPUTOPO_READ, &file);

	if (r < 0)
		return r;
	unlink(loop->path);
	r = gputopo_file_read(file, trial->queue, &all, 1, 0, NULL);
	gputopo_file_free(file);
	return r < 0 ? r :
		       pattern_check_added(trial->workers, trial->scratch, trial->size, SEED,
					   sweeps);
}

static int check_region(struct trial *trial, const struct loop *loop)
{
	int r = gputopo_region_read(loop->region, NULL, 0, trial->size,
				    gputopo_place_at(trial->scratch), 0, NULL);

	return r < 0 ? r :
		       pattern_check_added(trial->workers, trial->scratch, trial->size, SEED,
					   loop->sweeps);
}

/* The sweeps before the clock starts show the order, and leave the newest bytes on the device. */
static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct loop *loop = trial->allocated;
	double start, lasted;
	uint64_t before;
	int r = 0;

	for (int i = 0; i < 2 && r == 0; i++)
		r = sweep(trial, loop);
	before = loop->sweeps;
	start = seconds_now();
	if (r == 0)
		r = contender == OURS ? sweep_while_saving(trial, loop) : sweep_alone(trial, loop);
	if (r < 0)
		return r;
	lasted = seconds_now() - start;
	*seconds = lasted / (double)(loop->sweeps - before);
	if (contender == OURS) {
		loop->checkpoint_seconds = lasted;
		snprintf(
			trial->note, sizeof(trial->note),
			"times are of one sweep; the last checkpoint took %zu of them, at %.2f GB/s",
			(size_t)(loop->sweeps - before), (double)trial->size / lasted / 1e9);
		r = check_file(trial, loop, before);
	}
	return r < 0 ? r : check_region(trial, loop);
}

#define CHECKPOINT_CASE(case_name, case_variant)                                             \
	{                                                                                    \
		.name = (case_name), .variant = (case_variant), .rounds = 3, .host_need = 4, \
		.device_need = 1, .prepare = prepare, .run = run, .clean_up = clean_up,      \
		.extra_shares = 1                                                            \
	}

const struct bench_case checkpoint_resident = CHECKPOINT_CASE("checkpoint", RESIDENT);
const struct bench_case checkpoint_out_of_core =
	CHECKPOINT_CASE("checkpoint-out-of-core", OUT_OF_CORE);
