/* SPDX-License-Identifier: MIT */
/*
 * prefetch-stream: a kernel over each tile of data that is four times the device's budget. The loop
 * waits for each tile's result, so only a prediction can overlap a copy with a kernel.
 */
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "tools/bench/trial.h"

#define TILES 32
#define TILES_IN_BUDGET 8
#define KERNEL_SHARE (2.0 / 3) /* of a tile's copy time */
#define CALIBRATION_STEPS 6
#define CALIBRATION_RUNS 5

struct stream {
	struct gputopo_region *region;
	struct gputopo_buffer *sums;
	uint64_t *results; /* pinned */
	uint64_t expected[TILES];
	struct checksum_task task;
	size_t tile_size;
};

static int start_kernel(struct trial *trial, const void *data, size_t tile)
{
	struct stream *stream = trial->allocated;

	stream->task.data = data;
	stream->task.result = (uint64_t *)gputopo_buffer_get_pointer(stream->sums) + tile;
	return trial->vendor->checksum(&stream->task);
}

static int copy_sums(struct trial *trial, enum direction direction, size_t first, size_t count)
{
	const struct stream *stream = trial->allocated;
	struct copy copy = { direction, gputopo_buffer_get_pointer(stream->sums),
			     first * sizeof(uint64_t), (char *)(stream->results + first),
			     count * sizeof(uint64_t) };
	int r = trial->vendor->copy_pinned(&copy);

	return r < 0 ? r : trial->vendor->finish();
}

static int copy_first_tile(struct trial *trial)
{
	const struct stream *stream = trial->allocated;

	return trial_vendor_copy(trial, UPLOAD, trial->vendor_pinned, stream->tile_size);
}

static int run_kernel_alone(struct trial *trial)
{
	int r = start_kernel(trial, gputopo_buffer_get_pointer(trial->buffer), 0);

	return r < 0 ? r : trial->vendor->finish();
}

static int best_time(struct trial *trial, int (*step)(struct trial *), double *best)
{
	int r = 0;

	for (int i = 0; i < CALIBRATION_RUNS && r == 0; i++) {
		double start = seconds_now(), seconds;

		r = step(trial);
		seconds = seconds_now() - start;
		if (i == 0 || seconds < *best)
			*best = seconds;
	}
	return r;
}

/* The kernel must read its tile once, so on a CPU it may take longer than its share. */
static int calibrate(struct trial *trial)
{
	struct stream *stream = trial->allocated;
	struct checksum_task *task = &stream->task;
	double copy, kernel;
	int r = best_time(trial, copy_first_tile, &copy);

	task->reads = task->words = stream->tile_size / sizeof(uint64_t);
	for (int step = 0; r == 0; step++) {
		r = best_time(trial, run_kernel_alone, &kernel);
		if (r < 0 || step == CALIBRATION_STEPS)
			break;
		task->reads = max_size(
			task->words, (size_t)((double)task->reads * KERNEL_SHARE * copy / kernel));
	}
	if (r == 0)
		snprintf(trial->note, sizeof(trial->note),
			 "%d tiles of %s, room for %d; a kernel takes %.2f of a copy's time", TILES,
			 SIZE_TEXT(stream->tile_size), TILES_IN_BUDGET, kernel / copy);
	return r;
}

static int prepare(struct trial *trial)
{
	struct stream *stream = trial->allocated = calloc(1, sizeof(*stream));
	void *results = NULL;
	int r;

	if (!stream)
		return error_no_memory();
	stream->tile_size = trial->size / TILES_IN_BUDGET;
	trial->bytes = TILES * stream->tile_size;
	trial->baseline_name = "pinned copy on demand";
	r = gputopo_device_set_budget(trial->device, trial->size);
	if (r == 0)
		r = gputopo_region_new(trial->device, trial->bytes, 0, &stream->region);
	if (r == 0)
		r = trial->vendor->pin(trial->bytes, &trial->vendor_pinned);
	if (r == 0)
		r = gputopo_buffer_new(trial->queue, stream->tile_size, 0, &trial->buffer);
	if (r == 0)
		r = gputopo_buffer_new(trial->queue, sizeof(stream->expected), 0, &stream->sums);
	if (r == 0)
		r = gputopo_host_alloc(trial->device, sizeof(stream->expected), 0, &results);
	stream->results = results;
	return r < 0 ? r : calibrate(trial);
}

/* Writing the whole region from the host also leaves none of it on the device. */
static int renew_data(struct trial *trial, enum contender contender)
{
	struct stream *stream = trial->allocated;
	struct gputopo_view *view = NULL;
	char *data = trial->vendor_pinned;
	int r = 0;

	if (contender == OURS) {
		r = gputopo_region_acquire(stream->region, NULL, 0, trial->bytes, GPUTOPO_WRITE,
					   &view);
		data = gputopo_view_get_pointer(view);
	}
	for (size_t tile = 0; tile < TILES && r == 0; tile++)
		r = pattern_fill(trial->workers, data + tile * stream->tile_size, stream->tile_size,
				 ++trial->seeds, &stream->expected[tile]);
	if (r == 0)
		r = gputopo_region_release(view);
	memset(stream->results, 0, sizeof(stream->expected));
	return r < 0 ? r : copy_sums(trial, UPLOAD, 0, TILES);
}

static int start_tile_ours(struct trial *trial, size_t tile)
{
	const struct stream *stream = trial->allocated;
	struct gputopo_view *view;
	int r = gputopo_region_acquire(stream->region, trial->queue, tile * stream->tile_size,
				       stream->tile_size, GPUTOPO_READ, &view);

	if (r == 0)
		r = start_kernel(trial, gputopo_view_get_pointer(view), tile);
	return r < 0 ? r : gputopo_region_release(view);
}

static int start_tile_baseline(struct trial *trial, size_t tile)
{
	const struct stream *stream = trial->allocated;
	struct copy copy = { UPLOAD, gputopo_buffer_get_pointer(trial->buffer), 0,
			     (char *)trial->vendor_pinned + tile * stream->tile_size,
			     stream->tile_size };
	int r = trial->vendor->copy_pinned(&copy);

	return r < 0 ? r : start_kernel(trial, copy.memory, tile);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	const struct stream *stream = trial->allocated;
	int r = renew_data(trial, contender);
	double start = seconds_now();

	for (size_t tile = 0; tile < TILES && r == 0; tile++) {
		r = (contender == OURS ? start_tile_ours : start_tile_baseline)(trial, tile);
		if (r == 0)
			r = copy_sums(trial, DOWNLOAD, tile, 1);
		if (r == 0 && stream->results[tile] != stream->expected[tile])
			r = error_set(-EBADMSG, "the kernel saw wrong data in tile %zu", tile);
	}
	*seconds = seconds_now() - start;
	return r;
}

const struct bench_case prefetch_stream = {
	.name = "prefetch-stream",
	.rounds = 7,
	.host_need = 2 * TILES / TILES_IN_BUDGET,
	.device_need = 2,
	.prepare = prepare,
	.run = run,
};
