/* SPDX-License-Identifier: MIT */
/*
 * One rank's share of a checkpoint, which is one file. The copier fills windows with ranges of the
 * file, from wherever the snapshot has their bytes, and the writers sum those and write them.
 */
#pragma once

#include "lib/checkpoint/memory.h"
#include "lib/checkpoint/piece.h"
#include "lib/mover/chunk/snapshots.h"
#include "lib/mover/commit/commit.h"
#include "lib/mover/region/checkpoint.h"

/* Each writer has a window in flight. A virtual disk gave a fifth less to two than to eight. */
#define WRITERS 8
/* This many windows keep the writers busy, where nobody else waits for the copy. */
#define WINDOWS_FOR_DISK (WRITERS + 2)
#define BUDGET_UNSET SIZE_MAX

/* A phase says who waits for a source to be copied. The copier takes them in this order. */
enum phase {
	PHASE_CALL, /* gputopo_checkpoint_start() does */
	PHASE_EVENT, /* its event does */
	PHASE_DISK, /* only the disk does, since the snapshot has the bytes */
	PHASES
};

struct piece_source {
	struct piece_of_file piece;
	enum phase phase;
	bool is_zero_copy; /* so the CPU could change it before a copy in queue order is made */
	void *copy; /* that the piece's memory is; or NULL */
};

/* A slice is the range of the file that one window takes. */
struct slice {
	size_t first_source;
	enum phase phase; /* the earliest of its sources' */
};

struct copier {
	struct gputopo_queue *stream; /* if any source is on a device */
	/* The first follows the caller's queue, and the second the regions' copies on the device.
	 */
	struct gputopo_event *queued, *set_aside;
	struct gputopo_event *last; /* that follows all copies so far */
	struct slice *slices;
	enum phase phase;
	size_t next_slice;
	size_t windows, windows_most;

	/* These are the window that is being filled, and the regions' boxes that it still lacks. */
	struct window *window;
	struct vector boxes;
	size_t next_box;
	struct chunk *next_chunk;
	struct gputopo_event *blocking_event; /* of that chunk */
};

struct gputopo_checkpoint {
	struct checkpoint_entry entry;
	struct region_manager *manager;
	bool has_started;

	/* Whoever begins it fills these in. */
	struct gputopo_commit *commit; /* that has the file */
	struct gputopo_commit *record_commit; /* if that is another */
	struct gputopo_file *file;
	int (*publish)(struct gputopo_checkpoint *checkpoint); /* once the file is written */
	char *folder, *file_name; /* of a share of a step */
	int64_t step;
	int ranks;

	struct record record;
	struct recorded_file *recorded;
	struct vector sources; /* in the file's order */
	size_t size;
	size_t host_budget, device_budget;
	struct gputopo_device *budgeted_device;
	/* A lone region has no call that sets a budget, so it keeps within its group's. */
	const struct gputopo_group *within;

	struct vector snapshots; /* one for each region */
	struct scratch scratch;
	struct copier copier;
	struct task_queue *copier_tasks, *writer_tasks[WRITERS];

	pthread_mutex_t lock; /* for the two lists, and for the failure while it runs */
	struct list full, empty; /* windows */
	atomic_bool has_failed, is_reserving, has_room, is_copied;
	atomic_uint writers;
};

/* The path is for messages. The caller goes on with checkpoint_open(), or frees it. */
int checkpoint_new(struct region_manager *manager, const char *path,
		   struct gputopo_checkpoint **checkpoint);

/* Makes the file in the checkpoint's commit, under a name that is new, or with NULL the path's. */
int checkpoint_open(struct gputopo_checkpoint *checkpoint, const char *name);

/* Waits for it if it runs, and keeps this thread's error. It takes NULL. */
void checkpoint_free(struct gputopo_checkpoint *checkpoint);

/* Fails for NULL, in a child of fork(), and unless it has been started or not, as is needed. */
int checkpoint_check(const struct gputopo_checkpoint *checkpoint, bool needs_start);

/* Keeps the result if it is the first failure, after which the tasks wind up. */
void checkpoint_fail(struct gputopo_checkpoint *checkpoint, int result);

/* Discards the files unless they have been published, and lets the next checkpoint in. */
void checkpoint_close(struct gputopo_checkpoint *checkpoint);
