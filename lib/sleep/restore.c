/* SPDX-License-Identifier: MIT */
/* Restoring queues each span's uploads as soon as it is mapped, and waits only at the end. */
#include "lib/sleep/restore.h"

#include "lib/base/trace.h"

#define BATCH_PIECES 64
#define BATCHES_IN_FLIGHT 4

/*
 * Packed pieces go up in batches, and as one copy where they are neighbours on the host. The link
 * would idle at each copy's start, and at each event between the two queues.
 */
struct batch {
	const struct sleep_piece *pieces[BATCH_PIECES];
	size_t count, size;
};

struct restoring {
	struct pass *pass;
	struct sleep_pool *pool;
	struct batch batch;
	size_t batches; /* that have been sent */
	/* In a swap: what it has mapped, what the other pool has freed, and how far it may lead. */
	size_t mapped, freed, lead;
};

size_t sleep_pool_unmapped(struct sleep_pool *pool)
{
	size_t size = 0;

	span_foreach (span, pool)
		size += span->is_adopted || span->is_mapped ? 0 : span->span.size;
	return size;
}

static bool await_more_room(struct restoring *restoring)
{
	return handover_wait(restoring->pass->handover, restoring->freed + 1, &restoring->freed);
}

static int take_scratch(struct restoring *restoring)
{
	size_t pieces = 0;
	int r;

	span_foreach (span, restoring->pool)
		piece_foreach (piece, span)
			pieces +=
				span->is_asleep && piece->block && piece->packed_size != NOT_PACKED;
	if (!pieces)
		return 0;
	do
		r = pass_take_scratch(restoring->pass, pieces);
	while (r == -ENOMEM && await_more_room(restoring));
	return r == -ENOMEM ? 0 : r;
}

static int upload(struct restoring *restoring, const struct sleep_piece *piece, void *to,
		  size_t size)
{
	return pass_copy(restoring->pass,
			 &(struct copy){ UPLOAD, to, 0, store_address(piece->block), size },
			 store_is_pinned(piece->block));
}

static size_t slots_in_batch(const struct pass *pass)
{
	return max_size(pass->slots / BATCHES_IN_FLIGHT, 1);
}

static int upload_batch(struct restoring *restoring, char *to)
{
	const struct batch *batch = &restoring->batch;
	int r = 0;

	for (size_t first = 0, end; first < batch->count && r == 0; first = end) {
		size_t size = batch->pieces[first]->block->size;

		for (end = first + 1; end < batch->count && batch->pieces[end - 1]->block->after ==
								    batch->pieces[end]->block;
		     end++)
			size += batch->pieces[end]->block->size;
		r = upload(restoring, batch->pieces[first], to, size);
		to += size;
	}
	return r;
}

static int send_batch(struct restoring *restoring)
{
	struct sleep_pool *pool = restoring->pool;
	struct batch *batch = &restoring->batch;
	struct pass *pass = restoring->pass;
	size_t slot;
	char *packed;
	int r;

	if (!batch->count)
		return 0;
	slot = restoring->batches++ % min_size(pass->slots, BATCHES_IN_FLIGHT) *
	       slots_in_batch(pass);
	packed = pass_slot(pass, slot);
	r = queue_wait(pool->copies, pass->computed[slot]);
	if (r == 0)
		r = upload_batch(restoring, packed);
	if (r == 0)
		r = queue_follow(pool->kernels, pool->copies);
	for (size_t i = 0; i < batch->count && r == 0; packed += batch->pieces[i++]->block->size)
		r = BACKEND(pool->device, stream_unpack, pool->kernels->stream,
			    &(struct unpacking){ (uintptr_t)packed, 0, batch->pieces[i]->size,
						 (uintptr_t)batch->pieces[i]->address });
	batch->count = batch->size = 0;
	return r < 0 ? r : pass_record(pool->kernels, &pass->computed[slot]);
}

static int unpack_on_device(struct restoring *restoring, const struct sleep_piece *piece)
{
	struct batch *batch = &restoring->batch;
	const bool fits =
		batch->count < BATCH_PIECES &&
		batch->size + piece->block->size <= slots_in_batch(restoring->pass) * SLEEP_PIECE;
	const int r = fits ? 0 : send_batch(restoring);

	batch->pieces[batch->count++] = piece;
	batch->size += piece->block->size;
	restoring->pool->last.bytes_uploaded += piece->packed_size;
	return r;
}

/* This is for the last pieces on a device that has no memory to spare. */
static int unpack_on_cpu(struct restoring *restoring, const struct sleep_piece *piece)
{
	AUTO_FREE char *plain = aligned_alloc(PACKING_TILE, round_up(piece->size, PACKING_TILE));

	if (!plain)
		return error_no_memory();
	cpu_unpack(&(struct unpacking){ (uintptr_t)store_address(piece->block), 0, piece->size,
					(uintptr_t)plain });
	restoring->pool->last.bytes_uploaded += piece->size;
	return pass_copy(restoring->pass,
			 &(struct copy){ UPLOAD, piece->address, 0, plain, piece->size }, false);
}

static int map(struct restoring *restoring, struct sleep_span *span)
{
	struct pass *pass = restoring->pass;
	int r;

	restoring->mapped += span->is_adopted ? 0 : span->span.size;
	if (restoring->mapped > restoring->lead)
		handover_wait(pass->handover, restoring->mapped - restoring->lead,
			      &restoring->freed);
	do
		r = pass_check(pass) < 0 ? -ECANCELED : span_map(pass->pool, span);
	while (r == -ENOMEM && await_more_room(restoring));
	if (r != -ENOMEM)
		return r;
	/* The last spans may need the room that scratch memory takes, here or in the other pool. */
	r = pass_finish(pass, send_batch(restoring));
	return r < 0 ? r : span_map(pass->pool, span);
}

static int fill(struct restoring *restoring, struct sleep_span *span)
{
	struct sleep_piece *in_file[SLEEP_SPAN / SLEEP_PIECE];
	struct sleep_pool *pool = restoring->pool;
	size_t count = 0, zeros = 0;
	int r = 0;

	for (struct sleep_piece *piece = span->pieces, *end = piece + span->count;
	     piece < end && r == 0; piece++) {
		zeros = piece->block ? 0 : zeros + piece->size;
		if (!piece->block) {
			if (piece + 1 == end || piece[1].block)
				r = BACKEND(pool->device, stream_zero, pool->kernels->stream,
					    piece->address + piece->size - zeros, zeros);
		} else if (store_is_in_file(&pool->store, piece->block)) {
			in_file[count++] = piece;
			pool->last.bytes_uploaded += piece->size;
		} else if (piece->packed_size == NOT_PACKED) {
			r = upload(restoring, piece, piece->address, piece->size);
			pool->last.bytes_uploaded += piece->size;
		} else {
			r = restoring->pass->scratch ? unpack_on_device(restoring, piece) :
						       unpack_on_cpu(restoring, piece);
		}
	}
	return r < 0 ? r : pass_move_file(restoring->pass, UPLOAD, in_file, count);
}

int pass_restore(struct pass *pass)
{
	TRACE("gputopo: wake");
	const size_t needed = sleep_pool_unmapped(pass->pool);
	const size_t to_come = pass->handover ? min_size(pass->handover->total, needed) : 0;
	struct restoring restoring = { pass, pass->pool, .lead = needed - to_come + SLEEP_SPAN };
	int r = take_scratch(&restoring);

	pass->pool->last.bytes_uploaded = 0;
	span_foreach (span, pass->pool)
		if (r == 0 && span->is_asleep && (r = map(&restoring, span)) == 0)
			r = fill(&restoring, span);
	return pass_finish(pass, r < 0 ? r : send_batch(&restoring));
}
