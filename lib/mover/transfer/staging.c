/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/staging.h"

#include "lib/mover/transfer/lanes.h"

/* A smaller piece takes less time than waking a thread for it. */
#define PIECE_MIN (512 * KIB)
#define PIECES_FOR_EACH_THREAD 2

struct staged {
	struct gputopo_device *device;
	const struct copy *copy;
	size_t piece_size;
};

static bool next_part(struct job *job, const struct staged *staged, struct copy *part)
{
	size_t piece;

	if (!job_next(job, &piece))
		return false;
	*part = copy_part(staged->copy, piece * staged->piece_size, staged->piece_size);
	return true;
}

/* Starts the device's half of a part: between its memory and the slot. */
static int start_slot(const struct slot *slot, struct copy part)
{
	part.host = slot->memory;
	return queue_copy(slot->queue, &part);
}

static int upload_parts(struct job *job, const struct staged *staged, const struct lane *lane)
{
	struct copy part;
	size_t turn = 0;
	int r = 0;

	for (; r == 0 && next_part(job, staged, &part); turn++) {
		const struct slot *slot = &lane->slots[turn % LANE_SLOTS];

		r = turn < LANE_SLOTS ? 0 : queue_finish(slot->queue);
		if (r < 0)
			return r;
		bulk_copy(slot->memory, part.host, part.size);
		r = start_slot(slot, part);
	}
	for (size_t i = 0; i < min_size(turn, LANE_SLOTS) && r == 0; i++)
		r = queue_finish(lane->slots[i].queue);
	return r;
}

static int download_parts(struct job *job, const struct staged *staged, const struct lane *lane)
{
	struct copy parts[LANE_SLOTS];
	size_t started = 0;

	for (size_t emptied = 0;; emptied++) {
		size_t oldest = emptied % LANE_SLOTS;
		int r = 0;

		while (r == 0 && started < emptied + LANE_SLOTS &&
		       next_part(job, staged, &parts[started % LANE_SLOTS])) {
			size_t newest = started++ % LANE_SLOTS;

			r = start_slot(&lane->slots[newest], parts[newest]);
		}
		if (r < 0 || emptied == started)
			return r;
		r = queue_finish(lane->slots[oldest].queue);
		if (r < 0)
			return r;
		bulk_copy(parts[oldest].host, lane->slots[oldest].memory, parts[oldest].size);
	}
}

static int copy_through_lane(struct job *job, void *data)
{
	const struct staged *staged = data;
	struct lane *lane;
	int r = lane_take(staged->device->lanes, &lane);

	if (r < 0)
		return r;
	r = (staged->copy->direction == UPLOAD ? upload_parts : download_parts)(job, staged, lane);
	for (size_t i = 0; i < LANE_SLOTS && r < 0; i++)
		queue_abandon(lane->slots[i].queue, r);
	lane_give_back(staged->device->lanes, lane);
	return r;
}

static int copy_directly(struct job *job, void *data)
{
	struct copy part;

	while (next_part(job, data, &part))
		copy_by_cpu(&part);
	return 0;
}

int staging_copy(struct gputopo_device *device, const struct copy *copy, bool on_host)
{
	const struct settings *settings = &device->environment->settings;
	size_t share = divide_up(copy->size, settings->threads * PIECES_FOR_EACH_THREAD);
	struct staged staged = { device, copy,
				 min_size(round_up(share, PIECE_MIN), settings->staging_chunk) };
	size_t pieces = divide_up(copy->size, staged.piece_size);

	return workers_run(
		device->workers, &device->near, pieces, pieces > 1 ? settings->threads : 0,
		on_host || device->backend->is_cpu ? copy_directly : copy_through_lane, &staged);
}
