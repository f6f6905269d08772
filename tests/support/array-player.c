/* SPDX-License-Identifier: MIT */
/*
 * What is read is checked only later, and what is written is never waited for, so a missing wait in
 * the library shows as a wrong byte.
 */
#include "tests/support/array-player.h"

#include <errno.h>
#include <stdio.h>

#define QUEUES_EACH 2
#define END_BYTES MIB
#define READS_MAX 16
#define RESIDENT_RUN 300

/* The other ends of copies. One for each device's buffer follows these. */
enum { PAGEABLE, PINNED, BUFFERS };

/* The first half is noise to write. Reads go to the second, which must then equal what is wanted.
 */
struct end {
	struct gputopo_place place;
	char *wanted;
	size_t used;
};

struct read {
	struct end *end;
	size_t offset, size;
	unsigned int step;
};

struct player {
	struct round *round;
	const struct array_mix *mix;
	const struct gputopo_shape *shape;
	unsigned int state, step;
	bool is_alone;

	struct gputopo_queue *queues[QUEUES_EACH * ARRAY_MIX_DEVICES];
	struct end ends[BUFFERS + ARRAY_MIX_DEVICES];
	struct read reads[READS_MAX];
	size_t read_count;

	struct gputopo_box part; /* that steps keep within */
	const struct gputopo_box *focus; /* that they keep near; or NULL */
	struct array *array, *held_for_writing;
	bool is_nested;
	struct gputopo_view *retired; /* until the next one is */

	char path[PATH_MAX];
	struct gputopo_checkpoint *checkpoint;
	struct array *saved_array;
	struct gputopo_box saved_part;
	char *saved;
};

static void take_step(struct player *player);

static size_t below(struct player *player, size_t limit)
{
	return random_below(&player->state, limit);
}

/* Every third step retires it instead, which must look the same to all later steps. */
static void end_view(struct player *player, struct gputopo_view *view)
{
	if (player->step % 3 == 0) {
		struct gputopo_view *before = player->retired;

		INSIST(player->mix, gputopo_view_retire(view));
		player->retired = view;
		view = before;
	}
	INSIST(player->mix, gputopo_view_release(view));
}

/* A view is held beside the player's part. */
static void flush_context(const struct player *player)
{
	const struct array *array = player->array;
	AUTO_FREE char *stored = NULL;

	MUST(gputopo_flush(player->mix->context) == 0);
	if (array->storage == IN_LIBRARY)
		return;
	stored = array_stored(array);
	MUST(array_agrees(array, &player->part, stored, array->plain));
}

static size_t queue_count(const struct player *player)
{
	return QUEUES_EACH * player->mix->device_count;
}

/* 0 for the host. */
static size_t side_of(const struct player *player, const struct gputopo_queue *queue)
{
	for (size_t i = 0; i < queue_count(player); i++)
		if (player->queues[i] == queue)
			return 1 + i / QUEUES_EACH;
	return 0;
}

static struct gputopo_queue *any_queue(struct player *player)
{
	return player->queues[below(player, queue_count(player))];
}

static struct gputopo_queue *any_side(struct player *player)
{
	return below(player, 4) ? any_queue(player) : NULL;
}

static void note(struct player *player, const char *what, const struct gputopo_queue *queue,
		 const struct gputopo_box *box, unsigned int flags)
{
	int used = snprintf(doing, sizeof(doing),
			    "seed %u, step %u: %s of array %td, side %zu, flags %#x,",
			    player->round->seed, player->step, what,
			    player->array - player->round->arrays, side_of(player, queue), flags);

	for (int i = 0; i < player->shape->dimensions; i++)
		used += snprintf(doing + used, sizeof(doing) - (size_t)used, " %zu+%zu~%zu",
				 box->start[i], box->count[i], box->halo[i]);
	if (getenv("MIX_TRACE"))
		fprintf(stderr, "%d: %s\n", gettid(), doing);
}

static void check_read(struct player *player, const struct read *read)
{
	struct gputopo_place place = read->end->place;
	char *seen = place.host;

	if (place.buffer) {
		AUTO_FREE char *copy = malloc(read->size);

		MUST(copy);
		INSIST(player->mix, gputopo_download(*player->queues, copy, place.buffer,
						     read->offset, read->size, 0, NULL));
		INSIST(player->mix, gputopo_queue_finish(*player->queues));
		if (memcmp(copy, read->end->wanted + read->offset, read->size) == 0)
			return;
	} else if (memcmp(seen + read->offset, read->end->wanted + read->offset, read->size) == 0) {
		return;
	}
	snprintf(doing, sizeof(doing), "seed %u, step %u of thread %d", player->round->seed,
		 read->step, gettid());
	give_up(__FILE__, __LINE__, "the bytes that were to be read");
}

static void settle(struct player *player)
{
	for (size_t i = 0; i < queue_count(player); i++)
		INSIST(player->mix, gputopo_queue_finish(player->queues[i]));
	for (size_t i = 0; i < player->read_count; i++) {
		check_read(player, &player->reads[i]);
		player->reads[i].end->used = 0;
	}
	player->read_count = 0;
}

/* A kernel's stand-in must not block, so it has pinned memory. */
static struct end *end_for(struct player *player, const struct gputopo_queue *queue, bool is_view)
{
	return &player->ends[is_view ? PINNED :
			     queue   ? below(player, BUFFERS + player->mix->device_count) :
				       below(player, BUFFERS)];
}

static struct box_memory in_model(const struct end *end, struct box_memory memory)
{
	memory.place.buffer = NULL;
	memory.place.host = end->wanted;
	return memory;
}

/* Room for a read of that box, and a note of what it must give. */
static struct box_memory expect(struct player *player, struct end *end,
				const struct gputopo_shape *shape, const struct gputopo_box *box,
				size_t gap)
{
	struct box_memory to = box_packed(shape, box, end->place, gap);
	const size_t lead = below(player, 2) * below(player, 9);
	const size_t size = lead + box_span(shape, box, &to) + 8;

	if (player->read_count == READS_MAX || end->used + size > END_BYTES / 2)
		settle(player);
	MUST(size <= END_BYTES / 2);
	player->reads[player->read_count++] =
		(struct read){ end, END_BYTES / 2 + end->used, size, player->step };
	to.place.offset = END_BYTES / 2 + end->used + lead;
	end->used += round_up(size, 16);
	box_copy(shape, box, in_model(end, to), box_within(shape, box, player->array->plain));
	return to;
}

/* Noise for a write of that box, which the plain array gets now. */
static struct box_memory provide(struct player *player, const struct end *end,
				 const struct gputopo_shape *shape, const struct gputopo_box *box,
				 size_t gap)
{
	struct box_memory from = box_packed(shape, box, end->place, gap);

	MUST(box_span(shape, box, &from) < END_BYTES / 2);
	from.place.offset = below(player, END_BYTES / 2 - box_span(shape, box, &from));
	box_copy(shape, box, box_within(shape, box, player->array->plain), in_model(end, from));
	return from;
}

static size_t tile_length(const struct player *player, int i)
{
	const size_t tile = player->array->has_shape ? player->array->shape.tile[i] : PLAIN_CHUNK;

	return tile ? tile : player->shape->extent[i];
}

/* From start to end, or the nearest to that within the part. */
static void set_within_part(const struct player *player, struct gputopo_box *box, int i,
			    size_t start, size_t end)
{
	const size_t first = player->part.start[i], last = first + player->part.count[i] - 1;

	box->start[i] = min_size(max_size(start, first), last);
	box->count[i] = min_size(max_size(end, box->start[i] + 1), last + 1) - box->start[i];
}

static void shrink_to(struct player *player, struct gputopo_box *box, size_t bytes)
{
	for (;;) {
		const struct gputopo_box grown = box_grown(player->shape, box);
		const size_t i = below(player, (size_t)player->shape->dimensions);

		if (box_bytes(player->shape, &grown) <= bytes)
			return;
		box->count[i] = divide_up(box->count[i], 2);
	}
}

enum cut { WHOLE_TILE, IN_TILE, ACROSS_TILES, THIN, ANYWHERE, CUTS };

static struct gputopo_box box_cut(struct player *player, enum cut cut)
{
	const struct gputopo_box *near = player->focus ? player->focus : &player->part;
	struct gputopo_box box = { { SIZE_MAX, SIZE_MAX, SIZE_MAX }, { 0 }, { 0, 7, SIZE_MAX } };

	for (int i = 0; i < player->shape->dimensions; i++) {
		const size_t tile = tile_length(player, i), reach = min_size(tile, BOX_MAX);
		const size_t at = near->start[i] + below(player, near->count[i]);
		size_t start = at / tile * tile, end = start + tile;

		switch (cut == CUTS ? below(player, CUTS) : cut) {
		case IN_TILE:
			start = at - below(player, min_size(at - start, reach) + 1);
			end = at + 1 + below(player, end - at);
			break;
		case ACROSS_TILES:
			start = end - 1 - below(player, reach / 2 + 1) % end;
			end += 1 + below(player, 2 * reach);
			break;
		case THIN:
			start = at;
			end = at + 1 + below(player, 2);
			break;
		case ANYWHERE:
			start = below(player, 2) ? 0 : at;
			end = start + 1 + below(player, 2 * player->shape->extent[i]);
			break;
		default:
			break;
		}
		set_within_part(player, &box, i, start, end);
		box.halo[i] = 0;
	}
	shrink_to(player, &box, cut == WHOLE_TILE ? TILE_MAX : BOX_MAX);
	return box;
}

static struct gputopo_box any_box(struct player *player)
{
	return box_cut(player, below(player, 4) ? CUTS : WHOLE_TILE);
}

/* It may reach past the array's edge, but not into another's part. */
static void add_halo(struct player *player, struct gputopo_box *box)
{
	for (int i = 0; i < player->shape->dimensions; i++) {
		const size_t first = player->part.start[i], end = first + player->part.count[i];

		box->halo[i] = below(player, 4);
		if (first)
			box->halo[i] = min_size(box->halo[i], box->start[i] - first);
		if (end < player->shape->extent[i])
			box->halo[i] = min_size(box->halo[i], end - box->start[i] - box->count[i]);
	}
	shrink_to(player, box, TILE_MAX);
}

static unsigned int any_access(struct player *player)
{
	static const unsigned int accesses[] = { GPUTOPO_READ, GPUTOPO_READ, GPUTOPO_WRITE,
						 GPUTOPO_READ | GPUTOPO_WRITE,
						 GPUTOPO_WRITE | GPUTOPO_DISCARD };

	return accesses[below(player, ARRAY_SIZE(accesses))];
}

/* Without GPUTOPO_DISCARD it may write only some of the box, and the rest must stay. */
static void run_kernel(struct player *player, struct gputopo_view *view,
		       struct gputopo_queue *queue, const struct gputopo_shape *shape,
		       struct gputopo_box box, unsigned int flags)
{
	const struct gputopo_box grown = box_grown(shape, &box);
	struct end *end = end_for(player, queue, true);
	struct box_memory memory;

	if (flags & GPUTOPO_READ) {
		memory = expect(player, end, shape, &grown, 0);
		INSIST(player->mix, view_read(view, queue, shape, &box, memory));
	}
	if (!(flags & GPUTOPO_WRITE))
		return;
	if (!(flags & GPUTOPO_DISCARD) && below(player, 2)) {
		const size_t i = below(player, (size_t)shape->dimensions);

		box.count[i] = 1 + below(player, box.count[i]);
	}
	memory = provide(player, end, shape, &box, 0);
	INSIST(player->mix, view_write(view, queue, shape, &box, memory));
}

static struct gputopo_view *acquire(struct player *player, struct gputopo_queue *queue,
				    const struct gputopo_box *box, unsigned int flags)
{
	struct gputopo_view *view = NULL;

	INSIST(player->mix,
	       gputopo_region_acquire_box(player->array->region, queue, box, flags, &view));
	return view;
}

static void use_box(struct player *player, struct gputopo_queue *queue,
		    const struct gputopo_box *box, unsigned int flags)
{
	struct gputopo_view *view;

	note(player, "box view", queue, box, flags);
	view = acquire(player, queue, box, flags);
	MUST(!(flags & GPUTOPO_STRICT) || !gputopo_view_is_copy(view));
	run_kernel(player, view, queue, player->shape, *box, flags);
	end_view(player, view);
}

static void box_view(struct player *player)
{
	const unsigned int flags = any_access(player);
	struct gputopo_box box = any_box(player);

	if (!(flags & GPUTOPO_DISCARD) && below(player, 2))
		add_halo(player, &box);
	use_box(player, any_side(player), &box, flags);
}

/* Only where no other view can be in the way of the whole tile. */
static void strict_view(struct player *player)
{
	const struct gputopo_box box = box_cut(player, IN_TILE);

	use_box(player, any_side(player), &box,
		any_access(player) | (player->is_alone && !player->is_nested ? GPUTOPO_STRICT : 0));
}

/* A range is a box of this. */
static struct gputopo_shape as_bytes(const struct player *player)
{
	return (struct gputopo_shape){ 1, .element_size = 1, .extent = { player->array->size } };
}

/* Fails unless the part is one stretch of bytes. */
static bool choose_range(struct player *player, struct gputopo_box *range)
{
	const struct gputopo_shape *shape = player->shape;
	const struct gputopo_box near = any_box(player);
	const struct box_memory part = box_within(shape, &player->part, NULL);
	const size_t size = box_bytes(shape, &player->part), end = part.place.offset + size;
	const size_t at =
		box_within(shape, &near, NULL).place.offset + below(player, shape->element_size);

	if (box_span(shape, &player->part, &part) != size)
		return false;
	*range = (struct gputopo_box){
		{ at }, { 1 + below(player, min_size(end - at, BOX_MAX >> below(player, 10))) }
	};
	return true;
}

static void range_view(struct player *player)
{
	const struct gputopo_shape bytes = as_bytes(player);
	struct gputopo_queue *queue = any_side(player);
	const unsigned int flags = any_access(player);
	struct gputopo_view *view = NULL;
	struct gputopo_box range;

	if (!choose_range(player, &range))
		return;
	note(player, "range view", queue, &range, flags);
	INSIST(player->mix, gputopo_region_acquire(player->array->region, queue, *range.start,
						   *range.count, flags, &view));
	run_kernel(player, view, queue, &bytes, range, flags);
	end_view(player, view);
}

/* A read is checked as soon as it is said to be done. */
static void await_copy(struct player *player, const struct gputopo_queue *queue,
		       struct gputopo_event *event, bool writes)
{
	if (event)
		INSIST(player->mix, gputopo_event_wait(event));
	gputopo_event_free(event);
	if (!writes && (event || !queue))
		check_read(player, &player->reads[player->read_count - 1]);
}

static void range_copy(struct player *player)
{
	const struct gputopo_shape bytes = as_bytes(player);
	struct gputopo_queue *queue = any_side(player);
	struct gputopo_event *event = NULL, **wanted = queue && !below(player, 4) ? &event : NULL;
	struct end *end = end_for(player, queue, false);
	const bool writes = below(player, 2);
	struct gputopo_place place;
	struct gputopo_box range;

	if (!choose_range(player, &range))
		return;
	note(player, writes ? "range write" : "range read", queue, &range,
	     (unsigned int)(end - player->ends));
	place = (writes ? provide(player, end, &bytes, &range, 0) :
			  expect(player, end, &bytes, &range, 0))
			.place;
	INSIST(player->mix,
	       (writes ? gputopo_region_write : gputopo_region_read)(
		       player->array->region, queue, *range.start, *range.count, place, 0, wanted));
	await_copy(player, queue, event, writes);
}

static void copy_box(struct player *player)
{
	const struct gputopo_box box = any_box(player);
	const size_t gap = box.count[shape_dimension(player->shape, 0)] < 4 ? 0 : below(player, 3);
	struct gputopo_queue *queue = any_side(player);
	struct gputopo_event *event = NULL, **wanted = queue && !below(player, 4) ? &event : NULL;
	struct end *end = end_for(player, queue, false);
	const bool writes = below(player, 2);
	struct box_memory memory;

	note(player, writes ? "box write" : "box read", queue, &box,
	     (unsigned int)(end - player->ends));
	memory = writes ? provide(player, end, player->shape, &box, gap) :
			  expect(player, end, player->shape, &box, gap);
	INSIST(player->mix, (writes ? gputopo_region_write_box : gputopo_region_read_box)(
				    player->array->region, queue, &box, memory.place,
				    gap || below(player, 2) ? memory.strides : NULL, 0, wanted));
	await_copy(player, queue, event, writes);
}

static void copy_between(struct player *player)
{
	struct array *source = &player->round->arrays[below(player, 2)];
	const struct gputopo_box to = any_box(player);
	struct gputopo_queue *queue = any_side(player);
	struct gputopo_event *event = NULL, **wanted = queue && !below(player, 4) ? &event : NULL;
	bool overlaps = source == player->array;
	struct gputopo_box from = to;

	for (int i = 0; i < player->shape->dimensions; i++) {
		from.start[i] = player->part.start[i] +
				below(player, player->part.count[i] - to.count[i] + 1);
		overlaps &= ranges_overlap(from.start[i], to.start[i], to.count[i]);
	}
	if (overlaps)
		return;
	note(player, source == player->array ? "copy within" : "copy into", queue, &to, 0);
	INSIST(player->mix, gputopo_region_copy_box(queue, player->array->region, &to,
						    source->region, &from, 0, wanted));
	box_copy(player->shape, &to, box_within(player->shape, &to, player->array->plain),
		 box_within(player->shape, &from, source->plain));
	await_copy(player, queue, event, true);
}

static void prefetch(struct player *player)
{
	static const unsigned int priorities[] = { 0, GPUTOPO_PRIORITY_LOW, GPUTOPO_PRIORITY_HIGH };
	static const unsigned int hints[] = { 0, GPUTOPO_HINT_READ_ONCE, GPUTOPO_HINT_READ_MOSTLY,
					      GPUTOPO_HINT_WRITE_MOSTLY };
	const unsigned int flags = priorities[below(player, ARRAY_SIZE(priorities))] |
				   hints[below(player, ARRAY_SIZE(hints))];
	struct gputopo_region *region = player->array->region;
	struct gputopo_queue *queue = any_queue(player);
	const struct gputopo_box box = any_box(player);
	const size_t at = below(player, player->array->size);

	note(player, "prefetch", queue, &box, flags);
	if (below(player, 4))
		INSIST(player->mix, gputopo_region_prefetch_box(region, queue, &box, flags));
	else
		INSIST(player->mix,
		       gputopo_region_prefetch(region, queue, at,
					       1 + below(player, player->array->size - at), flags));
}

/* Tile after tile, for the predictor to act on. */
static void sweep(struct player *player)
{
	const int i = (int)below(player, (size_t)player->shape->dimensions);
	const size_t end = player->part.start[i] + player->part.count[i];
	const unsigned int flags = any_access(player);
	struct gputopo_box box = box_cut(player, WHOLE_TILE);
	struct gputopo_queue *queue = any_side(player);

	for (size_t left = 8; left && box.start[i] + box.count[i] <= end; left--) {
		use_box(player, queue, &box, flags);
		box.start[i] += tile_length(player, i);
	}
}

/* So many hits in a row that acquires take their fast path, and then anything on the same bytes. */
static void stay_resident(struct player *player)
{
	const struct gputopo_box box = box_cut(player, WHOLE_TILE);
	struct gputopo_queue *queue = any_queue(player);
	const unsigned int flags = GPUTOPO_READ | (below(player, 3) ? GPUTOPO_WRITE : 0);
	struct array *array = player->array;

	player->is_nested = true;
	player->focus = &box;
	for (size_t i = 0; i < 2; i++) {
		note(player, "resident run", queue, &box, flags);
		for (size_t hit = 0; hit < RESIDENT_RUN; hit++) {
			struct gputopo_view *view = acquire(player, queue, &box, flags);

			INSIST(player->mix, gputopo_view_release(view));
		}
		use_box(player, queue, &box, flags);
		take_step(player);
		player->array = array;
		use_box(player, queue, &box, flags);
	}
	player->focus = NULL;
	player->is_nested = false;
}

/* Whoever would write what the view has, or read what it writes, is refused. */
static void try_to_intrude(struct player *player, const struct gputopo_queue *holder,
			   const struct gputopo_box *box, unsigned int flags)
{
	struct gputopo_box corner = box_grown(player->shape, box);
	struct gputopo_queue *queue = holder ? NULL : any_queue(player);
	struct gputopo_region *region = player->array->region;
	struct gputopo_view *view;

	for (int i = 0; i < player->shape->dimensions; i++) {
		corner.start[i] += below(player, 2) * (corner.count[i] - 1);
		corner.count[i] = 1;
	}
	note(player, "intrusion", queue, &corner, flags);
	MUST(gputopo_region_acquire_box(region, queue, &corner,
					flags & GPUTOPO_WRITE ? GPUTOPO_READ : GPUTOPO_WRITE,
					&view) == -EBUSY);
	MUST(gputopo_region_write_box(region, any_side(player), &corner, player->ends->place, NULL,
				      0, NULL) == -EBUSY);
}

/* The part is cut in two. A view is held on one side of the cut, and steps go on at the other. */
static void hold_beside(struct player *player)
{
	const struct gputopo_box part = player->part, near = box_cut(player, IN_TILE);
	const size_t i = below(player, (size_t)player->shape->dimensions);
	const size_t cut = near.start[i] / player->round->grain * player->round->grain;
	const unsigned int flags = any_access(player);
	struct gputopo_queue *queue = any_side(player);
	struct array *array = player->array;
	const bool runs_first = below(player, 2);
	struct gputopo_view *view;
	struct gputopo_box box;

	if (cut <= part.start[i] || !array->has_shape)
		return;
	player->focus = &near;
	player->part.start[i] = cut;
	player->part.count[i] -= cut - part.start[i];
	box = any_box(player);
	if (!(flags & GPUTOPO_DISCARD) && below(player, 2))
		add_halo(player, &box);
	note(player, "hold", queue, &box, flags);
	view = acquire(player, queue, &box, flags);
	if (runs_first)
		run_kernel(player, view, queue, player->shape, box, flags);
	if (!player->mix->inject_fault)
		try_to_intrude(player, queue, &box, flags);

	player->part = part;
	player->part.count[i] = cut - part.start[i];
	player->is_nested = true;
	player->held_for_writing = flags & GPUTOPO_WRITE ? array : NULL;
	for (size_t left = 4; left; left--)
		take_step(player);
	player->array = array;
	/* The flush would meet other threads' views, and could not save what this one discarded. */
	if (player->is_alone && !player->mix->room_for_others && !(flags & GPUTOPO_DISCARD) &&
	    !player->mix->inject_fault)
		flush_context(player);
	note(player, "end of hold", queue, &box, flags);
	if (!runs_first)
		run_kernel(player, view, queue, player->shape, box, flags);
	INSIST(player->mix, gputopo_view_release(view));
	player->part = part;
	player->focus = NULL;
	player->held_for_writing = NULL;
	player->is_nested = false;
}

/* Another thread's view or checkpoint may be in the way, and one's own must be. */
static bool is_done(const struct player *player, int result)
{
	if (player->held_for_writing == player->array)
		MUST(result == -EBUSY || (result < 0 && player->mix->inject_fault));
	else
		MUST(result == 0 || (result == -EBUSY && !player->is_alone) ||
		     player->mix->inject_fault);
	return result == 0;
}

static void flush(struct player *player)
{
	struct array *array = player->array;
	AUTO_FREE char *stored = NULL;

	note(player, "flush", NULL, &player->part, 0);
	/* Wrapped memory may be looked at only while the library has no cause to touch it. */
	if (!is_done(player, gputopo_region_flush(array->region)) || array->storage == IN_LIBRARY ||
	    (array->storage == IN_WRAPPED && !player->is_alone))
		return;
	stored = array_stored(array);
	MUST(array_agrees(array, &player->part, stored, array->plain));
}

static void end_checkpoint(struct player *player, bool may_restore)
{
	struct array *array = player->saved_array;
	const struct gputopo_box whole = shape_whole(player->shape);
	AUTO_FREE char *wanted = steal(&player->saved), *saved = NULL;

	note(player, "end of checkpoint", NULL, &player->saved_part, 0);
	if (gputopo_checkpoint_free(steal(&player->checkpoint)) < 0) {
		MUST(player->mix->inject_fault);
		return;
	}
	saved = array_saved(array, player->path);
	MUST(saved && array_agrees(array, &player->saved_part, saved, wanted));
	if (!may_restore)
		return;
	note(player, "restore", NULL, &whole, 0);
	INSIST(player->mix, gputopo_region_restore(player->array->region, player->path));
	memcpy(player->array->plain, saved, array->size);
}

/* It runs until the next such step. */
static void checkpoint(struct player *player)
{
	const struct gputopo_box *part = &player->part;
	struct array *array = player->array;

	if (player->checkpoint) {
		end_checkpoint(player, player->is_alone && below(player, 2) &&
					       (!player->is_nested ||
						box_bytes(player->shape, part) == array->size));
		return;
	}
	note(player, "checkpoint", NULL, part, 0);
	if (!is_done(player, gputopo_region_checkpoint(array->region, player->path, 0,
						       &player->checkpoint)))
		return;
	player->saved_array = array;
	player->saved_part = *part;
	player->saved = malloc(array->size);
	MUST(player->saved);
	box_copy(player->shape, part, box_within(player->shape, part, player->saved),
		 box_within(player->shape, part, array->plain));
}

static void change_budgets(struct player *player)
{
	note(player, "budgets", NULL, &player->part, 0);
	round_set_budgets(player->round, &player->state);
}

static void pause_briefly(void *data)
{
	usleep(2000);
}

static void stall_a_queue(struct player *player)
{
	struct gputopo_queue *queue = any_queue(player);

	INSIST(player->mix, gputopo_queue_call(queue, pause_briefly, NULL));
}

static void take_step(struct player *player)
{
	/* Those that take steps themselves come last. */
	static const struct {
		void (*take)(struct player *player);
		size_t weight;
	} steps[] = { { box_view, 24 },	  { strict_view, 4 },	 { range_view, 9 },
		      { range_copy, 9 },  { copy_box, 18 },	 { copy_between, 8 },
		      { prefetch, 5 },	  { sweep, 3 },		 { flush, 2 },
		      { checkpoint, 3 },  { change_budgets, 1 }, { stall_a_queue, 6 },
		      { hold_beside, 6 }, { stay_resident, 2 } };
	size_t total = 0, chosen = 0;

	for (size_t i = 0; i < ARRAY_SIZE(steps) - (player->is_nested ? 2 : 0); i++) {
		total += steps[i].weight;
		chosen = below(player, total) < steps[i].weight ? i : chosen;
	}
	if (player->mix->inject_fault)
		player->mix->inject_fault(&player->state);
	if (!player->is_nested)
		player->array = &player->round->arrays[below(player, 3) == 0];
	player->step++;
	steps[chosen].take(player);
}

static void open_ends(struct player *player)
{
	const struct array_mix *mix = player->mix;

	for (size_t i = 0; i < BUFFERS + mix->device_count; i++) {
		struct end *end = &player->ends[i];

		end->wanted = malloc(END_BYTES);
		MUST(end->wanted);
		fill_noise(end->wanted, END_BYTES, (unsigned int)below(player, RAND_MAX));
		if (i == PAGEABLE)
			end->place.host = malloc(END_BYTES);
		else if (i == PINNED)
			INSIST(mix, gputopo_host_alloc(mix->devices[mix->device_count - 1],
						       END_BYTES, 0, &end->place.host));
		else
			INSIST(mix, gputopo_buffer_new(player->queues[(i - BUFFERS) * QUEUES_EACH],
						       END_BYTES,
						       below(player, 4) ? 0 : GPUTOPO_ZERO_COPY,
						       &end->place.buffer));
		settle(player);
		INSIST(mix, gputopo_copy(*player->queues, end->place, gputopo_place_at(end->wanted),
					 END_BYTES, 0, NULL));
	}
	settle(player);
}

static void close_ends(struct player *player)
{
	const struct array_mix *mix = player->mix;

	free(player->ends[PAGEABLE].place.host);
	INSIST(mix, gputopo_host_free(mix->devices[mix->device_count - 1],
				      player->ends[PINNED].place.host, NULL));
	for (size_t i = 0; i < BUFFERS + mix->device_count; i++) {
		INSIST(mix, gputopo_buffer_free(player->ends[i].place.buffer, NULL));
		free(player->ends[i].wanted);
	}
}

void play_part(struct round *round, const struct gputopo_box *part, unsigned int seed)
{
	const struct array_mix *mix = round->mix;
	struct player player = { round, mix,	       &round->arrays->shape,
				 seed,	.part = *part, .array = round->arrays };

	player.is_alone = box_bytes(player.shape, part) == round->arrays->size;
	close(make_file(player.path, NULL));
	for (size_t i = 0; i < queue_count(&player); i++)
		INSIST(mix, gputopo_queue_new(mix->devices[i / QUEUES_EACH], 0, &player.queues[i]));
	open_ends(&player);
	while (player.step < mix->steps)
		take_step(&player);
	if (player.checkpoint)
		end_checkpoint(&player, false);
	INSIST(mix, gputopo_view_release(player.retired));
	settle(&player);
	close_ends(&player);
	/* A queue is gone even if its last wait failed. */
	for (size_t i = 0; i < queue_count(&player); i++)
		MUST(gputopo_queue_free(player.queues[i]) == 0 || mix->inject_fault);
	MUST(remove_checkpoint(player.path));
}
