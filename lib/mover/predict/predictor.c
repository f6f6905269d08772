/* SPDX-License-Identifier: MIT */
#include "lib/mover/predict/predictor.h"

#include <string.h>

#define SCORE_FULL 8
#define CANDIDATES_MAX 24
#define MATCH_MAX 64
/* A detector with a good score is confident after a short run, and any other after a long one. */
#define RUN_LIKELY 2
#define RUN_CERTAIN 7
#define HITS_CERTAIN 12

/* A score rises by 1 for a correct prediction and falls by 2 for a wrong one, so chance lowers it.
 */
static int score_after(int score, bool was_right)
{
	if (was_right)
		return score < SCORE_FULL ? score + 1 : SCORE_FULL;
	return score > 2 ? score - 2 : 0;
}

static bool is_good(int score)
{
	return score >= SCORE_FULL / 2;
}

static uint64_t access_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
	return hash ^ hash >> 29;
}

/* Returns a hash of who does what to which region. */
static uint64_t access_tag(const struct access *access)
{
	return access_mix(access_mix(access->flags, (uintptr_t)access->region),
			  (uintptr_t)access->device);
}

/* Returns the access after that many steps. Beyond the first, a step is at least a unit long. */
static struct access access_stepped(struct access access, size_t stride, size_t steps)
{
	size_t length = stride < -stride ? stride : -stride;

	if (steps > 1 && length && length < access.unit) {
		steps = 1 + (steps - 1) * (access.unit / length);
		access.flags |= GPUTOPO_READ;
	}
	access.offset += stride * steps;
	return access;
}

static uint64_t key_at(const struct repeats *repeats, uint64_t time)
{
	return repeats->keys[time % REPEATS_HISTORY];
}

static bool is_remembered(const struct repeats *repeats, uint64_t time)
{
	return time && repeats->now - time < REPEATS_HISTORY;
}

/* Finds the earlier time whose past is most like that of the present. */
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

/* Most accesses to the same units as the last are small steps, which say nothing of the order. */
static bool is_news(const struct repeats *repeats, const struct access *access, uint64_t key)
{
	const struct access *last = &repeats->history[repeats->now % REPEATS_HISTORY];

	return !repeats->now || key != key_at(repeats, repeats->now) ||
	       (access->counts_twice && access->offset == last->offset &&
		access->length == last->length);
}

static void repeats_observe(struct repeats *repeats, const struct access *access)
{
	const uint64_t key =
		access_mix(access_mix(access_tag(access), access->offset & -access->unit),
			   (access->offset + access->length - 1) & -access->unit);
	bool continues;
	size_t slot;

	if (!is_news(repeats, access, key))
		return;
	slot = ++repeats->now % REPEATS_HISTORY;
	continues = repeats->period && key == key_at(repeats, repeats->now - repeats->period);
	repeats->history[slot] = *access;
	repeats->keys[slot] = key;
	repeats->earlier[slot] = repeats->latest[key % REPEATS_HISTORY];
	repeats->latest[key % REPEATS_HISTORY] = repeats->now;
	if (repeats->run >= RUN_LIKELY)
		repeats->score = score_after(repeats->score, continues);
	if (continues)
		repeats->run++;
	else
		search(repeats);
}

size_t repeats_period(const struct repeats *repeats)
{
	return repeats->run >= (is_good(repeats->score) ? RUN_LIKELY : RUN_CERTAIN) ?
		       repeats->period :
		       0;
}

const struct access *repeats_ahead(const struct repeats *repeats, size_t steps)
{
	return &repeats->history[(repeats->now - repeats->period + 1 +
				  (steps - 1) % repeats->period) %
				 REPEATS_HISTORY];
}

#define BRIEF(shifts, ago) ((shifts)->brief[((shifts)->now - (ago)) % SHIFTS_HISTORY])

/* Unless it searches, it only remembers the access, which is much quicker. */
static void shifts_observe(struct shifts *shifts, const struct access *access, bool searches)
{
	const uint64_t tag = access_tag(access);
	uint64_t longest = 0;
	size_t best = 0;

	shifts->history[++shifts->now % SHIFTS_HISTORY] = *access;
	BRIEF(shifts, 0).tag = tag;
	BRIEF(shifts, 0).offset = access->offset;
	if (!searches) {
		shifts->period = 0;
		shifts->runs_are_stale = true;
		return;
	}
	if (shifts->runs_are_stale)
		memset(shifts->runs, 0, sizeof(shifts->runs));
	shifts->runs_are_stale = false;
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
		shifts->score = score_after(shifts->score, shifts->runs[shifts->period]);
	shifts->period = best;
}

static size_t shifts_period(const struct shifts *shifts)
{
	return is_good(shifts->score) || shifts->runs[shifts->period] >= RUN_CERTAIN ?
		       shifts->period :
		       0;
}

static struct access shifts_ahead(const struct shifts *shifts, size_t steps)
{
	const size_t ago = shifts->period - 1 - (steps - 1) % shifts->period;

	return access_stepped(shifts->history[(shifts->now - ago) % SHIFTS_HISTORY],
			      BRIEF(shifts, ago).offset -
				      BRIEF(shifts, ago + shifts->period).offset,
			      (steps - 1) / shifts->period + 1);
}

static size_t gap(const struct stream *stream, const struct access *access)
{
	size_t ahead = access->offset - stream->last.offset;

	return ahead < -ahead ? ahead : -ahead;
}

/* A stream's second access may begin inside its first, as with a halo. Most sweeps begin at 0. */
static struct stream begin(const struct stream *nearest, const struct access *access)
{
	size_t stride = nearest ? access->offset - nearest->last.offset : 0;

	if (access->offset == 0)
		return (struct stream){ *access, access->length, 1 };
	return (struct stream){ *access, stride, nearest && stride <= nearest->last.length };
}

static void streams_observe(struct streams *streams, const struct access *access)
{
	struct stream *oldest = streams->all, *nearest = NULL, *continued = NULL;

	for (struct stream *stream = streams->all; stream < streams->all + STREAMS_MAX; stream++) {
		oldest = stream->used_at < oldest->used_at ? stream : oldest;
		if (stream->last.region != access->region || stream->last.device != access->device)
			continue;
		if (stream->last.offset + stream->stride == access->offset &&
		    (!continued || stream->hits > continued->hits))
			continued = stream;
		if (gap(stream, access) && (!nearest || gap(stream, access) < gap(nearest, access)))
			nearest = stream;
	}
	/* In a small region, chance alone often continues a young stream. */
	if (!continued || !continued->hits || continued->hits > 2)
		streams->score = score_after(streams->score, continued && continued->hits);
	if (continued) {
		continued->last = *access;
		continued->hits++;
	} else {
		*oldest = begin(nearest, access);
		continued = oldest;
	}
	continued->used_at = ++streams->now;
	streams->current = (size_t)(continued - streams->all);
}

const struct stream *streams_current(const struct streams *streams)
{
	const struct stream *stream = &streams->all[streams->current];

	return stream->stride && stream->hits >= (is_good(streams->score) ? 1 : HITS_CERTAIN) ?
		       stream :
		       NULL;
}

void predictor_reconsider(struct predictor *predictor)
{
	predictor->repeats.score = predictor->shifts.score = predictor->streams.score = SCORE_FULL;
}

void predictor_observe(struct predictor *predictor, const struct access *access)
{
	repeats_observe(&predictor->repeats, access);
	shifts_observe(&predictor->shifts, access, predictor->repeats.run < SHIFTS_HISTORY);
	streams_observe(&predictor->streams, access);
}

static void forget_in(struct access *accesses, size_t count, const void *region)
{
	for (size_t i = 0; i < count; i++)
		if (accesses[i].region == region)
			accesses[i].region = NULL;
}

void predictor_forget(struct predictor *predictor, const void *region)
{
	forget_in(predictor->repeats.history, REPEATS_HISTORY, region);
	forget_in(predictor->shifts.history, SHIFTS_HISTORY, region);
	for (size_t i = 0; i < STREAMS_MAX; i++)
		forget_in(&predictor->streams.all[i].last, 1, region);
}

unsigned int predictor_patterns(const struct predictor *predictor)
{
	const struct stream *stream = streams_current(&predictor->streams);
	unsigned int patterns = 0;

	if (stream)
		patterns |= stream->stride < -stream->stride ? GPUTOPO_PATTERN_FORWARD :
							       GPUTOPO_PATTERN_BACKWARD;
	if (shifts_period(&predictor->shifts) > 1)
		patterns |= GPUTOPO_PATTERN_TILED;
	if (repeats_period(&predictor->repeats))
		patterns |= GPUTOPO_PATTERN_REPEAT;
	return patterns;
}

bool predictor_knows_order(const struct predictor *predictor)
{
	return repeats_period(&predictor->repeats) || shifts_period(&predictor->shifts);
}

/*
 * A new region may have the address of a freed one, and so seem to continue that one's order. What
 * that order says of the region itself is then no guide.
 */
static void doubt_successor(const struct access *history, size_t size, uint64_t now, size_t period,
			    struct access *access)
{
	if (!history[(now - period) % size].region && access->region == history[now % size].region)
		access->region = NULL;
}

bool predictor_ahead(const struct predictor *predictor, size_t steps, struct access *access)
{
	const struct stream *stream = streams_current(&predictor->streams);
	const struct repeats *repeats = &predictor->repeats;
	const struct shifts *shifts = &predictor->shifts;

	access->region = NULL;
	if (repeats_period(repeats)) {
		*access = *repeats_ahead(repeats, steps);
		doubt_successor(repeats->history, REPEATS_HISTORY, repeats->now, repeats->period,
				access);
	}
	if (!access->region && shifts_period(shifts)) {
		*access = shifts_ahead(shifts, steps);
		doubt_successor(shifts->history, SHIFTS_HISTORY, shifts->now, shifts->period,
				access);
	}
	if (!access->region && stream)
		*access = access_stepped(stream->last, stream->stride, steps);
	return stream || predictor_knows_order(predictor);
}
