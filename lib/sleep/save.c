/* SPDX-License-Identifier: MIT */
/* Saving takes two steps. The device hashes all pieces, and then packs and sends the changed ones.
 */
#include "lib/sleep/save.h"

#include "lib/base/trace.h"
#include "lib/mover/transfer/staging-pool.h"

#define DIGESTS_MAX 2048

/* What the kernels write for the host to read, in pinned memory. */
struct results {
	uint64_t packed_sizes[SLOTS_MAX];
	struct digest digests[DIGESTS_MAX];
	/* The hash's key and scratch memory are here if the device has no room for them. */
	struct hash_key key;
	char scratch[];
};

struct saving {
	struct pass *pass;
	struct sleep_pool *pool;
	struct staging_buffer *staging;
	struct results *results; /* NULL if no kernel can run */
	uint64_t results_on_device;
	struct vector pieces; /* first all, and then those that must be saved */
	size_t size; /* of the latter */
	struct sleep_piece *for_file[SLEEP_SPAN / SLEEP_PIECE]; /* of the current span */
	size_t file_count;
};

/* Where a kernel finds a part of the results. */
static uint64_t on_device(const struct saving *saving, const void *part)
{
	return saving->results_on_device + ((uintptr_t)part - (uintptr_t)saving->results);
}

static void note_fallback(const struct saving *saving, const char *outcome)
{
	const struct gputopo_device *device = saving->pool->device;

	log_fallback(&device->environment->log, &saving->pool->has_warned, "%s sleeps %s: %s",
		     device->id, outcome, error_message());
}

static int prepare_kernels(struct saving *saving)
{
	struct gputopo_device *device = saving->pool->device;
	const struct staging_need need = {
		device, device, device->node,
		round_up(sizeof(struct results) + hash_scratch_size(SLEEP_SPAN, SLEEP_PIECE), MIB)
	};
	int r = sleep_pool_load_kernels(saving->pool);

	if (r == -ENOMEM)
		note_fallback(saving, "without packing or hashing");
	if (r <= 0)
		return r == -ENOMEM ? 0 : r;
	r = staging_take(&need, &saving->staging);
	if (r < 0)
		return r;
	if (!saving->staging->on_device) {
		error_describe(
			"its kernels cannot reach host memory; check the setting pinned-memory");
		note_fallback(saving, "without packing or hashing");
		return 0;
	}
	saving->results = (void *)saving->staging->pages.base;
	saving->results_on_device = (uintptr_t)saving->staging->on_device;
	r = pass_take_scratch(saving->pass, saving->pieces.count);
	if (r == -ENOMEM)
		note_fallback(saving, "without packing, for want of device memory");
	return r == -ENOMEM ? 0 : r;
}

/* Returns whether the piece must be saved. The digest is NULL if none could be made. */
static bool judge(struct saving *saving, struct sleep_piece *piece, const struct digest *digest)
{
	struct gputopo_sleep_stats *last = &saving->pool->last;

	if (digest && digest->is_zero) {
		piece_drop_copy(saving->pool, piece);
		last->bytes_zero += piece->size;
		return false;
	}
	if (digest && piece->has_digest && !memcmp(digest, &piece->digest, sizeof(*digest))) {
		last->bytes_unchanged += piece->size;
		return false;
	}
	piece_drop_copy(saving->pool, piece);
	piece->has_digest = digest;
	if (digest)
		piece->digest = *digest;
	piece->span->is_unsaved = true;
	saving->size += piece->size;
	return true;
}

/* Hashes whole spans from the first piece on, as far as there is room for their digests. */
static int hash_some(struct saving *saving, uint64_t key, size_t first, size_t *end)
{
	struct sleep_pool *pool = saving->pool;
	const struct sleep_piece *piece;
	int r = 0;

	for (*end = first; r == 0 && (piece = vector_at(&saving->pieces, *end)) &&
			   *end - first + piece->span->count <= DIGESTS_MAX;
	     *end += piece->span->count)
		r = BACKEND(pool->device, stream_hash, pool->kernels->stream,
			    &(struct hashing){
				    (uintptr_t)piece->address, piece->span->span.size, SLEEP_PIECE,
				    key, key + sizeof(struct hash_key),
				    on_device(saving, &saving->results->digests[*end - first]) });
	return r < 0 ? r : queue_finish(pool->kernels);
}

static int place_key(struct saving *saving, uint64_t *key)
{
	const struct reservation *scratch = saving->pass->scratch;

	saving->results->key = *saving->pool->key;
	*key = scratch ? (uintptr_t)scratch->base : on_device(saving, &saving->results->key);
	return scratch ? queue_copy(saving->pool->kernels,
				    &(struct copy){ UPLOAD, scratch->base, 0,
						    (char *)&saving->results->key,
						    sizeof(struct hash_key) }) :
			 0;
}

/* Leaves in the list only the pieces whose bytes the saved copy lacks. */
static int find_changes(struct saving *saving)
{
	TRACE("gputopo: hash");
	struct vector *pieces = &saving->pieces;
	size_t changed = 0;
	uint64_t key = 0;
	int r = saving->results ? place_key(saving, &key) : 0;

	for (size_t first = 0, end = pieces->count; first < pieces->count && r == 0; first = end) {
		r = saving->results ? hash_some(saving, key, first, &end) : 0;
		for (size_t i = first; i < end && r == 0; i++) {
			struct sleep_piece *piece = pieces->items[i];

			if (judge(saving, piece,
				  saving->results ? &saving->results->digests[i - first] : NULL))
				pieces->items[changed++] = piece;
		}
	}
	pieces->count = changed;
	return r;
}

/* Returns how many pieces may be on their way at once. */
static size_t ring_size(const struct saving *saving)
{
	return saving->pass->scratch ? saving->pass->slots : SLOTS_MAX;
}

static size_t slot_of(const struct saving *saving, size_t index)
{
	return index % ring_size(saving);
}

static bool can_pack(const struct saving *saving, const struct sleep_piece *piece)
{
	return saving->pass->scratch && piece->size > packed_size_least(piece->size);
}

static int start_packing(struct saving *saving, size_t index)
{
	const struct sleep_piece *piece = vector_at(&saving->pieces, index);
	const size_t slot = slot_of(saving, index);
	struct gputopo_queue *queue = saving->pool->kernels;
	struct pass *pass = saving->pass;
	int r;

	if (!piece || !can_pack(saving, piece))
		return 0;
	r = queue_wait(queue, pass->copied[slot]);
	if (r == 0)
		r = BACKEND(queue->device, stream_pack, queue->stream,
			    &(struct packing){
				    (uintptr_t)piece->address, piece->size,
				    (uintptr_t)pass_slot(pass, slot), piece->size,
				    on_device(saving, &saving->results->packed_sizes[slot]), 1 });
	return r < 0 ? r : pass_record(queue, &pass->computed[slot]);
}

static int await_packing(struct saving *saving, size_t index)
{
	struct sleep_piece *piece = saving->pieces.items[index];
	const size_t slot = slot_of(saving, index);
	int r = can_pack(saving, piece) ? event_wait(saving->pass->computed[slot]) : 0;

	piece->packed_size = can_pack(saving, piece) && r == 0 ?
				     saving->results->packed_sizes[slot] :
				     NOT_PACKED;
	return r;
}

/* Packs each piece, a few ahead of the one that the function is given. */
static int pack_each(struct saving *saving, int (*function)(struct saving *saving, size_t index))
{
	const size_t ahead = saving->pass->slots;
	int r = 0;

	for (size_t i = 0; i < ahead && r == 0; i++)
		r = start_packing(saving, i);
	for (size_t i = 0; i < saving->pieces.count && r == 0; i++) {
		r = pass_check(saving->pass);
		if (r == 0)
			r = await_packing(saving, i);
		if (r == 0 && function)
			r = function(saving, i);
		if (r == 0)
			r = start_packing(saving, i + ahead);
	}
	return r;
}

static size_t stored_size(const struct sleep_piece *piece)
{
	return piece->packed_size == NOT_PACKED ? piece->size : piece->packed_size;
}

/*
 * If the plain bytes would not fit, a trial run finds their packed size. So a sleep that must be
 * refused does not first take all the host's memory.
 */
static int check_room(struct saving *saving)
{
	const struct sleep_piece *piece;
	size_t size = 0;
	int r;

	if (store_check_room(&saving->pool->store, saving->size) == 0)
		return 0;
	r = pack_each(saving, NULL);
	vector_foreach (piece, &saving->pieces)
		size += stored_size(piece);
	return r < 0 ? r : store_check_room(&saving->pool->store, size);
}

static int hand_over(struct saving *saving, struct sleep_span *span)
{
	int r;

	if (!saving->pass->handover || span->is_unsaved || span->is_asleep)
		return 0;
	span->is_asleep = true;
	r = span_unmap(saving->pool, span);
	if (r == 0 && !span->is_adopted)
		handover_add(saving->pass->handover, span->span.size, false);
	return r;
}

/* If the piece is the last of its span, waits until it has arrived, and hands the span over. */
static int conclude(struct saving *saving, size_t index)
{
	struct sleep_piece *piece = saving->pieces.items[index];
	const struct sleep_piece *next = vector_at(&saving->pieces, index + 1);
	int r;

	if (next && next->span == piece->span)
		return 0;
	r = event_wait(saving->pass->copied[slot_of(saving, index)]);
	if (r < 0)
		return r;
	piece->span->is_unsaved = false;
	return hand_over(saving, piece->span);
}

/* The rest is expected to pack as well as what came before it. */
static size_t expected_size(const struct saving *saving, const struct sleep_piece *piece)
{
	const struct gputopo_sleep_stats *last = &saving->pool->last;

	return (size_t)((double)(saving->size - last->bytes_saved) *
			(double)(last->bytes_downloaded + stored_size(piece)) /
			(double)(last->bytes_saved + piece->size));
}

static int store_piece(struct saving *saving, struct sleep_piece *piece, size_t slot)
{
	struct store *store = &saving->pool->store;
	int r = store_take(store, stored_size(piece), expected_size(saving, piece), &piece->block);

	if (r < 0)
		return r;
	if (piece->block)
		return pass_copy(saving->pass,
				 &(struct copy){ DOWNLOAD,
						 piece->packed_size == NOT_PACKED ?
							 piece->address :
							 pass_slot(saving->pass, slot),
						 0, store_address(piece->block),
						 stored_size(piece) },
				 store_is_pinned(piece->block));
	/* The kernels trust a packed form, so it must never come back from a disk. */
	piece->packed_size = NOT_PACKED;
	saving->for_file[saving->file_count++] = piece;
	return store_take_in_file(store, piece->size, &piece->block);
}

static int send(struct saving *saving, size_t index)
{
	struct sleep_piece *piece = saving->pieces.items[index];
	const struct sleep_piece *next = vector_at(&saving->pieces, index + 1);
	const size_t slot = slot_of(saving, index);
	struct sleep_pool *pool = saving->pool;
	int r = index >= ring_size(saving) ? conclude(saving, index - ring_size(saving)) : 0;

	if (r == 0)
		r = store_piece(saving, piece, slot);
	if (r == 0 && (!next || next->span != piece->span)) {
		r = pass_move_file(saving->pass, DOWNLOAD, saving->for_file, saving->file_count);
		saving->file_count = 0;
	}
	pool->last.bytes_saved += piece->size;
	pool->last.bytes_downloaded += stored_size(piece);
	return r < 0 ? r : pass_record(pool->copies, &saving->pass->copied[slot]);
}

static int list_pieces(struct saving *saving)
{
	struct sleep_pool *pool = saving->pool;
	int r = 0;

	span_foreach (span, pool) {
		span->is_unsaved = false;
		if (saving->pass->discards) {
			span_drop_copy(pool, span);
			pool->last.bytes_zero += span->span.size;
			continue;
		}
		piece_foreach (piece, span)
			r = r < 0 ? r : vector_push(&saving->pieces, piece);
	}
	return r;
}

static int save(struct saving *saving)
{
	const struct vector *pieces = &saving->pieces;
	int r = list_pieces(saving);

	if (r == 0 && pieces->count && (r = prepare_kernels(saving)) == 0)
		r = find_changes(saving);
	if (r == 0)
		r = check_room(saving);
	span_foreach (span, saving->pool)
		r = r < 0 ? r : hand_over(saving, span);
	if (r == 0)
		r = pack_each(saving, send);
	for (size_t i = pieces->count - min_size(pieces->count, ring_size(saving));
	     i < pieces->count && r == 0; i++)
		r = conclude(saving, i);
	return r;
}

int pass_save(struct pass *pass)
{
	TRACE("gputopo: sleep");
	struct saving saving = { pass, pass->pool };
	int r;

	pass->pool->last =
		(struct gputopo_sleep_stats){ .bytes_uploaded = pass->pool->last.bytes_uploaded };
	r = pass_finish(pass, save(&saving));
	if (saving.staging)
		staging_give_back(saving.staging);
	free(saving.pieces.items);
	return r;
}
