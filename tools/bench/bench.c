/* SPDX-License-Identifier: MIT */
/* gpu-topo bench: chooses the cases, and has them measured and reported. */
#include <stdio.h>
#include <strings.h>

#include "tools/bench/links.h"
#include "tools/bench/report.h"
#include "tools/bench/stop.h"

/* The cases share this time. The rest of two minutes is for those that overrun. */
#define BENCH_SECONDS 100.0
/* Many cases finish early, so each may take this much more than its share. */
#define OVERBOOKING 1.3
/* A case on the disk has at least this, so that each of its turns takes about half a second. */
#define DISK_SECONDS 8.0

static const struct bench_case *const cases[] = {
	&pin_cold,
	&upload_pageable,
	&download_pageable,
	&upload_pinned,
	&download_pinned,
	&prefetch_stream,
	&prefetch_ideal,
	&prefetch_stride,
	&prefetch_repeat,
	&prefetch_random,
	&oversubscribe,
	&stream_packed,
	&oversubscribe_packed,
	&stream_unpackable,
	&hash_case,
	&prefetch_l2,
	&acquire_resident,
	&tiles_2d,
	&region_file,
	&checkpoint_resident,
	&checkpoint_out_of_core,
	&alloc_device,
	&alloc_pinned,
	&alloc_pinned_threads,
	&alloc_threads,
	&alloc_across_queues,
	&alloc_upload,
	&alloc_opencl,
	&pin_waste,
	&statistics_case,
	&scatter_case,
	&staged_peer,
	&upload_pageable_opencl,
	&copy_small_case,
	&copy_sweep,
	&upload_link,
	&download_link,
	&upload_pageable_4m,
	&upload_pageable_16m,
	&download_fresh,
	&copy_overlap,
	&read_file,
	&read_file_one_cpu,
	&read_file_cold,
	&write_file,
	&load_topology_case,
	&matrix_case,
	&run_start_case,
};

static int choose_case(const char *name, bool chosen[ARRAY_SIZE(cases)])
{
	char names[ERROR_MAX];
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(cases) && used < sizeof(names); i++) {
		if (strcasecmp(name, cases[i]->name) == 0) {
			chosen[i] = true;
			return 0;
		}
		used += (size_t)snprintf(names + used, sizeof(names) - used, "%s%s", i ? ", " : "",
					 cases[i]->name);
	}
	return error_set(USAGE_ERROR, "there is no case \"%.32s\": use %s, links", name, names);
}

/* Returns the first one's part of the seconds that the chosen cases from it on have together. */
static double share_out(double seconds, const bool *chosen, size_t first)
{
	const double own = OVERBOOKING * (1 + cases[first]->extra_shares);
	double shares = 0, set_aside = 0;

	for (size_t i = first; i < ARRAY_SIZE(cases); i++) {
		shares += chosen[i] ? 1 + cases[i]->extra_shares : 0;
		set_aside += chosen[i] && cases[i]->uses_disk ? DISK_SECONDS : 0;
	}
	if (!cases[first]->uses_disk)
		return (seconds - set_aside) / shares * own;
	return seconds / shares * own > DISK_SECONDS ? seconds / shares * own : DISK_SECONDS;
}

/* A case that fails does not stop the others. The first such failure is kept. */
static int run_cases(const struct options *options, const bool *chosen, struct failure *failure)
{
	const double deadline = seconds_now() + BENCH_SECONDS;
	struct schedule schedule = { 0 };
	struct gputopo *keeper = NULL;
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		schedule.count += chosen[i];
	for (size_t i = 0; i < ARRAY_SIZE(cases) && r == 0 && !stop_is_asked(); i++) {
		struct result result;

		if (!chosen[i])
			continue;
		schedule.number++;
		/* With --rounds, a case's time only sizes its file. */
		schedule.seconds = options->rounds ? DISK_SECONDS :
						     share_out(deadline - seconds_now(), chosen, i);
		r = measure(cases[i], options, &schedule, &keeper, &result);
		if (r < 0 || stop_is_asked())
			break;
		r = report_case(&result);
		if (r == 0 && result.outcome == OUTCOME_FAILED)
			failure_keep(failure,
				     error_set(-EIO, "%s failed: %s", result.name, result.note));
	}
	gputopo_free(keeper);
	return r;
}

int command_bench(const struct options *options)
{
	bool chosen[ARRAY_SIZE(cases)], wants_links = false;
	struct failure failure = { 0 };
	json_t *links = json_array();
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		chosen[i] = !options->argument_count;
	for (size_t i = 0; i < options->argument_count && r == 0; i++) {
		if (strcasecmp(options->arguments[i], "links") == 0)
			wants_links = true;
		else
			r = choose_case(options->arguments[i], chosen);
	}
	report_begin(options->json);
	if (r == 0)
		r = stop_watch(report_save);
	if (r == 0)
		r = run_cases(options, chosen, &failure);
	if (r == 0 && !stop_is_asked() && (wants_links || !options->argument_count))
		r = links_measure(options, wants_links ? 1 : 2, &links);
	if (r == 0 && !stop_is_asked())
		r = links ? report_end(links) : error_no_memory();
	json_decref(links);
	failure_keep(&failure, r);
	if (failure.code || stop_is_asked())
		report_save();
	stop_if_asked();
	return failure.code ? failure_raise(&failure) : 0;
}
