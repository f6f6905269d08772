/* SPDX-License-Identifier: MIT */
/* Gathers from a table, with a stream between them that empties L2. The device times each. */
#include "lib/base/error.h"
#include "lib/mover/device/stopwatch.h"
#include "tools/bench/trial.h"

#define TABLE (16 * MIB)
#define STREAM_MOST (256 * MIB)
#define LAUNCHES 20

struct parts {
	struct gputopo_buffer *stream, *sums;
	size_t stream_size;
	struct stopwatch watches[LAUNCHES + 1];
};

static int prepare(struct trial *trial)
{
	struct parts *parts = trial->allocated = calloc(1, sizeof(*parts));
	int r;

	if (!parts)
		return error_no_memory();
	if (!trial->vendor->gather)
		return error_set(-ENOENT, "the %s back end cannot fill a cache",
				 trial->vendor->backend);
	parts->stream_size = min_size(trial->size, STREAM_MOST);
	trial->size = TABLE;
	trial->baseline_name = "no hint";
	r = trial_prepare_buffer(trial);
	if (r == 0)
		r = gputopo_buffer_new(trial->queue, parts->stream_size, 0, &parts->stream);
	return r < 0 ? r : gputopo_buffer_new(trial->queue, 2 * sizeof(uint64_t), 0, &parts->sums);
}

static int empty_l2(const struct trial *trial, const struct parts *parts)
{
	const uint64_t words = parts->stream_size / sizeof(uint64_t);

	return trial->vendor->checksum(
		&(struct checksum_task){ gputopo_buffer_get_pointer(parts->stream), words, words,
					 (uint64_t *)gputopo_buffer_get_pointer(parts->sums) + 1 });
}

static int launch_all(struct trial *trial, struct parts *parts, enum contender contender)
{
	int r = 0;

	/* The first step is the warming. */
	for (size_t i = contender == OURS ? 0 : 1; i <= LAUNCHES && r >= 0; i++) {
		r = empty_l2(trial, parts);
		stopwatch_start(&parts->watches[i], trial->queue);
		if (r == 0 && i == 0)
			r = gputopo_buffer_prefetch(trial->buffer, trial->queue, 0, TABLE,
						    GPUTOPO_TO_L2 | GPUTOPO_HINT_READ_MOSTLY);
		else if (r == 0)
			r = trial->vendor->gather(gputopo_buffer_get_pointer(trial->buffer),
						  TABLE / sizeof(uint32_t) - 1,
						  gputopo_buffer_get_pointer(parts->sums));
		stopwatch_stop(&parts->watches[i], trial->queue);
	}
	return r < 0 ? r : gputopo_queue_release_l2(trial->queue);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct parts *parts = trial->allocated;
	uint64_t sum = 0;
	int r = trial_fill_buffer(trial, ++trial->seeds);

	if (r == 0)
		r = gputopo_upload(trial->queue, parts->sums, 0, &sum, sizeof(sum), 0, NULL);
	if (r == 0)
		r = launch_all(trial, parts, contender);
	*seconds = 0;
	for (size_t i = 0; i <= LAUNCHES; i++) {
		double part;

		*seconds += stopwatch_read(&parts->watches[i], &part) ? part : 0;
		stopwatch_clear(&parts->watches[i]);
	}
	if (r == 0)
		r = gputopo_download(trial->queue, &sum, parts->sums, 0, sizeof(sum), 0, NULL);
	if (r == 0 && sum != LAUNCHES * gather_by_cpu(trial->scratch, TABLE / sizeof(uint32_t) - 1))
		return error_set(-EBADMSG, "the kernel saw wrong data");
	return r;
}

const struct bench_case prefetch_l2 = { .name = "prefetch-l2",
					.rounds = 15,
					.host_need = 1,
					.device_need = 2,
					.prepare = prepare,
					.run = run };
