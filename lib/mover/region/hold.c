/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/hold.h"

#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/region/check.h"

const char *view_find_conflict(const struct gputopo_view *view, const struct chunk *chunk)
{
	const bool writes = request_writes(&view->request, chunk);

	replica_foreach (replica, chunk)
		if (replica->scheduler->device != view_device(view) &&
		    (writes ? replica->views : replica->writers))
			return replica->scheduler->device->id;
	return view->queue && (writes ? chunk->views : chunk->writers) ? "the host" : NULL;
}

size_t view_written_boxes(const struct gputopo_view *view, struct box boxes[BOXES_IN_RANGE])
{
	if (view->request.range.length)
		return layout_split(&view->region->layout, view->request.range, boxes);
	boxes[0] = view->request.core;
	return 1;
}

static struct side_views *side_of(const struct gputopo_view *view)
{
	if (view->request.flags & VIEW_FOR_COPY)
		return &view->region->copies_running;
	return view->mapping ? &view->mapping->views : &view->region->host_views;
}

static struct box_tree *tree_of(const struct gputopo_view *view)
{
	return &side_of(view)->by_kind[!view_is_writing(view) ? VIEW_READER :
				       view->is_copy	      ? VIEW_WRITER_OF_COPY :
								VIEW_WRITER_IN_PLACE];
}

static bool has_conflict_on(const struct side_views *side, const struct gputopo_view *view)
{
	for (size_t kind = view_is_writing(view) ? VIEW_READER : VIEW_WRITER_IN_PLACE;
	     kind < VIEW_KINDS; kind++)
		if (box_tree_find(&side->by_kind[kind], &view->request.box, NULL, NULL))
			return true;
	return false;
}

static int check_side(const struct gputopo_view *view, const struct side_views *side,
		      const char *name)
{
	if (side == side_of(view) || !has_conflict_on(side, view))
		return 0;
	return error_set(
		-EBUSY,
		"%s holds a view of some of those bytes, and one of the two would write them; release that view first",
		name);
}

int view_check_overlap(const struct gputopo_view *view)
{
	const struct gputopo_region *region = view->region;
	int r;

	if (has_conflict_on(&region->copies_running, view))
		return error_set(
			-EBUSY,
			"some of those bytes are being copied, and one of the two would write them; do one after the other");
	r = check_side(view, &region->host_views, "the host");
	for (const struct device_mapping *mapping = region->mappings; mapping && r == 0;
	     mapping = mapping->next)
		r = check_side(view, &mapping->views, mapping->scheduler->device->id);
	return r;
}

static bool writes_in(struct box_node *node, const void *box)
{
	struct box boxes[BOXES_IN_RANGE];

	for (size_t i = view_written_boxes(container_of(node, struct gputopo_view, node), boxes);
	     i-- > 0;)
		if (boxes_overlap(&boxes[i], box))
			return true;
	return false;
}

int view_check_lost_updates(const struct gputopo_view *view)
{
	const struct box_tree *trees = side_of(view)->by_kind;
	struct box boxes[BOXES_IN_RANGE];

	if (!view_is_writing(view) || (!view->is_copy && !trees[VIEW_WRITER_OF_COPY].root))
		return 0;
	for (size_t i = view_written_boxes(view, boxes); i-- > 0;)
		if (box_tree_find(&trees[VIEW_WRITER_OF_COPY], &boxes[i], writes_in, &boxes[i]) ||
		    (view->is_copy &&
		     box_tree_find(&trees[VIEW_WRITER_IN_PLACE], &boxes[i], writes_in, &boxes[i])))
			return error_set(
				-EBUSY,
				"another view is held for writing some of those bytes, and one of the two is a copy, which would undo the other's writes; release that view first");
	return 0;
}

static void count_copy(const struct gputopo_view *view, bool held)
{
	struct cache *cache = view->mapping ? view->mapping->cache : &view->region->group->host;
	const size_t size = box_size(&view->request.box);

	if (view->mapping || view->region->file)
		cache_count_extra(cache, size, held);
	if (!view->is_unpacked)
		return;
	cache->unpacked_bytes += held ? size : -size;
	cache->unpacked_peak = max_size(cache->unpacked_peak, cache->unpacked_bytes);
}

void view_count(struct gputopo_view *view, bool held)
{
	const unsigned int one = held ? 1 : UINT_MAX;

	view_foreach (chunk, view) {
		struct replica *replica =
			view->mapping ? mapping_replica(view->mapping, chunk) : NULL;
		const unsigned int writer = request_writes(&view->request, chunk) ? one : 0;

		if (chunk->discarder == view)
			chunk->discarder = NULL;
		else if (!held && writer)
			chunk->discarder_hides_writes = true;
		if (replica) {
			replica->writers += writer;
			(held ? replica_hold : replica_let_go)(replica);
		} else if (!region_is_managed(view->region)) {
			chunk->writers += writer;
			chunk->views += one;
			host_page_touch(chunk);
		}
	}
	if (view->is_copy)
		count_copy(view, held);
	if (!view->held.first)
		view->region->copies += held ? 1 : SIZE_MAX;
	if (held) {
		list_append(&view->region->views, &view->entry);
		box_tree_add(tree_of(view), &view->node, &view->request.box);
	} else {
		list_remove(&view->entry);
		box_tree_remove(tree_of(view), &view->node);
	}
}

/* A halo is only read, so that a copy of it need not wait for the kernel. */
static bool only_reads_some(const struct request *request)
{
	return !(request->flags & GPUTOPO_WRITE) || !box_contains(&request->core, &request->box);
}

int view_fence(const struct gputopo_view *view)
{
	const struct request *request = &view->request;
	const bool reads = only_reads_some(request);
	AUTO_EVENT struct gputopo_event *event = NULL;
	int r = queue_record_all(view->queue, &event);

	view_foreach (chunk, view) {
		struct replica *replica = mapping_replica(view->mapping, chunk);

		if (r == 0 && reads)
			r = fences_reserve(&replica->uses.reads);
		if (r == 0 && request_writes(request, chunk))
			r = fences_reserve(&replica->uses.writes);
	}
	if (r < 0)
		return r;
	view_foreach (chunk, view) {
		struct replica *replica = mapping_replica(view->mapping, chunk);

		if (reads)
			fences_add(&replica->uses.reads, event, &request->box);
		if (request_writes(request, chunk))
			fences_add(&replica->uses.writes, event, &request->core);
	}
	return 0;
}
