/* SPDX-License-Identifier: MIT */
/* What the report says beyond its counts: who the process is, and what it should do. */
#pragma once

#include "preload/tally.h"

#define ADVICE_MAX 3
#define LINE_MAX_LENGTH 256

/* Its text is printable. */
struct summary {
	char host[72], program[64], failure[LINE_MAX_LENGTH];
	long rank; /* in the whole job; -1 without a launcher */
	double seconds; /* since the process started */
	char advice[ADVICE_MAX][LINE_MAX_LENGTH];
	size_t advice_count;
};

void summary_make(struct summary *summary);

static inline double count_seconds(const struct count *count)
{
	return (double)count->nanoseconds / 1e9;
}

/* In bytes a second. Negative if it is not known, since some of the copies were only queued. */
static inline double row_rate(const struct row *row)
{
	if (row->queued_calls || !row->all.nanoseconds)
		return -1;
	return (double)row->all.bytes / count_seconds(&row->all);
}
