/* SPDX-License-Identifier: MIT */
/* gpu-topo bench: chooses the cases, and has them measured and reported. */
#include <stdio.h>
#include <strings.h>

#include "tools/bench/report.h"

static const struct bench_case *const cases[] = {
	&pin_cold,	  &upload_pageable,	&download_pageable,  &upload_pinned,
	&download_pinned, &prefetch_stream,	&alloc_device,	     &alloc_pinned,
	&alloc_threads,	  &alloc_across_queues, &alloc_upload,	     &alloc_opencl,
	&pin_waste,	  &statistics_case,	&load_topology_case, &matrix_case,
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
	return error_set(USAGE_ERROR, "there is no case \"%.32s\": use %s", name, names);
}

int command_bench(const struct options *options)
{
	struct result results[ARRAY_SIZE(cases)];
	bool chosen[ARRAY_SIZE(cases)] = { false };
	size_t count = 0;
	int r = 0;

	for (size_t i = 0; i < options->argument_count && r == 0; i++)
		r = choose_case(options->arguments[i], chosen);
	for (size_t i = 0; i < ARRAY_SIZE(cases) && r == 0; i++)
		if (chosen[i] || !options->argument_count)
			r = measure(cases[i], options, &results[count++]);
	if (r == 0)
		r = (options->json ? report_json : report_table)(results, count);
	for (size_t i = 0; i < count && r == 0; i++)
		if (results[i].outcome == OUTCOME_FAILED)
			r = error_set(-EIO, "%s failed: %s", results[i].name, results[i].note);
	return r;
}
