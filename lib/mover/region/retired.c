/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/retired.h"

#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/region/assembly.h"
#include "lib/mover/region/check.h"

/* These are the retired views of a queue, which may be freed before them. */
struct retired_views {
	struct attachment attachment;
	struct region_manager *manager;
	struct list views;
};

/* The queue has finished, so none of its work still reads them. */
static void forget_queue(struct attachment *attachment)
{
	AUTO_FREE struct retired_views *retired =
		container_of(attachment, struct retired_views, attachment);
	MANAGER_LOCKED(retired->manager);

	for (struct list *entry; (entry = list_pop(&retired->views));)
		container_of(entry, struct gputopo_view, queue_entry)->queue = NULL;
}

int retired_prepare(const struct gputopo_view *view, struct list **of_queue)
{
	struct attachment *known = view->queue ? queue_attachment(view->queue, forget_queue) : NULL;
	struct retired_views *made;

	*of_queue = known ? &container_of(known, struct retired_views, attachment)->views : NULL;
	if (known || !view->queue)
		return 0;
	made = malloc(sizeof(*made));
	if (!made)
		return error_no_memory();
	*made = (struct retired_views){ { forget_queue }, view->region->manager };
	list_init(&made->views);
	queue_attach(view->queue, &made->attachment);
	*of_queue = &made->views;
	return 0;
}

void retired_add(struct gputopo_view *view, struct list *of_queue)
{
	view->is_retired = true;
	/* A retired view only reads, and only memory that can be evicted needs keeping. */
	view->request.flags = GPUTOPO_READ;
	if (view->is_copy || (!view->mapping && !region_is_paged(view->region)))
		view->held = (struct chunks){ NULL };
	view_foreach (chunk, view)
		if (view->mapping)
			mapping_replica(view->mapping, chunk)->retired_views++;
		else
			chunk->retired_views++;
	list_append(&view->region->retired_views, &view->entry);
	list_init(&view->queue_entry);
	if (of_queue)
		list_append(of_queue, &view->queue_entry);
}

bool retired_use_backing(const struct gputopo_region *region)
{
	list_foreach (entry, &region->retired_views) {
		const struct gputopo_view *view = container_of(entry, struct gputopo_view, entry);

		if (!view->mapping && !view->is_copy)
			return true;
	}
	return false;
}

static void count_off(struct gputopo_view *view)
{
	view_foreach (chunk, view)
		if (view->mapping)
			replica_end_retired_view(mapping_replica(view->mapping, chunk));
		else
			host_page_end_retired_view(chunk);
	list_remove(&view->entry);
	list_remove(&view->queue_entry);
}

void retired_free_all(struct gputopo_region *region)
{
	list_foreach (entry, &region->retired_views) {
		struct gputopo_view *view = container_of(entry, struct gputopo_view, entry);

		count_off(view);
		view_free(view);
	}
}

/* Evicted memory goes back with its last view, and unmapping is not in any stream's order. */
static int kept_memory_at_rest(const struct gputopo_view *view,
			       struct gputopo_event **blocking_event)
{
	int r = 0;

	view_foreach (chunk, view) {
		const struct replica *replica = mapping_replica(view->mapping, chunk);

		if (r == 0 && replica->is_kept && replica->retired_views == 1)
			r = fences_passed(&replica->uses.reads, &chunk->box, blocking_event);
	}
	return r;
}

/* Returns 1 if the view was the last of a region that has been freed. */
static int end(struct gputopo_view *view)
{
	const struct gputopo_region *region = view->region;
	struct region_manager *manager = region->manager;
	MANAGER_LOCKED(manager);
	/* Work may have been queued on the view since it was retired. */
	int r = view->queue && view->held.first ? view_fence(view) : 0;

	if (r == 0 && view->mapping)
		RETRY(manager, r, kept_memory_at_rest(view, &blocking_event));
	if (r < 0)
		return r;
	count_off(view);
	r = region->is_freed && list_empty(&region->retired_views);
	backing_collect(manager, NULL);
	return r;
}

int retired_release(struct gputopo_view *view)
{
	int r = view->queue && view->held.first ? queue_check(view->queue) :
						  region_check(view->region);

	if (r == 0 && view->buffer && (r = gputopo_buffer_free(view->buffer, view->queue)) == 0)
		view->buffer = NULL;
	if (r == 0)
		r = end(view);
	if (r >= 0)
		view_free(view);
	return r;
}
