/* SPDX-License-Identifier: MIT */
/* From one buffer to another through the host. Both are on one device, so it runs anywhere. */
#include <stdio.h>

#include "lib/base/error.h"
#include "tools/bench/trial.h"

#define DUPLEX_ROUNDS 5

/* Half of the size goes up while the other half comes down. */
static int copy_both_ways(const struct trial *trial, struct gputopo_queue *second)
{
	const size_t half = trial->size / 2;
	int r = gputopo_upload(trial->queue, trial->buffer, 0, trial->scratch, half, 0, NULL);

	if (r == 0)
		r = gputopo_download(second, (char *)trial->scratch + half, trial->buffer, half,
				     half, 0, NULL);
	if (r == 0)
		r = gputopo_queue_finish(trial->queue);
	return r < 0 ? r : gputopo_queue_finish(second);
}

/* Hosts differ in this far more than in their rate one way, and it explains a low ratio. */
static int note_duplex_rate(struct trial *trial)
{
	double seconds[DUPLEX_ROUNDS];
	struct gputopo_queue *second;
	int r = gputopo_queue_new(trial->device, 0, &second);

	for (size_t i = 0; i < DUPLEX_ROUNDS && r == 0; i++) {
		const double start = seconds_now();

		r = copy_both_ways(trial, second);
		seconds[i] = seconds_now() - start;
	}
	if (r != 0)
		return r;
	snprintf(trial->note, sizeof(trial->note), "the link carries %.1f GB/s each way at once",
		 (double)trial->size / 2e9 / median_of(seconds, DUPLEX_ROUNDS));
	return gputopo_queue_free(second);
}

static int prepare(struct trial *trial)
{
	struct gputopo_buffer **other = trial->allocated = malloc(sizeof(void *));
	int r;

	trial->size /= 2;
	trial->baseline_name = "down, then up";
	r = other ? trial_prepare_buffer(trial) : error_no_memory();
	if (r == 0)
		r = gputopo_buffer_new(trial->queue, trial->size, 0, other);
	return r != 0 ? r : note_duplex_rate(trial);
}

static int copy_baseline(const struct trial *trial, struct gputopo_buffer *from)
{
	int r = trial->vendor->copy_pinned(&(struct copy){
		DOWNLOAD, gputopo_buffer_get_pointer(from), 0, trial->scratch, trial->size });

	if (r == 0)
		r = trial->vendor->copy_pinned(
			&(struct copy){ UPLOAD, gputopo_buffer_get_pointer(trial->buffer), 0,
					trial->scratch, trial->size });
	return r < 0 ? r : trial->vendor->finish();
}

static int copy_ours(const struct trial *trial, struct gputopo_buffer *from)
{
	int r = gputopo_copy(trial->queue, gputopo_place_in(trial->buffer, 0),
			     gputopo_place_in(from, 0), trial->size, GPUTOPO_STAGED, NULL);

	return r < 0 ? r : gputopo_queue_finish(trial->queue);
}

/* The two buffers swap places, so that the one that was filled is the source. */
static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct gputopo_buffer **other = trial->allocated, *from = trial->buffer;
	uint64_t seed = ++trial->seeds;
	int r = trial_fill_buffer(trial, seed);
	double start = seconds_now();

	trial->buffer = *other;
	*other = from;
	if (r == 0)
		r = (contender == OURS ? copy_ours : copy_baseline)(trial, from);
	*seconds = seconds_now() - start;
	return r < 0 ? r : trial_check_buffer(trial, seed);
}

const struct bench_case staged_peer = { .name = "staged-peer",
					.unit = UNIT_RATE,
					.rounds = 9,
					.host_need = 1,
					.device_need = 1,
					.prepare = prepare,
					.run = run };
