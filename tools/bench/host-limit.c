/* SPDX-License-Identifier: MIT */
#include "tools/bench/host-limit.h"

#include <stdio.h>

#define THREADS 16
#define BLOCKS_FOR_EACH_THREAD 4
#define BLOCK MIB
#define TURNS 3
/* A rate that is at least this share of another counts as level with it. */
#define LEVEL 0.93

enum parts { CPUS = 1, LINK = 2, BOTH = CPUS | LINK };

struct filling {
	const struct trial *trial;
	int fd;
	char *blocks;
	atomic_size_t threads;
};

static int fill_blocks(struct job *job, void *data)
{
	struct filling *filling = data;
	char *own = filling->blocks + filling->threads++ % THREADS * BLOCKS_FOR_EACH_THREAD * BLOCK;

	for (size_t piece, count = 0; job_next(job, &piece); count++) {
		char *block = own + count % BLOCKS_FOR_EACH_THREAD * BLOCK;

		if (filling->fd < 0)
			bulk_copy(block, (char *)filling->trial->host + piece * BLOCK, BLOCK);
		else if (pread(filling->fd, block, BLOCK, (off_t)(piece * BLOCK)) != BLOCK)
			return error_set(-EIO, "cannot read the file: %s", strerror(errno));
	}
	return 0;
}

/* Each part moves the trial's size, as both do in an upload. */
static int measure_rate(struct filling *filling, enum parts parts, double *rate)
{
	const struct trial *trial = filling->trial;
	const struct copy copy = { UPLOAD, gputopo_buffer_get_pointer(trial->buffer), 0,
				   trial->scratch, trial->size };
	const double start = seconds_now();
	struct failure failure = { 0 };

	if (parts & LINK)
		failure_keep(&failure, trial->vendor->copy_pinned(&copy));
	if (parts & CPUS)
		failure_keep(&failure, workers_run(trial->workers, NULL, trial->size / BLOCK,
						   THREADS, fill_blocks, filling));
	failure_keep(&failure, trial->vendor->finish());
	*rate = (double)trial->size / (seconds_now() - start) / 1e9;
	return failure_raise(&failure);
}

/* What falls short of the link is lost to slow CPUs, or to the two slowing each other down. */
static const char *name_limit(const double *rates)
{
	if (rates[BOTH] >= LEVEL * rates[LINK])
		return "the link";
	return rates[LINK] - rates[CPUS] > rates[CPUS] - rates[BOTH] ? "the CPUs" :
								       "the memory that they share";
}

int host_limit_find(struct trial *trial, int fd)
{
	struct filling filling = { trial, fd };
	double rates[BOTH + 1], samples[TURNS];
	void *blocks = NULL;
	int r = gputopo_host_alloc(trial->device, THREADS * BLOCKS_FOR_EACH_THREAD * BLOCK, 0,
				   &blocks);

	filling.blocks = blocks;
	for (enum parts parts = CPUS; parts <= BOTH; parts++) {
		for (size_t turn = 0; turn < TURNS && r == 0; turn++)
			r = measure_rate(&filling, parts, &samples[turn]);
		if (r != 0)
			return r;
		rates[parts] = median_of(samples, TURNS);
	}
	snprintf(
		trial->note, sizeof(trial->note),
		"%zu CPUs alone copy %.1f GB/s, the link %.1f, and both at once %.1f; the limit is %s",
		min_size(workers_count_cpus(NULL), THREADS), rates[CPUS], rates[LINK], rates[BOTH],
		name_limit(rates));
	return 0;
}
