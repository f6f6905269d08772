/* SPDX-License-Identifier: MIT */
#include "tools/bench/trial.h"

#include "lib/base/settings.h"

int context_with(const char *settings, struct gputopo **context)
{
	struct gputopo_config config = { .log_hook = NULL };
	int r;

	settings_init(&config.settings);
	r = settings_set_list(&config.settings, ORIGIN_PROGRAM, settings ? settings : "");
	return r < 0 ? r : gputopo_new(&config, context);
}

static int by_value(const void *a, const void *b)
{
	double first = *(const double *)a, second = *(const double *)b;

	return (first > second) - (first < second);
}

double median_of(double *samples, size_t count)
{
	qsort(samples, count, sizeof(*samples), by_value);
	return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

int trial_prepare_buffer(struct trial *trial)
{
	int r = gputopo_buffer_new(trial->queue, trial->size, 0, &trial->buffer);

	trial->bytes = trial->size;
	return r < 0 ? r : gputopo_host_alloc(trial->device, trial->size, 0, &trial->scratch);
}

int trial_vendor_copy(struct trial *trial, enum direction direction, void *host, size_t size)
{
	struct copy copy = { direction, gputopo_buffer_get_pointer(trial->buffer), 0, host, size };
	int r = trial->vendor->copy_pinned(&copy);

	return r < 0 ? r : trial->vendor->finish();
}

int trial_fill_buffer(struct trial *trial, uint64_t seed)
{
	int r = pattern_fill(trial->workers, trial->scratch, trial->bytes, seed, NULL);

	return r < 0 ? r : trial_vendor_copy(trial, UPLOAD, trial->scratch, trial->bytes);
}

int trial_check_buffer(struct trial *trial, uint64_t seed)
{
	int r = trial_vendor_copy(trial, DOWNLOAD, trial->scratch, trial->bytes);

	return r < 0 ? r : pattern_check(trial->workers, trial->scratch, trial->bytes, seed);
}
