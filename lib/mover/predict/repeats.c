/* SPDX-License-Identifier: MIT */
#include "lib/mover/predict/repeats.h"

#define CANDIDATES_MAX 24
#define MATCH_MAX 64
#define RUN_HUNCH 2
#define RUN_CERTAIN 7

static uint64_t key_at(const struct repeats *repeats, uint64_t time)
{
	return repeats->keys[time % REPEATS_HISTORY];
}

static bool is_remembered(const struct repeats *repeats, uint64_t time)
{
	return time && repeats->now - time < REPEATS_HISTORY;
}

/* The earlier time whose past is most like the present's. */
static void search(struct repeats *repeats)
{
	const uint64_t now = repeats->now;
	uint64_t time = repeats->earlier[now % REPEATS_HISTORY];

	repeats->period = repeats->run = 0;
	for (size_t i = 0; i < CANDIDATES_MAX && is_remembered(repeats, time); i++) {
		size_t run = 0;

		while (run < MATCH_MAX && is_remembered(repeats, time - run) &&
		       key_at(repeats, time - run) == key_at(repeats, now - run))
			run++;
		if (run > repeats->run) {
			repeats->run = run;
			repeats->period = now - time;
		}
		time = repeats->earlier[time % REPEATS_HISTORY];
	}
}

void repeats_observe(struct repeats *repeats, const struct access *access)
{
	const uint64_t key =
		access_mix(access_mix(access_tag(access), access->offset & -access->unit),
			   (access->offset + access->length - 1) & -access->unit);
	bool continues;
	size_t slot;

	if (repeats->now && key == key_at(repeats, repeats->now))
		return;
	slot = ++repeats->now % REPEATS_HISTORY;
	continues = repeats->period && key == key_at(repeats, repeats->now - repeats->period);
	repeats->history[slot] = *access;
	repeats->keys[slot] = key;
	repeats->earlier[slot] = repeats->latest[key % REPEATS_HISTORY];
	repeats->latest[key % REPEATS_HISTORY] = repeats->now;
	if (repeats->run >= RUN_HUNCH)
		repeats->trust = trust_after(repeats->trust, continues);
	if (continues)
		repeats->run++;
	else
		search(repeats);
}

size_t repeats_period(const struct repeats *repeats)
{
	return repeats->run >= (is_trusted(repeats->trust) ? RUN_HUNCH : RUN_CERTAIN) ?
		       repeats->period :
		       0;
}

const struct access *repeats_ahead(const struct repeats *repeats, size_t steps)
{
	return &repeats->history[(repeats->now - repeats->period + 1 +
				  (steps - 1) % repeats->period) %
				 REPEATS_HISTORY];
}
