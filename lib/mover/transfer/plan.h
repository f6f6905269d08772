/* SPDX-License-Identifier: MIT */
/*
 * Turns what is known of a copy into its stages, its threads and its staging memory. All of this is
 * pure, so it is tested without a device. The code that runs a plan decides nothing.
 */
#pragma once

#include "lib/base/util.h"

#define STAGES_MAX 3
#define STAGING_BLOCKS_MAX 256
#define STAGED_ROUTE_BLOCKS 4
#define DRIVER_INLINES_UP_TO (32 * KIB) /* such an upload goes inside the command */
#define PINNED_WINDOW_LEAST (4 * MIB) /* of a file that is pinned in place */
/* A region's shorter rows go through the page cache, where the tiles beside them share pages. */
#define REGION_DIRECT_FROM (32 * KIB)

/* A disk needs several requests at once, however few the CPUs are. */
#define DISK_THREADS_LEAST 4

/* The CPU back end's memory counts as host memory. */
enum copy_end { END_HOST, END_DEVICE, END_FILE };

struct copy_facts {
	enum copy_end to, from;
	size_t size, segments;
	bool is_single; /* it is one segment, in the order of a queue of its device */
	bool starts_pinned; /* a single copy's host memory does, though it is not all pinned */
	bool is_relayed; /* it goes between two devices through a third, and not through the host */
	bool is_for_region; /* it moves a region's rows on the host, which need no staging */
	bool is_durable; /* it writes a file, which must then be on the disk */
	bool leaves_a_cpu; /* the caller goes on with work of its own */
	bool can_demote; /* see bulk_can_demote() */
	bool can_pin_files;
	enum { CACHE_UNKNOWN, CACHE_WARM, CACHE_COLD } cache; /* of a file that is read */
	size_t cpus; /* near the device; only if copy_plan_needs_cpus() */
	size_t threads, disk_threads; /* the most that the settings allow */
	size_t buffer_size; /* of a staging buffer */
};

enum stage {
	STAGE_NONE,
	/* Workers run these. Those that follow each other run on one worker, a piece at a time. */
	STAGE_READ,
	STAGE_CPU_COPY,
	STAGE_WRITE,
	/* The leader runs these, since they call the driver. */
	STAGE_PIN, /* what it cannot pin of a file is planned again afterwards */
	STAGE_DMA,
	STAGE_KERNEL,
	STAGE_DRIVER
};

enum copy_method {
	METHOD_DRIVER, /* the driver stages it */
	METHOD_ONE_BLOCK, /* the stages run once, one after the other */
	METHOD_PIPELINE
};

enum copy_reason {
	REASON_NONE,
	/* These copies are commands in their queue, so they have one stage and need no facts. */
	REASON_PINNED,
	REASON_SMALL,
	REASON_IN_DEVICE,
	REASON_PEER,
	REASON_PINNED_ON_HOST,
	REASON_KERNEL,
	REASON_NO_KERNEL,
	/* copy_plan_make() gives these. */
	REASON_SHORT,
	REASON_ONE_CPU,
	REASON_ONE_BLOCK,
	REASON_PAGEABLE,
	REASON_ON_HOST,
	REASON_FEW_CPUS,
	REASON_FILE,
	REASON_WARM_FILE,
	REASON_COLD_FILE,
	REASON_RELAYED,
	REASON_STAGED_ROUTE,
	REASONS
};

/* The staging blocks that a pipeline's pieces pass through in turn. */
struct ring {
	size_t block_size, block_count;
	size_t blocks_in_buffer, blocks_in_batch;
	/* With this many workers in the job, the leader takes no pieces. It may be SIZE_MAX. */
	size_t workers_enough;
	/* While this many filled blocks wait for the link, the next are demoted. */
	size_t waiting_to_demote;
	size_t demoted_tail; /* the transfer's last bytes, which are demoted in any case */
};

struct copy_plan {
	enum copy_method method;
	enum copy_reason reason;
	enum stage stages[STAGES_MAX]; /* STAGE_NONE past the last */
	size_t threads; /* with the leader */
	bool needs_staging;
	struct ring ring; /* for METHOD_PIPELINE */
};

/* Returns whether the plan depends on the number of CPUs, which takes a system call to find. */
bool copy_plan_needs_cpus(const struct copy_facts *facts);

struct copy_plan copy_plan_make(const struct copy_facts *facts);

static inline bool stage_is_for_workers(enum stage stage)
{
	return stage < STAGE_PIN;
}

#define BLOCK_UNIT (4 * KIB)

/* What a queue remembers of the plan of its latest copy. It is one word, so it needs no lock. */
union plan_summary {
	uint64_t word;
	struct {
		uint8_t reason, stages[STAGES_MAX];
		uint16_t threads, block_units;
	};
};

static inline uint64_t plan_of_one_stage(enum copy_reason reason, enum stage stage)
{
	return (union plan_summary){ .reason = (uint8_t)reason,
				     .stages = { (uint8_t)stage },
				     .threads = 1 }
		.word;
}

uint64_t copy_plan_summarize(const struct copy_plan *plan);

/* These two return constant text for users. */
const char *stage_name(enum stage stage);
const char *reason_text(enum copy_reason reason);
