/* SPDX-License-Identifier: MIT */
#include "preload/tally.h"

#include "lib/base/fork.h"

const size_t size_classes[SIZE_CLASSES] = { 0, 64 * KIB, LARGE, 64 * MIB };

struct tally tally;

/* A child reports only what it does itself. Writing nothing keeps the fork of a shell cheap. */
IN_EACH_CHILD(forget_counts)
{
	if (process.counts)
		memset(&tally, 0, sizeof(tally));
}

void count_add(struct count *count, size_t bytes, double seconds)
{
	tally.has_used_cuda = true;
	count->calls++;
	count->bytes += bytes;
	count->nanoseconds += (uint64_t)(seconds * 1e9);
}

void tally_call(enum kind kind, size_t bytes, double seconds, bool accelerated, bool queued)
{
	size_t class = SIZE_CLASSES - 1;
	struct row *row;

	while (bytes < size_classes[class])
		class --;
	row = &tally.rows[kind][class];
	count_add(&row->all, bytes, seconds);
	row->accelerated_bytes += accelerated ? bytes : 0;
	row->queued_calls += queued;
}

void tally_failure(const char *message)
{
	char *none = NULL, *copy = process.counts && message ? strdup(message) : NULL;

	if (!atomic_compare_exchange_strong(&tally.failure, &none, copy))
		free(copy);
}
