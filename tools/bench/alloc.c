/* SPDX-License-Identifier: MIT */
/*
 * Warm allocation: a seeded trace in which each step frees one of 1000 live blocks, and allocates
 * another of any size from 256 B to a 64th of the trial's, evenly on a log scale.
 */
#include <math.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/thread.h"
#include "lib/mover/device/device.h"
#include "tools/bench/trial.h"

#define BLOCKS 1000
#define STEPS 20000
#define THREADS 8
#define SMALLEST 256

enum variant { ON_DEVICE, ON_HOST, IN_THREADS, ON_HOST_IN_THREADS, ACROSS_QUEUES, WITH_UPLOAD };

struct held {
	void *handle;
	size_t size;
};

/* One thread's part. Each round replays the same steps on what the last one left. */
struct player {
	struct trial *trial;
	enum contender contender;
	struct gputopo_queue *queues[2]; /* to allocate on, and to free on */
	void *streams[2];
	struct held held[CONTENDERS][BLOCKS];
	struct {
		uint32_t slot, size;
	} steps[STEPS];
	size_t blocks;
	double start, end;
	int result;
	char message[ERROR_MAX];
};

struct game {
	bool pool_is_open;
	atomic_size_t ready;
	size_t count, playing;
	struct player players[];
};

#define IS_ON_HOST(variant) ((variant) == ON_HOST || (variant) == ON_HOST_IN_THREADS)

/* One case's baseline is the library itself, on one thread. That player comes last. */
static bool uses_vendor(enum variant variant, enum contender contender)
{
	return contender == BASELINE && variant != ON_HOST_IN_THREADS;
}

/* The vendor's pools free in stream order, so ours is given a last use too. */
static int release(const struct player *player, enum variant variant, void *handle)
{
	if (uses_vendor(variant, player->contender))
		return handle ? player->trial->vendor->pool_free(player->streams[1], handle) : 0;
	if (IS_ON_HOST(variant))
		return gputopo_host_free(player->trial->device, handle,
					 variant == ON_HOST ? player->queues[1] : NULL);
	return gputopo_buffer_free(handle, player->queues[1]);
}

static int obtain(const struct player *player, enum variant variant, size_t size, void **handle)
{
	if (uses_vendor(variant, player->contender))
		return player->trial->vendor->pool_alloc(player->streams[0], size, handle);
	return IS_ON_HOST(variant) ? gputopo_host_alloc(player->trial->device, size, 0, handle) :
				     gputopo_buffer_new(player->queues[0], size, 0,
							(struct gputopo_buffer **)handle);
}

/* To completion, on both sides. */
static int upload(const struct player *player, void *handle)
{
	struct trial *trial = player->trial;
	int r = player->contender == OURS ?
			gputopo_upload(trial->queue, handle, 0, trial->scratch, SMALLEST, 0, NULL) :
			trial->vendor->copy_pinned(
				&(struct copy){ UPLOAD, handle, 0, trial->scratch, SMALLEST });

	if (r < 0)
		return r;
	return player->contender == OURS ? gputopo_queue_finish(trial->queue) :
					   trial->vendor->finish();
}

static size_t steps_of(enum variant variant)
{
	return variant == WITH_UPLOAD ? STEPS / 5 : STEPS;
}

static void *play(void *data)
{
	struct player *player = data;
	struct game *game = player->trial->allocated;
	const enum variant variant = player->trial->bench_case->variant;
	int r = 0;

	for (size_t i = 0; i < 2 && r == 0; i++)
		r = player->trial->vendor->pool_stream(player->queues[i], &player->streams[i]);
	for (game->ready++; game->ready < game->playing;)
		sched_yield();
	player->start = seconds_now();
	for (size_t i = 0; i < steps_of(variant) && r == 0; i++) {
		struct held *held = &player->held[player->contender][player->steps[i].slot];

		r = release(player, variant, steal(&held->handle));
		held->size = player->steps[i].size;
		if (r == 0)
			r = obtain(player, variant, held->size, &held->handle);
		if (r == 0 && variant == WITH_UPLOAD)
			r = upload(player, held->handle);
	}
	player->end = seconds_now();
	player->result = r;
	snprintf(player->message, sizeof(player->message), "%s", error_message());
	return NULL;
}

static int by_handle(const void *a, const void *b)
{
	uintptr_t first = (uintptr_t)((const struct held *)a)->handle,
		  second = (uintptr_t)((const struct held *)b)->handle;

	return (first > second) - (first < second);
}

static int check_apart(const struct trial *trial, enum contender contender)
{
	const struct game *game = trial->allocated;
	struct held all[BLOCKS];
	size_t count = 0;

	for (const struct player *player = game->players; player < game->players + game->count;
	     player++)
		for (size_t i = 0; i < player->blocks; i++)
			if (player->held[contender][i].handle)
				all[count++] = player->held[contender][i];
	for (size_t i = 0;
	     i < count && contender == OURS && !IS_ON_HOST(trial->bench_case->variant); i++)
		all[i].handle = gputopo_buffer_get_pointer(all[i].handle);
	qsort(all, count, sizeof(*all), by_handle);
	for (size_t i = 1; i < count; i++)
		if ((uintptr_t)all[i - 1].handle + all[i - 1].size > (uintptr_t)all[i].handle)
			return error_set(-EBADMSG, "two live blocks overlap");
	return 0;
}

/* The most that is live at once, when the steps are played over and over. */
static size_t peak_live(const struct player *player, size_t steps)
{
	size_t sizes[BLOCKS] = { 0 }, live = 0, peak = 0;

	for (size_t i = 0; i < 2 * steps; i++) {
		size_t slot = player->steps[i % steps].slot;

		live += player->steps[i % steps].size - sizes[slot];
		sizes[slot] = player->steps[i % steps].size;
		peak = max_size(peak, live);
	}
	return peak;
}

static int note_holding(struct trial *trial)
{
	const struct game *game = trial->allocated;
	enum variant variant = trial->bench_case->variant;
	struct gputopo_pool_stats stats;
	int r = gputopo_pool_get_stats(
		trial->device, variant == ON_HOST ? GPUTOPO_KIND_PINNED : GPUTOPO_KIND_DEVICE,
		GPUTOPO_NODE_NEAR, &stats, sizeof(stats));

	if (r == 0 && variant <= ON_HOST) {
		trial->found = max_size(trial->found, stats.bytes_held);
		snprintf(trial->note, sizeof(trial->note),
			 "the pool holds %.3f times the peak of its live bytes",
			 (double)trial->found / (double)peak_live(game->players, STEPS));
	}
	return r;
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct game *game = trial->allocated;
	const bool has_solo = trial->bench_case->variant == ON_HOST_IN_THREADS,
		   is_alone = has_solo && contender == BASELINE;
	struct player *players = game->players + (is_alone ? THREADS : 0);
	double start = INFINITY, end = 0;
	pthread_t threads[THREADS];
	size_t started = 1;
	int r = 0;

	game->ready = 0;
	game->playing = is_alone ? 1 : game->count - has_solo;
	for (size_t i = 0; i < game->playing; i++)
		players[i].contender = contender;
	while (started < game->playing &&
	       (r = thread_start(&threads[started], "player", play, &players[started])) == 0)
		started++;
	game->ready += game->playing - started;
	play(players);
	for (size_t i = 0; i < started; i++) {
		if (i)
			pthread_join(threads[i], NULL);
		if (players[i].result < 0)
			r = error_set(players[i].result, "%s", players[i].message);
		start = fmin(start, players[i].start);
		end = fmax(end, players[i].end);
	}
	*seconds = (end - start) / (double)(game->playing * steps_of(trial->bench_case->variant));
	if (r == 0)
		r = check_apart(trial, contender);
	return r == 0 && contender == OURS ? note_holding(trial) : r;
}

static int set_up_player(struct trial *trial, struct player *player, unsigned int seed)
{
	const struct game *game = trial->allocated;
	const double span = log((double)trial->size / 64 / SMALLEST);
	int r = game->count > 1 ? gputopo_queue_new(trial->device, 0, &player->queues[0]) : 0;

	if (game->count == 1)
		player->queues[0] = trial->queue;
	player->queues[1] = player->queues[0];
	if (r == 0 && trial->bench_case->variant == ACROSS_QUEUES)
		r = gputopo_queue_new(trial->device, 0, &player->queues[1]);
	player->trial = trial;
	player->blocks =
		game->count > 1 && player < game->players + THREADS ? BLOCKS / THREADS : BLOCKS;
	for (size_t i = 0; i < STEPS; i++) {
		player->steps[i].slot = (uint32_t)((size_t)rand_r(&seed) % player->blocks);
		player->steps[i].size = (uint32_t)(SMALLEST * exp(span * rand_r(&seed) / RAND_MAX));
	}
	return r;
}

static int prepare(struct trial *trial)
{
	enum variant variant = trial->bench_case->variant;
	size_t count = variant == IN_THREADS	     ? THREADS :
		       variant == ON_HOST_IN_THREADS ? THREADS + 1 :
						       1;
	struct game *game = trial->allocated =
		calloc(1, sizeof(*game) + count * sizeof(struct player));
	int r = game ? 0 : error_no_memory();

	trial->baseline_name = "one thread";
	if (r == 0 && uses_vendor(variant, BASELINE)) {
		r = trial->vendor->pool_open(trial->device->index, variant == ON_HOST,
					     trial->device->node);
		game->pool_is_open = r == 0;
		trial->baseline_name = trial->vendor->pool_names[variant == ON_HOST];
	}
	if (r != 0)
		return r;
	game->count = count;
	for (size_t i = 0; i < count && r == 0; i++)
		r = set_up_player(trial, &game->players[i], (unsigned int)i + 1);
	return r == 0 && variant == WITH_UPLOAD ?
		       gputopo_host_alloc(trial->device, SMALLEST, 0, &trial->scratch) :
		       r;
}

static void clean_up(struct trial *trial)
{
	struct game *game = trial->allocated;

	for (struct player *player = game->players;
	     player < game->players + game->count && player->trial; player++) {
		player->contender = BASELINE;
		for (size_t i = 0; i < player->blocks; i++)
			release(player, trial->bench_case->variant,
				player->held[BASELINE][i].handle);
		gputopo_queue_finish(player->queues[1]);
	}
	if (game->pool_is_open)
		trial->vendor->pool_close();
}

/* Each side's live blocks come to about one and a half times the trial's size. */
#define ALLOC_CASE(case_name, case_variant)                                                      \
	{                                                                                        \
		.name = (case_name), .variant = (case_variant), .rounds = 9,                     \
		.host_need = IS_ON_HOST(case_variant) ? 6 : 1,                                   \
		.device_need = IS_ON_HOST(case_variant) ? 1 : 6, .prepare = prepare, .run = run, \
		.clean_up = clean_up                                                             \
	}

const struct bench_case alloc_device = ALLOC_CASE("alloc-device", ON_DEVICE);
const struct bench_case alloc_pinned = ALLOC_CASE("alloc-pinned", ON_HOST);
const struct bench_case alloc_threads = ALLOC_CASE("alloc-threads", IN_THREADS);
const struct bench_case alloc_across_queues = ALLOC_CASE("alloc-across-queues", ACROSS_QUEUES);
const struct bench_case alloc_upload = ALLOC_CASE("alloc-upload", WITH_UPLOAD);
const struct bench_case alloc_pinned_threads =
	ALLOC_CASE("alloc-pinned-threads", ON_HOST_IN_THREADS);
