/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/assembly.h"

#include "lib/base/text.h"
#include "lib/mover/chunk/box-copy.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/fetch.h"
#include "lib/mover/region/hold.h"
#include "sysfs-probe/headroom.h"

static bool is_any(struct chunk *chunk, const void *data)
{
	return true;
}

int view_pack_chunks(const struct gputopo_view *view)
{
	const bool is_range = view->request.range.length && !view->region->is_tiled;
	struct chunks chunks;
	int r = 0;

	if (!view->mapping || !view->mapping->replicas->packed || view_is_writing(view))
		return 0;
	chunks = (is_range ? chunks_touched : chunks_covered)(view->region, &view->request.box);
	chunk_foreach (chunk, chunks) {
		if (r < 0 || !chunk_should_pack(chunk))
			continue;
		read_ahead_in(chunks, chunk, is_any, NULL);
		RETRY(view->region->manager, r,
		      replica_pack_source(mapping_replica(view->mapping, chunk), 0,
					  &blocking_event));
	}
	return r;
}

static bool view_should_unpack(const struct gputopo_view *view, struct chunks touched)
{
	bool has_packed = false;

	if (!view->mapping || !view->mapping->replicas->packed ||
	    view->mapping->has_fixed_address || view_is_writing(view) ||
	    view->request.flags & GPUTOPO_STRICT)
		return false;
	chunk_foreach (chunk, touched) {
		/* A view that is being written must be the same memory as this one. */
		if (chunk_is_being_written(chunk))
			return false;
		has_packed |= replica_to_read(mapping_replica(view->mapping, chunk))->is_packed;
	}
	return has_packed;
}

/* Returns the box of the view's copy, which starts where the codec can. */
static struct box view_unpacked_box(const struct gputopo_view *view)
{
	struct box box = view->request.box;

	box.from[0] -= box.from[0] % PACKING_TILE;
	return box;
}

static int queue_unpacking(const struct gputopo_view *view, struct replica *packed)
{
	struct region_manager *manager = view->region->manager;
	const struct chunk *chunk = packed->chunk;
	const struct box whole = view_unpacked_box(view), part = box_common(&whole, &chunk->box);
	const struct range range = { part.from[0] - chunk->box.from[0], box_size(&part) };
	const struct place to = area_at(&view->area, part.from);
	int r = packed_replica_unpack(packed, view->queue, range, place_address(&to));

	if (r < 0)
		return r;
	return manager_fence(manager, view->queue, &packed->uses.reads, &chunk->box);
}

/* Queues one chunk's part of the copy. Returns 1 if that has to come from plain bytes instead. */
static int view_unpack_chunk(const struct gputopo_view *view, struct chunk *chunk)
{
	struct replica *packed = replica_to_read(mapping_replica(view->mapping, chunk));
	int r;

	if (!packed->is_packed)
		return 1;
	replica_hold(packed);
	RETRY(view->region->manager, r,
	      fetch_on_demand(packed, view->queue, false, &blocking_event));
	if (r == -ENOSPC || r == -ENOMEM)
		r = 1;
	else if (r == 0)
		r = queue_unpacking(view, packed);
	replica_let_go(packed);
	return r;
}

/* A view is the region's own memory if that moves no more than this part of its size besides. */
#define EXCESS_PART 4
#define HOST_ALIGNMENT 64
/* Asking how much memory is left takes longer than a smaller copy. */
#define CLAIM_FROM (16 * MIB)

/* Returns whether the view's bytes lie in one piece of the region's memory. */
static bool is_reachable(const struct gputopo_view *view, struct chunks touched)
{
	const struct request *request = &view->request;
	struct area tile;

	if (view->mapping ? view->mapping->space != NULL : !view->region->file)
		return true;
	if (touched.first != touched.last)
		return false;
	tile = area_packed((struct place){ NULL }, &touched.first->box);
	return !request->range.length ||
	       area_reach(&tile, &request->box) == box_size(&request->box);
}

/*
 * Returns whether holding the chunk would move all of it, now or when another side next wants it.
 */
static bool would_move(const struct gputopo_view *view, const struct chunk *chunk)
{
	if (view->mapping)
		return mapping_replica(view->mapping, chunk)->state != REPLICA_VALID;
	replica_foreach (replica, chunk)
		if (replica->state == REPLICA_VALID && request_writes(&view->request, chunk))
			return true;
	return !chunk_is_on_host(chunk);
}

static bool is_frugal(const struct gputopo_view *view, struct chunks touched)
{
	size_t excess = 0;

	chunk_foreach (chunk, touched) {
		const struct box part = box_common(&chunk->box, &view->request.box);

		if (!chunks_have(view->whole, chunk) && would_move(view, chunk))
			excess += chunk->size - box_size(&part);
	}
	return excess <= box_size(&view->request.box) / EXCESS_PART;
}

static const struct chunk *find_contested(const struct gputopo_view *view, struct chunks touched)
{
	chunk_foreach (chunk, touched)
		if (view_find_conflict(view, chunk))
			return chunk;
	return NULL;
}

/* A range of a region without a shape holds whole chunks. */
static int place_range(struct gputopo_view *view, struct chunks touched)
{
	const struct chunk *contested = find_contested(view, touched);

	if (contested)
		return error_set(
			-EBUSY,
			"%s holds a view of the chunk of %s at offset %zu, and one of the two would write it; release that view first",
			view_find_conflict(view, contested), SIZE_TEXT(view->region->chunk_size),
			contested->box.from[0]);
	view->whole = touched;
	view->is_unpacked = view_should_unpack(view, touched);
	view->is_copy = view->is_unpacked || !is_reachable(view, touched);
	if (!view->is_copy || (view->mapping && !view->is_unpacked))
		view->held = touched;
	return view->region->copies ? view_check_overlap(view) : 0;
}

static int place_box(struct gputopo_view *view, struct chunks touched)
{
	const bool is_strict = view->request.flags & GPUTOPO_STRICT;
	const struct chunk *contested;
	int r = view_check_overlap(view);

	if (r < 0)
		return r;
	contested = find_contested(view, touched);
	view->whole = is_strict ? touched : chunks_covered(view->region, &view->request.box);
	view->is_copy = contested || !is_reachable(view, touched) || !is_frugal(view, touched);
	if (!view->is_copy)
		view->held = touched;
	if (!view->is_copy || !is_strict)
		return 0;
	if (contested)
		return error_set(
			-ENOTSUP,
			"%s holds another box of the same tile, so this view would be a copy; release that, or drop GPUTOPO_STRICT",
			view_find_conflict(view, contested));
	return error_set(
		-ENOTSUP,
		"the box and its halo lie in more than one tile, so this view would be a copy; choose tiles that hold them, or drop GPUTOPO_STRICT");
}

int view_choose_place(struct gputopo_view *view, struct chunks touched)
{
	int r = view->request.range.length && !view->region->is_tiled ? place_range(view, touched) :
									place_box(view, touched);

	return r < 0 ? r : view_check_lost_updates(view);
}

static int allocate_on_host(struct gputopo_view *view, size_t size)
{
	int r = size >= CLAIM_FROM ? headroom_claim(size) : 0;

	if (r < 0)
		return r;
	if (size >= CLAIM_FROM)
		headroom_settle(size);
	view->area.start.memory = aligned_alloc(HOST_ALIGNMENT, round_up(size, HOST_ALIGNMENT));
	return view->area.start.memory ? 0 : error_no_memory();
}

int view_allocate(struct gputopo_view *view)
{
	const struct box box = view->is_unpacked ? view_unpacked_box(view) : view->request.box;
	const size_t size = box_size(&box);
	MANAGER_UNLOCKED(view->region->manager);
	int r;

	view->area = area_packed((struct place){ view_device(view) }, &box);
	if (!view->queue)
		return allocate_on_host(view, size);
	/* A slab of the pool's own choice could be many times the budget's room for this. */
	r = view->is_unpacked ?
		    pool_take_as_requested(
			    pools_of(view->queue->device)->on_device,
			    (struct block_request){ size, .queue = view->queue, .slab_size = size },
			    &view->buffer) :
		    -ENOMEM;
	if (r == -ENOMEM)
		r = gputopo_buffer_new(view->queue, size, 0, &view->buffer);
	if (r < 0)
		return r;
	view->area.start.memory = gputopo_buffer_get_pointer(view->buffer);
	return view->area.start.memory ? 0 : -EIO;
}

/*
 * A tile that stays on the device spares its next users the link. Without room it is just copied.
 */
static int gather_through_replica(struct gputopo_view *view, struct box_copy *copy,
				  struct chunk *chunk)
{
	struct replica *replica = mapping_replica(view->mapping, chunk);
	const struct box part = box_common(&chunk->box, &view->request.box);
	int r;

	if (view_find_conflict(&(struct gputopo_view){ .queue = view->queue }, chunk))
		return box_copy_run(copy, &part);
	replica_hold(replica);
	RETRY(view->region->manager, r,
	      fetch_on_demand(replica, view->queue, false, &blocking_event));
	if (r == 0 || r == -ENOMEM || (r == -ENOSPC && replica->state == REPLICA_ABSENT))
		r = box_copy_run(copy, &part);
	replica_let_go(replica);
	return r;
}

static int gather(struct gputopo_view *view)
{
	const struct box *box = &view->request.box;
	const struct chunks touched = chunks_touched(view->region, box);
	struct box_copy copy = { view->region, view->queue, view->area };
	int r = 0;

	if (!view->mapping || view->held.first || !view->whole.first)
		return box_copy_run(&copy, box);
	chunk_foreach (chunk, touched) {
		const struct box part = box_common(&chunk->box, box);

		if (r < 0)
			break;
		r = view->is_unpacked ? view_unpack_chunk(view, chunk) : 1;
		if (r > 0)
			r = chunks_have(view->whole, chunk) ?
				    gather_through_replica(view, &copy, chunk) :
				    box_copy_run(&copy, &part);
	}
	return r;
}

static struct area own_area(const struct gputopo_view *view)
{
	return view->mapping ?
		       replica_area(mapping_replica(view->mapping, view->held.first), NULL) :
		       chunk_host_area(view->held.first);
}

int view_locate(struct gputopo_view *view)
{
	const struct request *request = &view->request;
	struct place first;

	if (!view->is_copy)
		view->area = own_area(view);
	first = area_at(&view->area,
			request->range.length && view->region->is_tiled ?
				layout_first_box(&view->region->layout, request->range).from :
				request->core.from);
	if (view->mapping && view->queue->device->backend->has_handles) {
		view->memory = first.memory;
		view->offset = first.offset;
	} else {
		view->memory = place_address(&first);
	}
	return view->is_copy && request->flags & GPUTOPO_READ ? gather(view) : 0;
}

int view_put_back(const struct gputopo_view *view)
{
	struct box_copy copy = { view->region,
				 view->queue,
				 view->area,
				 true,
				 view->whole.first ? view->mapping : NULL,
				 true };
	struct box boxes[BOXES_IN_RANGE];
	size_t count;
	int r = 0;

	if (!view->is_copy || !view_is_writing(view))
		return 0;
	count = view_written_boxes(view, boxes);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = box_copy_run(&copy, &boxes[i]);
	return r;
}

void view_free(struct gputopo_view *view)
{
	if (view->buffer)
		gputopo_buffer_free(view->buffer, view->queue);
	else if (view->is_copy && !view->mapping)
		free(view->area.start.memory);
	free(view);
}
