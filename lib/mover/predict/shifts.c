/* SPDX-License-Identifier: MIT */
#include "lib/mover/predict/shifts.h"

#include <string.h>

#define RUN_CERTAIN 7

#define BRIEF(shifts, ago) ((shifts)->brief[((shifts)->now - (ago)) % SHIFTS_HISTORY])

void shifts_observe(struct shifts *shifts, const struct access *access, bool searches)
{
	const uint64_t tag = access_tag(access);
	uint64_t longest = 0;
	size_t best = 0;

	shifts->history[++shifts->now % SHIFTS_HISTORY] = *access;
	BRIEF(shifts, 0).tag = tag;
	BRIEF(shifts, 0).offset = access->offset;
	if (!searches) {
		shifts->period = 0;
		shifts->is_rusty = true;
		return;
	}
	if (shifts->is_rusty)
		memset(shifts->runs, 0, sizeof(shifts->runs));
	shifts->is_rusty = false;
	for (size_t period = 1; period <= SHIFTS_PERIOD_MAX; period++) {
		bool fits = access->offset + BRIEF(shifts, 2 * period).offset ==
				    2 * BRIEF(shifts, period).offset &&
			    BRIEF(shifts, period).tag == tag &&
			    BRIEF(shifts, 2 * period).tag == tag;
		uint64_t run = shifts->runs[period] = fits ? shifts->runs[period] + 1 : 0;

		if (run > longest && (run >= period || run >= 3)) {
			longest = run;
			best = period;
		}
	}
	if (shifts->period)
		shifts->trust = trust_after(shifts->trust, shifts->runs[shifts->period]);
	shifts->period = best;
}

size_t shifts_period(const struct shifts *shifts)
{
	return is_trusted(shifts->trust) || shifts->runs[shifts->period] >= RUN_CERTAIN ?
		       shifts->period :
		       0;
}

struct access shifts_ahead(const struct shifts *shifts, size_t steps)
{
	const size_t ago = shifts->period - 1 - (steps - 1) % shifts->period;

	return access_stepped(shifts->history[(shifts->now - ago) % SHIFTS_HISTORY],
			      BRIEF(shifts, ago).offset -
				      BRIEF(shifts, ago + shifts->period).offset,
			      (steps - 1) / shifts->period + 1);
}
