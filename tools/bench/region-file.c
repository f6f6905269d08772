/* SPDX-License-Identifier: MIT */
/* A kernel over each tile of a cold file, which is four times the host budget. */
#include <fcntl.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "tools/bench/scratch-file.h"
#include "tools/bench/tiles.h"

#define TILES 32
#define TILES_IN_BUDGET 8 /* on the host, and on the device */
#define TILE_LEAST (2 * MIB) /* a GPU's page */
#define DISK_PASSES 8 /* over the file, to warm up and in two rounds */

struct state {
	struct tiles tiles;
	struct scratch_file scratch;
	uint64_t first_seed;
};

static int prepare_file(struct trial *trial, struct state *state)
{
	int r = gputopo_host_alloc(trial->device, trial->size, 0, &trial->scratch);

	state->first_seed = trial->seeds + 1;
	if (r == 0)
		r = scratch_file_open(trial, true, &state->scratch);
	if (r == 0)
		r = tiles_fill(trial, &state->tiles, OURS, trial->scratch);
	if (r == 0)
		r = scratch_file_write(&state->scratch, false);
	return r < 0 ? r : direct_loop_tune(&state->scratch.loop);
}

static int prepare(struct trial *trial)
{
	int r = scratch_fit_to_disk(trial, DISK_PASSES);
	const size_t tile = max_size(trial->size / TILES, TILE_LEAST);
	struct state *state;

	if (r < 0)
		return r;
	state = trial->allocated = calloc(1, sizeof(*state));
	if (!state)
		return error_no_memory();
	state->scratch.fd = state->scratch.loop.fd = -1;
	state->tiles.count = TILES;
	state->tiles.size = tile;
	trial->bytes = trial->size = TILES * tile;
	trial->baseline_name = "an O_DIRECT loop";
	r = gputopo_device_set_budget(trial->device, TILES_IN_BUDGET * tile);
	if (r == 0)
		r = gputopo_set_host_budget(trial->context, TILES_IN_BUDGET * tile);
	if (r == 0)
		r = tiles_prepare(trial, &state->tiles, TILES_IN_BUDGET, 0);
	return r < 0 ? r : prepare_file(trial, state);
}

static void clean_up(struct trial *trial)
{
	scratch_file_close(&((struct state *)trial->allocated)->scratch);
}

static int report_reads(struct trial *trial, struct gputopo_region *region)
{
	const struct direct_loop *loop = &((struct state *)trial->allocated)->scratch.loop;
	struct gputopo_region_stats stats;
	int r = gputopo_region_get_stats(region, &stats, sizeof(stats));

	if (r < 0)
		return r;
	if (stats.file_bytes_read < trial->bytes)
		return error_set(-EBADMSG, "only %s was read", SIZE_TEXT(stats.file_bytes_read));
	snprintf(trial->note, sizeof(trial->note),
		 "%zu chunks were read ahead and %zu not; the best loop has %zu of %s in flight",
		 (size_t)stats.file_prefetches, (size_t)stats.file_misses, loop->threads,
		 SIZE_TEXT(loop->block));
	return 0;
}

/* Each turn opens a new region, so nothing is in memory and no order has been learnt of it. */
static int run_region(struct trial *trial, struct state *state, double *seconds)
{
	struct gputopo_region *region;
	int r = tiles_clear_sums(trial, &state->tiles);
	double start = seconds_now();

	if (r == 0)
		r = gputopo_region_open(state->scratch.file, 0, trial->bytes, 0, &region);
	for (size_t tile = 0; tile < TILES && r == 0; tile++) {
		r = tiles_launch_in(trial, &state->tiles, region, tile);
		if (r == 0)
			r = tiles_check(trial, &state->tiles, OURS, tile, 1);
	}
	*seconds = seconds_now() - start;
	if (r == 0)
		r = report_reads(trial, region);
	return r != 0 ? r : gputopo_region_free(region);
}

/* It stops at pinned memory that has room for the whole file: that is the disk's own rate. */
static int run_loop(struct trial *trial, struct state *state, double *seconds)
{
	const size_t size = state->tiles.size;
	int r = pattern_fill(trial->workers, trial->scratch, trial->bytes, 0, NULL);
	double start = seconds_now();

	if (r == 0)
		r = direct_loop_run(&state->scratch.loop);
	*seconds = seconds_now() - start;
	for (size_t tile = 0; tile < TILES && r == 0; tile++)
		r = pattern_check(trial->workers, (char *)trial->scratch + tile * size, size,
				  state->first_seed + tile);
	return r;
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct state *state = trial->allocated;

	posix_fadvise(state->scratch.fd, 0, 0, POSIX_FADV_DONTNEED);
	return (contender == OURS ? run_region : run_loop)(trial, state, seconds);
}

const struct bench_case region_file = { .name = "region-file",
					.unit = UNIT_RATE,
					.rounds = 3,
					.uses_disk = true,
					.host_need = 5,
					.device_need = 2,
					.prepare = prepare,
					.run = run,
					.clean_up = clean_up };
