/* SPDX-License-Identifier: MIT */
/* One case being measured on one device: what it is given, and what it must provide. */
#pragma once

#include "lib/base/clock.h"
#include "tools/bench/pattern.h"
#include "tools/bench/vendor.h"

#define POINTS_MAX 48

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
	bool size_is_given; /* by the user */
	double seconds; /* that the case should take, with its preparation */
	uint64_t seeds; /* handed out so far */

	/* Set by the case. Memory that it leaves here, or in the context, is freed for it. */
	const char *baseline_name;
	size_t bytes; /* that one run handles */
	size_t found; /* a figure that the case keeps from one run to the next */
	size_t rounds; /* for this point of a sweep */
	enum direction direction;
	char note[128];
	struct gputopo_buffer *buffer;
	void *host, *pinned, *scratch;
	void *allocated; /* by malloc() */
};

/* Less is better, but for a rate, which is worked out from the seconds. */
enum unit { UNIT_SECONDS, UNIT_RATE, UNIT_BYTES };

struct bench_case {
	const char *name;
	enum unit unit;
	const char *settings; /* beside the defaults, or NULL */
	bool on_any_backend; /* else on OpenCL if it has settings, and only then */
	unsigned int variant;
	size_t rounds; /* by default, if its time allows */
	unsigned int extra_shares; /* of the bench's time, beyond the one that each case has */
	bool uses_disk; /* it gets time enough for a large file, whatever the others take */
	size_t host_need,
		device_need; /* in multiples of the trial's size; 0 if it needs no device */
	enum direction direction;
	/* -ENOENT, for want of the baseline, skips the case. */
	int (*prepare)(struct trial *trial);
	/* For a sweep: sets up a point, which it names in the note. 0 past the last. */
	int (*go_to)(struct trial *trial, size_t index);
	/* Makes fresh data, times one contender to completion, and checks what was moved. */
	int (*run)(struct trial *trial, enum contender contender, double *seconds);
	void (*clean_up)(struct trial *trial); /* may be NULL; called if allocated is set */
};

extern const struct bench_case pin_cold, upload_pageable, download_pageable, upload_pinned,
	download_pinned, prefetch_stream, prefetch_ideal, prefetch_stride, prefetch_repeat,
	prefetch_random, oversubscribe, prefetch_l2, acquire_resident, load_topology_case,
	matrix_case, run_start_case, alloc_device, alloc_pinned, alloc_threads, alloc_across_queues,
	alloc_upload, alloc_opencl, pin_waste, statistics_case, scatter_case, staged_peer,
	upload_pageable_opencl, copy_small_case, copy_sweep, upload_link, download_link,
	upload_pageable_4m, upload_pageable_16m, download_fresh, copy_overlap, read_file,
	read_file_one_cpu, read_file_cold, write_file, alloc_pinned_threads, tiles_2d, region_file,
	checkpoint_resident, checkpoint_out_of_core;
extern const struct bench_case stream_packed, oversubscribe_packed, stream_unpackable, hash_case;

int context_with(const char *settings, struct gputopo **context);

/* It sorts them. */
double median_of(double *samples, size_t count);

/* Makes the buffer and the pinned scratch memory that the next two use, of the trial's size. */
int trial_prepare_buffer(struct trial *trial);

/* These go through the vendor's calls only. */
int trial_fill_buffer(struct trial *trial, uint64_t seed);
int trial_check_buffer(struct trial *trial, uint64_t seed);

/* Between host memory and the start of the buffer, to completion. */
int trial_vendor_copy(struct trial *trial, enum direction direction, void *host, size_t size);
