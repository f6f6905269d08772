/* SPDX-License-Identifier: MIT */
/* Pinning one large block: how long it takes from nothing, and how much it holds. */
#include "lib/base/error.h"
#include "tools/bench/trial.h"

static int prepare(struct trial *trial)
{
	trial->baseline_name = trial->vendor->pin_name;
	return trial_prepare_buffer(trial);
}

static int check(struct trial *trial, enum contender contender, void *memory)
{
	struct gputopo_pointer_info info = { GPUTOPO_KIND_PINNED };
	uint64_t seed = ++trial->seeds;
	int r = 0;

	if (contender == OURS)
		r = gputopo_pointer_get_info(trial->device, memory, &info, sizeof(info));
	if (r == 0 && info.kind != GPUTOPO_KIND_PINNED)
		r = error_set(-EIO, "the memory was not pinned");
	if (r == 0)
		r = pattern_fill(trial->workers, memory, trial->size, seed, NULL);
	if (r == 0)
		r = trial_vendor_copy(trial, UPLOAD, memory, trial->size);
	return r < 0 ? r : trial_check_buffer(trial, seed);
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	double start = seconds_now();
	void *memory;
	int r = contender == OURS ? gputopo_host_alloc(trial->device, trial->size, 0, &memory) :
				    trial->vendor->pin(trial->size, &memory);

	*seconds = seconds_now() - start;
	if (r < 0)
		return r;
	r = check(trial, contender, memory);
	if (contender == BASELINE)
		trial->vendor->unpin(memory, trial->size);
	else if (r == 0)
		r = gputopo_host_free(trial->device, memory, NULL);
	return r < 0 ? r : gputopo_pool_trim(trial->device);
}

const struct bench_case pin_cold = {
	.name = "pin-cold",
	.rounds = 7,
	.host_need = 2,
	.device_need = 1,
	.prepare = prepare,
	.run = run,
};

static int prepare_waste(struct trial *trial)
{
	trial->baseline_name = "bytes asked for";
	trial->bytes = trial->size + trial->size / 1024;
	return 0;
}

static int run_waste(struct trial *trial, enum contender contender, double *bytes)
{
	struct gputopo_pool_stats stats = { .bytes_held = trial->bytes };
	void *memory = NULL;
	int r = contender == OURS ? gputopo_host_alloc(trial->device, trial->bytes, 0, &memory) : 0;

	if (memory)
		r = gputopo_pool_get_stats(trial->device, GPUTOPO_KIND_PINNED, GPUTOPO_NODE_NEAR,
					   &stats, sizeof(stats));
	*bytes = (double)stats.bytes_held;
	return r < 0 ? r : gputopo_host_free(trial->device, memory, NULL);
}

const struct bench_case pin_waste = { .name = "pin-waste",
				      .unit = UNIT_BYTES,
				      .rounds = 1,
				      .host_need = 2,
				      .device_need = 1,
				      .prepare = prepare_waste,
				      .run = run_waste };
