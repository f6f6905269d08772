/* SPDX-License-Identifier: MIT */
#include "lib/sleep/model.h"

#include "lib/base/text.h"

int span_map(struct sleep_pool *pool, struct sleep_span *span)
{
	int r;

	if (span->is_adopted || span->is_mapped)
		return 0;
	r = BACKEND(pool->device, span_commit, &span->span);
	span->is_mapped = r == 0;
	return r;
}

int span_unmap(struct sleep_pool *pool, struct sleep_span *span)
{
	int r = span->is_mapped ? BACKEND(pool->device, span_decommit, &span->span) : 0;

	span->is_mapped = r < 0;
	return r;
}

void piece_drop_copy(struct sleep_pool *pool, struct sleep_piece *piece)
{
	if (piece->block)
		store_give_back(&pool->store, steal(&piece->block));
	piece->has_digest = false;
}

void span_drop_copy(struct sleep_pool *pool, struct sleep_span *span)
{
	piece_foreach (piece, span)
		piece_drop_copy(pool, piece);
}

int sleep_pool_load_kernels(struct sleep_pool *pool)
{
	struct gputopo_device *device = pool->device;
	int r;

	if (!device_has_kernels(device))
		return 0;
	r = device->backend->packing_load(device->handle);
	if (device_refused_kernel(device, r))
		return 0;
	return r < 0 ? r : 1;
}

void sleep_pool_drop_copy(struct sleep_pool *pool)
{
	span_foreach (span, pool)
		if (!span->is_asleep)
			span_drop_copy(pool, span);
	store_trim(&pool->store);
}

/* The pieces follow the spans in the same allocation. */
static struct reservation *cut_up(struct sleep_pool *pool, void *start, size_t size,
				  bool is_adopted)
{
	char *base = start;
	const size_t count = divide_up(size, SLEEP_SPAN);
	struct reservation *made =
		calloc(1, sizeof(*made) + count * sizeof(struct sleep_span) +
				  divide_up(size, SLEEP_PIECE) * sizeof(struct sleep_piece));
	struct sleep_piece *piece;

	if (!made)
		return NULL;
	*made = (struct reservation){ base, size, pool, .count = count };
	list_init(&made->entry);
	piece = (void *)(made->spans + count);
	for (size_t at = 0; at < size; at += SLEEP_PIECE) {
		struct sleep_span *span = &made->spans[at / SLEEP_SPAN];

		if (at % SLEEP_SPAN == 0)
			*span = (struct sleep_span){ { base + at, min_size(size - at, SLEEP_SPAN),
						       .is_allocation = true },
						     is_adopted,
						     .pieces = piece };
		*piece++ =
			(struct sleep_piece){ span, base + at, min_size(size - at, SLEEP_PIECE) };
		span->count++;
	}
	return made;
}

/* The CPU's spans take no memory until they are touched, so its driver would refuse nothing. */
static int check_room(struct gputopo_device *device, size_t size)
{
	size_t room = SIZE_MAX / 2;
	int r = device->backend->is_cpu || size > SLEEP_SPAN ? device_free_memory(device, &room) :
							       0;

	if (r == 0 && size > room)
		return error_set(-ENOMEM, "only %s is free", SIZE_TEXT(room));
	return r;
}

int reservation_new(struct sleep_pool *pool, size_t size, struct reservation **reservation)
{
	struct reservation *made;
	void *base;
	int r = check_room(pool->device, size);

	size = round_up(size, pool->granule);
	if (r == 0)
		r = BACKEND(pool->device, space_reserve, size, SLEEP_SPAN, &base);
	if (r != 0)
		return r;
	made = cut_up(pool, base, size, false);
	if (!made) {
		device_report(pool->device, BACKEND(pool->device, space_free, base, size));
		return error_no_memory();
	}
	for (size_t i = 0; i < made->count && r == 0; i++)
		r = span_map(pool, &made->spans[i]);
	if (r < 0)
		reservation_free(made);
	else
		*reservation = made;
	return r;
}

int reservation_adopt(struct sleep_pool *pool, void *base, size_t size,
		      struct reservation **reservation)
{
	*reservation = cut_up(pool, base, size, true);
	return *reservation ? 0 : error_no_memory();
}

void reservation_free(struct reservation *reservation)
{
	struct sleep_pool *pool;

	if (!reservation)
		return;
	pool = reservation->pool;
	for (size_t i = 0; i < reservation->count; i++) {
		span_drop_copy(pool, &reservation->spans[i]);
		device_report(pool->device, span_unmap(pool, &reservation->spans[i]));
	}
	if (!reservation->spans->is_adopted)
		device_report(pool->device, BACKEND(pool->device, space_free, reservation->base,
						    reservation->size));
	suballocator_remove(&reservation->map);
	list_remove(&reservation->entry);
	free(reservation);
}
