/* SPDX-License-Identifier: MIT */
#include "tools/doctor/exam.h"

#include <strings.h>

#include "lib/base/text.h"
#include "lib/map/cluster/nics.h"
#include "lib/map/discovery/sources.h"
#include "tools/doctor/checks.h"

static const struct {
	const char *name;
	void (*run)(struct exam *exam);
} checks[] = {
	{ CHECK_DRIVER_HANG },
	{ "no-driver", check_drivers },
	{ "mask-conflict", check_masks },
	{ "link-width", check_link_width },
	{ "link-speed", check_link_speed },
	{ "nvlink-down", check_nvlinks },
	{ "acs-redirect", check_acs_redirect },
	{ "acs-unknown", check_acs_unknown },
	{ "iommu-translating", check_iommu },
	{ "small-bar", check_bar },
	{ "peer-memory", check_peer_memory },
	{ "numa-unknown", check_numa },
	{ "far-binding", check_binding },
	{ "huge-pages", check_huge_pages },
	{ "memlock", check_memlock },
};

int exam_check_names(const char *names)
{
	for (size_t length, i; *(names += strspn(names, LIST_SEPARATORS)); names += length) {
		length = strcspn(names, LIST_SEPARATORS);
		for (i = 0; i < ARRAY_SIZE(checks); i++)
			if (strlen(checks[i].name) == length &&
			    strncasecmp(names, checks[i].name, length) == 0)
				break;
		if (i == ARRAY_SIZE(checks))
			return error_set(
				-EINVAL,
				"there is no check \"%.*s\" to silence; gpu-topo(1) lists them",
				(int)min_size(length, 64), names);
	}
	return 0;
}

static int prepare(struct exam *exam)
{
	const struct gputopo_nic *nic;
	int r = nics_find_fast(exam->topology, exam->inputs->settings->excluded_nics, &exam->nics);

	vector_foreach (nic, &exam->nics)
		exam->has_rdma |= nic_is_rdma(nic);
	gpu_foreach (gpu, &exam->inputs->visible) {
		source_ask(gpu->accel, SOURCE_NVML);
		if (r == 0 && gpu->accel->partition <= 0)
			r = vector_add(&exam->cards, gpu->accel);
	}
	return r;
}

int exam_run(const struct options *options, bool with_drivers, json_t **findings)
{
	CLEANUP(job_clear) struct job_view job = { NULL };
	struct exam exam;
	int r = job_load(options, GPUTOPO_NO_RUNTIMES, &job);

	if (r == 0 && !with_drivers)
		job.topology->may_start &= 1U << SOURCE_ACCESS;
	if (r == 0)
		r = job_read_inputs(options, &job);
	if (r < 0)
		return r;
	exam = (struct exam){ job.topology, &job.inputs, .is_live = !options->input,
			      .findings = json_array() };
	r = prepare(&exam);
	for (size_t i = 0; i < ARRAY_SIZE(checks) && r == 0; i++) {
		exam.check = checks[i].name;
		if (checks[i].run && !text_lists(job.settings.silenced_checks, exam.check))
			checks[i].run(&exam);
	}
	free(exam.cards.items);
	free(exam.nics.items);
	*findings = exam.findings;
	return r == 0 && !exam.findings ? error_no_memory() : r;
}
