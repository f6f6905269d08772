/* SPDX-License-Identifier: MIT */
/* Small pieces from all over pinned memory, to all over a buffer. */
#include "lib/base/error.h"
#include "tools/bench/trial.h"

#define COUNT 4096
#define PIECE (4 * KIB)

struct lists {
	struct gputopo_piece pieces[COUNT];
	void *to[COUNT], *from[COUNT];
	size_t sizes[COUNT];
};

static int prepare(struct trial *trial)
{
	struct lists *lists = trial->allocated = malloc(sizeof(*lists));
	int r;

	trial->size = COUNT * PIECE;
	r = lists ? trial_prepare_buffer(trial) : error_no_memory();
	if (r == 0)
		r = gputopo_host_alloc(trial->device, trial->size, 0, &trial->host);
	/* An odd step visits each once, and no two in turn are neighbours. */
	for (size_t i = 0; i < COUNT && r == 0; i++) {
		size_t offset = i * 1531 % COUNT * PIECE;

		lists->from[i] = (char *)trial->host + offset;
		lists->to[i] = (char *)gputopo_buffer_get_pointer(trial->buffer) + offset;
		lists->sizes[i] = PIECE;
		lists->pieces[i] =
			(struct gputopo_piece){ gputopo_place_in(trial->buffer, offset),
						gputopo_place_at(lists->from[i]), PIECE };
	}
	return r;
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct lists *lists = trial->allocated;
	uint64_t seed = ++trial->seeds;
	int r = pattern_fill(trial->workers, trial->host, trial->size, seed, NULL);
	double start = seconds_now();

	if (r == 0)
		r = contender == OURS ?
			    gputopo_copy_pieces(trial->queue, lists->pieces, COUNT, 0, NULL) :
			    trial->vendor->copy_many(lists->to, lists->from, lists->sizes, COUNT,
						     &trial->baseline_name);
	if (r == 0)
		r = contender == OURS ? gputopo_queue_finish(trial->queue) :
					trial->vendor->finish();
	*seconds = seconds_now() - start;
	return r < 0 ? r : trial_check_buffer(trial, seed);
}

const struct bench_case scatter_case = { .name = "scatter",
					 .unit = UNIT_RATE,
					 .rounds = 31,
					 .host_need = 2,
					 .device_need = 1,
					 .prepare = prepare,
					 .run = run };
