/* SPDX-License-Identifier: MIT */
/* What the checks are given, and how they report. */
#pragma once

#include "lib/map/cluster/plan.h"
#include "tools/json.h"

enum severity { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR, SEVERITIES };

extern const char *const severity_words[SEVERITIES];

struct exam {
	const struct gputopo_topology *topology;
	const struct plan_inputs *inputs;
	struct vector cards; /* the first accelerator of each */
	struct vector nics; /* those that carry a job's traffic */
	bool has_rdma;
	bool is_live; /* so the process's own limits count */
	const char *check; /* that is running */
	json_t *findings; /* NULL for lack of memory */
};

/* The device may be NULL. Findings that differ only in it are joined. */
PRINTF(5, 6)
void exam_find(struct exam *exam, enum severity severity, const struct gputopo_pci *device,
	       const char *fix, const char *format, ...);

/* Whether GPUs have anything to exchange data with, other than the host. */
static inline bool exam_has_peers(const struct exam *exam)
{
	return exam->cards.count > 1 || (exam->cards.count && exam->has_rdma);
}
