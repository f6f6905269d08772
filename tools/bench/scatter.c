/* SPDX-License-Identifier: MIT */
/* Batches of small pieces from all over pinned memory, to all over a buffer. */
#include "lib/base/error.h"
#include "tools/bench/trial.h"

#define COUNT 4096
#define PIECE (4 * KIB)
#define BATCHES_MAX 8

struct batch {
	struct gputopo_piece pieces[COUNT];
	void *to[COUNT], *from[COUNT];
	size_t sizes[COUNT];
};

static size_t batches_in(const struct trial *trial)
{
	return trial->size / (COUNT * PIECE);
}

static int prepare(struct trial *trial)
{
	struct batch *batches = trial->allocated = calloc(BATCHES_MAX, sizeof(*batches));
	int r;

	trial->size = min_size(trial->size, BATCHES_MAX * COUNT * PIECE);
	r = batches ? trial_prepare_buffer(trial) : error_no_memory();
	if (r == 0)
		r = gputopo_host_alloc(trial->device, trial->size, 0, &trial->host);
	/* An odd step visits each once, and no two in turn are neighbours. */
	for (size_t i = 0; i < trial->size / PIECE && r == 0; i++) {
		size_t offset = i * 1531 * PIECE % trial->size, own = i % COUNT;
		struct batch *batch = &batches[i / COUNT];

		batch->from[own] = (char *)trial->host + offset;
		batch->to[own] = (char *)gputopo_buffer_get_pointer(trial->buffer) + offset;
		batch->sizes[own] = PIECE;
		batch->pieces[own] =
			(struct gputopo_piece){ gputopo_place_in(trial->buffer, offset),
						gputopo_place_at(batch->from[own]), PIECE };
	}
	return r;
}

static int send(struct trial *trial, enum contender contender, struct batch *batch)
{
	int r = contender == OURS ?
			gputopo_copy_pieces(trial->queue, batch->pieces, COUNT, 0, NULL) :
			trial->vendor->copy_many(batch->to, batch->from, batch->sizes, COUNT,
						 &trial->baseline_name);

	if (r < 0)
		return r;
	return contender == OURS ? gputopo_queue_finish(trial->queue) : trial->vendor->finish();
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	uint64_t seed = ++trial->seeds;
	int r = pattern_fill(trial->workers, trial->host, trial->size, seed, NULL);
	double start = seconds_now();

	for (size_t i = 0; i < batches_in(trial) && r == 0; i++)
		r = send(trial, contender, (struct batch *)trial->allocated + i);
	*seconds = seconds_now() - start;
	return r < 0 ? r : trial_check_buffer(trial, seed);
}

const struct bench_case scatter_case = { .name = "scatter",
					 .unit = UNIT_RATE,
					 .rounds = 15,
					 .host_need = 2,
					 .device_need = 1,
					 .prepare = prepare,
					 .run = run };
