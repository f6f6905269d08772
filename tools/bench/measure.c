/* SPDX-License-Identifier: MIT */
#include "tools/bench/measure.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/text.h"
#include "lib/mover/device/device.h"
#include "sysfs-probe/headroom.h"

#define DEFAULT_SIZE GIB
/* An eighth of it, a tile, must be a whole number of a GPU's pages. */
#define SIZE_LEAST (16 * MIB)
#define DATA_THREADS 16

static const struct vendor *const vendors[] = {
	&host_vendor,
#ifdef HAVE_CUDA
	&cuda_vendor,
#endif
#ifdef HAVE_OPENCL
	&opencl_vendor,
#endif
};

static int open_device(struct trial *trial, const char *id)
{
	const struct gputopo_accel *accel;

	if (!id)
		return gputopo_device_open_default(trial->context, &trial->device);
	gputopo_foreach (accel, gputopo_get_topology(trial->context), accel)
		if (strcasecmp(id, gputopo_accel_get_id(accel)) == 0)
			return gputopo_device_open(trial->context, accel, &trial->device);
	return error_set(-ENODEV, "there is no device \"%s\"; gpu-topo show lists them", id);
}

static int start_vendor(struct trial *trial)
{
	const char *backend = gputopo_device_get_backend(trial->device);

	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
		if (strcmp(vendors[i]->backend, backend) == 0) {
			int r = vendors[i]->start(trial->queue);

			trial->vendor = r < 0 ? NULL : vendors[i];
			return r;
		}
	}
	return 0;
}

static int set_up(struct trial *trial, const char *device)
{
	int r = context_with(trial->bench_case->settings, &trial->context);

	if (r == 0)
		r = open_device(trial, device);
	if (r == 0)
		r = gputopo_queue_new(trial->device, 0, &trial->queue);
	if (r == 0)
		r = workers_new(DATA_THREADS, &trial->workers);
	return r < 0 ? r : start_vendor(trial);
}

static void tear_down(struct trial *trial)
{
	if (trial->bench_case->clean_up && trial->allocated)
		trial->bench_case->clean_up(trial);
	if (trial->vendor) {
		trial->vendor->finish();
		trial->vendor->stop();
	}
	gputopo_free(trial->context);
	workers_free(trial->workers);
	free(trial->allocated);
}

/* Takes at most half of what is free, since the node may have other work. */
static int choose_size(struct trial *trial, size_t wanted)
{
	const struct bench_case *needs = trial->bench_case;
	bool is_cpu = trial->device->traits.is_unified;
	size_t on_device, most = headroom_now().bytes / 2 /
				 (needs->host_need + (is_cpu ? needs->device_need : 0));
	int r = gputopo_device_get_free_memory(trial->device, &on_device);

	if (r < 0)
		return r;
	most = min_size(most, on_device / 2 / needs->device_need);
	if (most < SIZE_LEAST)
		return error_set(-ENOMEM, "it needs %s free on the host and %s on the device",
				 SIZE_TEXT(2 * needs->host_need * SIZE_LEAST),
				 SIZE_TEXT(2 * needs->device_need * SIZE_LEAST));
	for (trial->size = SIZE_LEAST; trial->size <= min_size(most, wanted) / 2;)
		trial->size *= 2;
	return 0;
}

static void show_progress(const char *name, size_t round, size_t rounds)
{
	if (!isatty(STDERR_FILENO))
		return;
	fputs("\r\033[K", stderr);
	if (name)
		fprintf(stderr, "%s: round %zu of %zu", name, round, rounds);
}

/* Round 0 warms up. Who goes first alternates, so that neither always follows the other. */
static int run_rounds(struct trial *trial, size_t rounds, double *samples)
{
	for (size_t round = 0; round <= rounds; round++) {
		show_progress(trial->bench_case->name, round, rounds);
		for (size_t turn = 0; turn < CONTENDERS; turn++) {
			enum contender contender = (round + turn) % CONTENDERS;
			double seconds;
			int r = trial->bench_case->run(trial, contender, &seconds);

			if (r < 0)
				return error_set(r, "%s: %s",
						 contender == OURS ? "ours" : trial->baseline_name,
						 error_message());
			if (round)
				samples[contender * rounds + round - 1] =
					trial->bench_case->unit == UNIT_RATE ?
						(double)trial->bytes / seconds / 1e9 :
						seconds;
		}
	}
	return 0;
}

static struct figure summarise(double *samples, size_t count)
{
	double median = median_of(samples, count);

	return (struct figure){ median, samples[0], samples[count - 1] };
}

static int run_point(struct trial *trial, size_t rounds, struct result *result)
{
	AUTO_FREE double *samples = calloc(CONTENDERS * rounds, sizeof(*samples));
	struct figure *figures = result->figures;
	int r = samples ? run_rounds(trial, rounds, samples) : error_no_memory();

	if (r != 0)
		return r;
	for (size_t i = 0; i < CONTENDERS; i++)
		figures[i] = summarise(samples + i * rounds, rounds);
	result->ratio = figures[OURS].median / figures[BASELINE].median;
	if (trial->bench_case->unit != UNIT_RATE)
		result->ratio = 1 / result->ratio;
	result->baseline_name = trial->baseline_name;
	result->bytes = trial->bytes;
	result->rounds = rounds;
	return 0;
}

/* The worst point is the result. */
static int run_sweep(struct trial *trial, size_t rounds, struct result *result)
{
	char worst[sizeof(trial->note)] = "";
	int r;

	for (size_t index = 0; (r = trial->bench_case->go_to(trial, index)) > 0; index++) {
		struct result point = *result;

		r = run_point(trial, rounds ? rounds : trial->rounds, &point);
		if (r < 0)
			return r;
		if (index == 0 || point.ratio < result->ratio) {
			*result = point;
			memcpy(worst, trial->note, sizeof(worst));
		}
		result->points[index].ratio = point.ratio;
		memcpy(result->points[index].name, trial->note, sizeof(result->points->name) - 1);
		result->point_count = index + 1;
	}
	snprintf(trial->note, sizeof(trial->note), "the worst is %.64s", worst);
	return r;
}

/* With 0 rounds, the case's own number. */
static int run_trial(struct trial *trial, size_t rounds, struct result *result)
{
	const struct bench_case *bench_case = trial->bench_case;
	int r = bench_case->prepare(trial);

	if (r == -ENOENT)
		result->outcome = OUTCOME_SKIPPED;
	if (r == 0)
		r = bench_case->go_to ?
			    run_sweep(trial, rounds, result) :
			    run_point(trial, rounds ? rounds : bench_case->rounds, result);
	show_progress(NULL, 0, 0);
	return r;
}

int measure(const struct bench_case *bench_case, const struct options *options,
	    struct result *result)
{
	static const char *const units[] = { "s", "GB/s", "B" };
	CLEANUP(tear_down) struct trial trial = { bench_case };
	int r;

	if (options->size && options->size < SIZE_LEAST)
		return error_set(USAGE_ERROR, "--size must be at least %s", SIZE_TEXT(SIZE_LEAST));
	r = bench_case->device_need ? set_up(&trial, options->device) : 0;
	/* A case that asks for a back end of its own may not find it. */
	if (r < 0 && !bench_case->settings)
		return r;
	*result = (struct result){ bench_case->name, units[bench_case->unit] };
	if (trial.device) {
		result->backend = gputopo_device_get_backend(trial.device);
		snprintf(result->device, sizeof(result->device), "%s",
			 gputopo_device_get_id(trial.device));
	}
	if (r == 0 && trial.device && !bench_case->on_any_backend &&
	    (strcmp(result->backend, "opencl") == 0) != (bench_case->settings != NULL))
		r = error_set(-ENOENT, "it has no baseline on the %s back end", result->backend);

	if (r < 0 ||
	    (trial.device && choose_size(&trial, options->size ? options->size : DEFAULT_SIZE) < 0))
		result->outcome = OUTCOME_SKIPPED;
	else if (run_trial(&trial, options->rounds, result) < 0 && result->outcome == OUTCOME_OK)
		result->outcome = OUTCOME_FAILED;
	snprintf(result->note, sizeof(result->note), "%s",
		 result->outcome == OUTCOME_OK ? trial.note : error_message());
	return 0;
}
