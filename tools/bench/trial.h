/* SPDX-License-Identifier: MIT */
/* One case being measured on one device: what it is given, and what it must provide. */
#pragma once

#include "tools/bench/pattern.h"
#include "tools/bench/vendor.h"

enum contender { OURS, BASELINE, CONTENDERS };

/* A context of its own for each case, so that none inherits another's warm state. */
struct trial {
	const struct bench_case *bench_case;
	struct gputopo *context;
	struct gputopo_device *device;
	struct gputopo_queue *queue;
	const struct vendor *vendor;
	struct workers *workers; /* for making and checking data */
	size_t size; /* a power of two */
	uint64_t seeds; /* handed out so far */

	/* Set by the case. Memory that it leaves here, or in the context, is freed for it. */
	const char *baseline_name;
	size_t bytes; /* that one run handles */
	size_t found; /* a figure that the case keeps from one run to the next */
	char note[128];
	struct gputopo_buffer *buffer;
	void *host, *scratch;
	void *allocated; /* by malloc() */
	void *vendor_pinned; /* bytes long */
};

/* Less is better, but for a rate, which is worked out from the seconds. */
enum unit { UNIT_SECONDS, UNIT_RATE, UNIT_BYTES };

struct bench_case {
	const char *name;
	enum unit unit;
	const char *settings; /* beside the defaults, or NULL */
	int variant;
	size_t rounds; /* by default */
	size_t host_need,
		device_need; /* in multiples of the trial's size; 0 if it needs no device */
	enum direction direction;
	/* -ENOENT, for want of the baseline, skips the case. */
	int (*prepare)(struct trial *trial);
	/* Makes fresh data, times one contender to completion, and checks what was moved. */
	int (*run)(struct trial *trial, enum contender contender, double *seconds);
	void (*clean_up)(struct trial *trial); /* may be NULL; called if allocated is set */
};

extern const struct bench_case pin_cold, upload_pageable, download_pageable, upload_pinned,
	download_pinned, prefetch_stream, load_topology_case, matrix_case, alloc_device,
	alloc_pinned, alloc_threads, alloc_across_queues, alloc_upload, alloc_opencl, pin_waste,
	statistics_case;

int context_with(const char *settings, struct gputopo **context);

double seconds_now(void);

/* It sorts them. */
double median_of(double *samples, size_t count);

/* Makes the buffer and the pinned scratch memory that the next two use, of the trial's size. */
int trial_prepare_buffer(struct trial *trial);

/* These go through the vendor's calls only. */
int trial_fill_buffer(struct trial *trial, uint64_t seed);
int trial_check_buffer(struct trial *trial, uint64_t seed);

/* Between host memory and the start of the buffer, to completion. */
int trial_vendor_copy(struct trial *trial, enum direction direction, void *host, size_t size);
