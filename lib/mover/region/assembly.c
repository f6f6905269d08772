/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/assembly.h"

#include "lib/mover/transfer/place.h"

static int move_pieces(const struct gputopo_view *view, bool back)
{
	const size_t chunk_size = view->region->chunk_size;
	struct gputopo_device *device = view->queue->device;
	size_t done = 0;
	int r = 0;

	view_foreach (chunk, view) {
		size_t within = done ? 0 : view->range.offset % chunk_size;
		size_t size = min_size(chunk_size - within, view->range.length - done);
		const struct place own = { device, image_replica(view->image, chunk)->span.address,
					   within };
		const struct place whole = { device, view->memory, done };

		if (r == 0)
			r = leg_enqueue(view->queue, &(struct leg){ back ? own : whole,
								    back ? whole : own, size });
		done += size;
	}
	return r;
}

int view_allocate(struct gputopo_view *view)
{
	int r = gputopo_buffer_new(view->queue, view->range.length, 0, &view->assembled);

	if (r < 0)
		return r;
	view->memory = gputopo_buffer_get_pointer(view->assembled);
	return view->memory ? 0 : -EIO;
}

int view_locate(struct gputopo_view *view)
{
	char *space = view->image->space;

	if (view->assembled)
		return view->flags & GPUTOPO_READ ? move_pieces(view, false) : 0;
	view->memory = space ? space + view->range.offset :
			       image_replica(view->image, view->first)->span.address;
	view->offset = space ? 0 : view->range.offset % view->region->chunk_size;
	return 0;
}

int view_put_back(const struct gputopo_view *view)
{
	return view->assembled && view->flags & GPUTOPO_WRITE ? move_pieces(view, true) : 0;
}
