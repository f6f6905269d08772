/* SPDX-License-Identifier: MIT */
/*
 * The predictor learns from accesses, and says which will come next. It is pure, its size is fixed,
 * and it never looks behind the pointers that it is given.
 */
#pragma once

#include <gputopo.h>
#include <stdbool.h>

#define REPEATS_HISTORY 4096
#define SHIFTS_PERIOD_MAX 64
#define SHIFTS_HISTORY 256
#define STREAMS_MAX 12

struct access {
	void *region, *device; /* the device is NULL for the host */
	size_t offset, length;
	size_t unit; /* in which the region moves: a power of two */
	unsigned int flags; /* from access_flags() */
	bool counts_twice; /* if the very same access comes again at once */
};

/* Converts a caller's flags. In this layer, GPUTOPO_READ says that the old data is needed. */
static inline unsigned int access_flags(unsigned int given)
{
	return given & GPUTOPO_DISCARD ? GPUTOPO_WRITE : given | GPUTOPO_READ;
}

/* This detector finds that the accesses, in whatever order, are those of a period ago. */
struct repeats {
	struct access history[REPEATS_HISTORY];
	uint64_t keys[REPEATS_HISTORY];
	uint64_t earlier[REPEATS_HISTORY], latest[REPEATS_HISTORY]; /* chains of times, by key */
	uint64_t now;
	size_t period, run;
	int score;
};

/*
 * This detector finds that each access is that of a few ago, shifted by as much as last time. A
 * period of one is a stride. A longer one is a tiled sweep, streams in turn, or a pipeline.
 */
struct shifts {
	struct access history[SHIFTS_HISTORY];
	struct {
		uint64_t tag;
		size_t offset;
	} brief[SHIFTS_HISTORY];
	uint64_t now, runs[SHIFTS_PERIOD_MAX + 1];
	size_t period; /* that fits best, or 0 */
	bool runs_are_stale;
	int score;
};

/* This detector follows several strides at once, in whatever order their accesses come. */
struct streams {
	struct stream {
		struct access last;
		size_t stride; /* modulo the size of a size_t */
		uint64_t hits, used_at;
	} all[STREAMS_MAX];
	size_t current;
	uint64_t now;
	int score;
};

struct predictor {
	struct repeats repeats;
	struct shifts shifts;
	struct streams streams;
};

/* Gives each detector its full score. A new predictor is zeroed, and then gets this call. */
void predictor_reconsider(struct predictor *predictor);

void predictor_observe(struct predictor *predictor, const struct access *access);

/* Makes later predictions of the region have NULL for it. */
void predictor_forget(struct predictor *predictor, const void *region);

/* Returns the patterns that the predictor is confident of, as bits of enum gputopo_pattern. */
unsigned int predictor_patterns(const struct predictor *predictor);

/* Returns whether it knows the order of all the accesses, and not just of one stream's. */
bool predictor_knows_order(const struct predictor *predictor);

/*
 * Gives the access that is that many steps ahead, from 1 on. It may lie outside its region. Returns
 * false if no detector is confident.
 */
bool predictor_ahead(const struct predictor *predictor, size_t steps, struct access *access);

/* Returns the length of the order that repeats, or 0 unless the detector is confident. */
size_t repeats_period(const struct repeats *repeats);

/* Returns the access of that order which is that many steps ahead, from 1 on. */
const struct access *repeats_ahead(const struct repeats *repeats, size_t steps);

/* Returns the stream that the last access continued, or NULL unless the detector is confident. */
const struct stream *streams_current(const struct streams *streams);
