/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/scatter.h"

#include "lib/base/error.h"
#include "lib/mover/memory/registry.h"
#include "lib/mover/transfer/bridge.h"
#include "lib/mover/transfer/local.h"

#define PIECE_MAX (16 * KIB) /* for one warp */
#define KERNEL_LEG_MAX (256 * KIB) /* a larger one is worth a command of its own */

/* The last registration that was looked up, since the next piece is likely to be in it. */
struct window {
	uintptr_t start;
	size_t size;
	char *on_device;
};

struct round {
	struct gputopo_queue *queue;
	struct bridge *bridge;
	unsigned int flags;
	struct window windows[2];
	struct mapped packing; /* which stands in for pageable memory */
	size_t packed, count;
	struct piece table[PIECES_MAX];
	char *unpack_to[PIECES_MAX]; /* or NULL */
};

/* Gives NULL for pageable memory, and may cut the size short at the end of a registration. */
static inline int reach(struct gputopo_device *device, struct window *window,
			const struct place *place, size_t *size, char **address)
{
	char *own = place_address(place);
	size_t within = (uintptr_t)own - window->start;
	struct pointer_kind kind;

	*address = place->device ? own : NULL;
	if (place->device)
		return 0;
	if (within >= window->size) {
		int r = registry_classify(device, own, true, &kind);

		if (r < 0 || !kind.on_device)
			return r;
		*window = (struct window){ (uintptr_t)own - kind.before, kind.before + kind.extent,
					   kind.on_device - kind.before };
		within = kind.before;
	}
	*size = min_size(*size, window->size - within);
	*address = window->on_device + within;
	return 0;
}

int scatter_reach(struct gputopo_device *device, const struct place *place, size_t size,
		  char **address)
{
	size_t reached = size;
	int r = reach(device, &(struct window){ 0 }, place, &reached, address);

	if (reached < size)
		*address = NULL;
	return r;
}

static int flush(struct round *round)
{
	struct gputopo_queue *queue = round->queue;
	size_t count = round->count, size = count * sizeof(struct piece);
	struct mapped table;
	int r = count ? bridge_table(round->bridge, size, &table) : 0;

	if (r != 0 || !count)
		return r;
	memcpy(table.host, round->table, size);
	round->count = 0;
	r = BACKEND(queue->device, stream_pieces, queue->stream, (void *)table.on_device, count);
	if (r < 0 || !round->packed)
		return r;
	round->packed = 0;
	r = queue_finish(queue);
	for (size_t i = 0; i < count && r == 0; i++)
		if (round->unpack_to[i])
			memcpy(round->unpack_to[i],
			       round->packing.host +
				       (round->table[i].to - (uintptr_t)round->packing.on_device),
			       round->table[i].size);
	return r;
}

/* Fills in the end that is pageable. */
static int pack(struct round *round, const struct leg *part, char **to, char **from)
{
	int r = round->flags & GPUTOPO_STRICT ? local_refuse_pageable() : 0;
	size_t at;

	if (r == 0 && round->packed + part->size > BRIDGE_PACKING_SIZE)
		r = flush(round);
	/* The CPU reads the source now, which earlier work on the queue may write. */
	if (r == 0 && !round->packed)
		r = queue_finish(round->queue);
	if (r < 0)
		return r;
	at = round->packed;
	round->packed += round_up(part->size, 16);
	if (*to)
		memcpy(round->packing.host + at, place_address(&part->from), part->size);
	*(*to ? from : to) = round->packing.on_device + at;
	return 0;
}

/* Adds the start of the leg, and cuts its size to what that was. */
static int add_part(struct round *round, struct leg *part)
{
	struct gputopo_device *device = round->queue->device;
	char *to = NULL, *from = NULL, *unpack_to;
	int r = round->count == PIECES_MAX ? flush(round) : 0;

	if (r == 0)
		r = reach(device, &round->windows[0], &part->to, &part->size, &to);
	if (r == 0)
		r = reach(device, &round->windows[1], &part->from, &part->size, &from);
	if (r < 0 || (!to && !from))
		return r < 0 ? r : local_copy(round->queue, part, round->flags);
	unpack_to = to ? NULL : place_address(&part->to);
	if (!to || !from)
		r = pack(round, part, &to, &from);
	if (r < 0)
		return r;
	round->unpack_to[round->count] = unpack_to;
	round->table[round->count++] = (struct piece){ (uintptr_t)to, (uintptr_t)from, part->size };
	return 0;
}

/* What most legs are: small, and in the same registration as the last. */
static inline uint64_t address_if_known(const struct window *window, const struct place *place,
					size_t size)
{
	uintptr_t address = (uintptr_t)place->memory + place->offset;

	if (place->device)
		return address;
	return range_fits(address - window->start, size, window->size) ?
		       (uintptr_t)window->on_device + (address - window->start) :
		       0;
}

static int add_leg(struct round *round, const struct leg *leg)
{
	const struct piece piece = { address_if_known(&round->windows[0], &leg->to, leg->size),
				     address_if_known(&round->windows[1], &leg->from, leg->size),
				     leg->size };
	int r = 0;

	if (piece.to && piece.from && piece.size && piece.size <= PIECE_MAX &&
	    round->count < PIECES_MAX) {
		round->unpack_to[round->count] = NULL;
		round->table[round->count++] = piece;
		return 0;
	}
	if (leg->size > KERNEL_LEG_MAX)
		return local_copy(round->queue, leg, round->flags);
	for (size_t at = 0; at < leg->size && r == 0;) {
		struct leg part = leg_part(leg, at, PIECE_MAX);

		r = add_part(round, &part);
		at += part.size;
	}
	return r;
}

static int one_by_one(struct gputopo_queue *queue, const struct leg *legs, size_t count,
		      unsigned int flags)
{
	struct gputopo_device *device = queue->device;
	int r = error_set(-ENOTSUP, "a batch on %s cannot be one operation: %s", device->id,
			  device->backend->stream_pieces ?
				  "there is no pinned memory for its table" :
				  "OpenCL has no call for that");

	if (flags & COPY_ONLY_DIRECT)
		return r;
	log_fallback(&device->environment->log, &device->warned_of_batch,
		     "%s; it goes piece by piece", error_message());
	device->batch_fallbacks++;
	r = 0;
	for (size_t i = 0; i < count && r == 0; i++)
		r = legs[i].size ? local_copy(queue, &legs[i], flags) : 0;
	return r;
}

int scatter(struct gputopo_queue *queue, const struct leg *legs, size_t count, unsigned int flags)
{
	AUTO_BRIDGE struct bridge *bridge = NULL;
	struct round *round;
	struct mapped packing = { NULL };
	int r = bridge_enter(queue, &bridge);

	if (r == 0 && queue->device->backend->stream_pieces)
		r = bridge_packing(bridge, &packing);
	if (r != 0 || !packing.on_device)
		return r < 0 ? r : one_by_one(queue, legs, count, flags);
	round = bridge_workspace(bridge, WORKSPACE_ROUND, sizeof(*round));
	if (!round)
		return -ENOMEM;
	memset(round, 0, offsetof(struct round, table));
	round->queue = queue;
	round->bridge = bridge;
	round->flags = flags;
	round->packing = packing;
	for (size_t i = 0; i < count && r == 0; i++)
		r = add_leg(round, &legs[i]);
	if (r == 0)
		r = flush(round);
	/* Under the lock, or another thread could pack over what is still to be read. */
	return r < 0 ? queue_abandon(queue, r) : 0;
}
