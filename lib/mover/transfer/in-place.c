/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/in-place.h"
#include "lib/base/trace.h"

#include <sys/mman.h>

#include "lib/mover/file/file-io.h"
#include "lib/mover/transfer/engine.h"

#define WINDOW_MOST (64 * MIB)

#define BYTES_FOR_EACH_COMMAND (128 * KIB)
#define GAP_MOST (64 * KIB)
#define SAMPLE_STEP MIB

/* Segments that lie close together in the file, and in order. */
struct extent {
	struct cursor start;
	const struct file_access *access;
	uint64_t offset, end;
	size_t size, parts;
};

struct window {
	struct gputopo_device *device;
	char *base;
	size_t size, sent;
	void *pinning;
	struct release release;
};

struct upload {
	const struct transfer *transfer;
	struct file_access *access;
	struct gputopo_queue *stream;
	uint64_t end; /* of what has been pinned */
	struct window *window; /* that the device is reading */
	struct segment *rest;
	size_t rest_count, rest_capacity;
};

static struct extent next_extent(const struct transfer *transfer, struct cursor *cursor)
{
	struct extent extent = { *cursor };

	while (cursor->segment < transfer->count && extent.size < WINDOW_MOST) {
		struct cursor ahead = *cursor;
		const struct segment next =
			transfer_next(transfer, &ahead, WINDOW_MOST - extent.size);

		if (!extent.parts) {
			extent.access = next.from.memory;
			extent.offset = next.from.offset;
		} else if (next.from.memory != extent.access ||
			   next.from.offset - extent.end > GAP_MOST) {
			break;
		}
		*cursor = ahead;
		extent.end = next.from.offset + next.size;
		extent.size += next.size;
		extent.parts++;
	}
	return extent;
}

/*
 * Not on a busy device, since unpinning waits for its kernels. What is cached is sampled: a few
 * pages that are missed are read in by the pinning.
 */
static bool is_worth_pinning(const struct upload *upload, const struct extent *extent)
{
	struct engine *engine = engine_of(upload->transfer->device);

	if (extent->size < max_size(PINNED_WINDOW_LEAST, extent->parts * BYTES_FOR_EACH_COMMAND) ||
	    extent->access->rows.width || upload->access->file->cannot_be_pinned ||
	    !reaper_has_idle_moment(&engine->pools.reaper))
		return false;
	for (uint64_t at = extent->offset; at < extent->end; at += SAMPLE_STEP)
		if (!file_is_cached(upload->access, at, 1))
			return false;
	return true;
}

static void window_free(struct release *release)
{
	AUTO_FREE struct window *window = container_of(release, struct window, release);
	struct gputopo_device *device = window->device;
	int r = BACKEND(device, unpin, window->base, window->pinning, false);

	device_report(device, r);
	if (r == 0)
		munmap(window->base, window->size);
}

/* NULL if it cannot be had. */
static struct window *window_new(const struct upload *upload, uint64_t offset, size_t size)
{
	struct gputopo_device *device = upload->transfer->device;
	AUTO_FREE struct window *window = malloc(sizeof(*window));
	TRACE(stage_name(STAGE_PIN));

	if (!window)
		return NULL;
	*window = (struct window){ device,
				   mmap(NULL, size, PROT_READ, MAP_SHARED, upload->access->file->fd,
					(off_t)offset),
				   size };
	if (window->base == MAP_FAILED)
		return NULL;
	madvise(window->base, size, MADV_DONTFORK);
	if (BACKEND(device, pin, window->base, size, PIN_READ_ONLY, &window->pinning) < 0) {
		log_info(&device->environment->log, "%.400s is copied for %s, and not pinned: %s",
			 upload->access->file->name, device->id, error_message());
		upload->access->file->cannot_be_pinned = true;
		munmap(window->base, size);
		return NULL;
	}
	window->release.run = window_free;
	return steal(&window);
}

static int finish_window(struct upload *upload)
{
	struct gputopo_queue *queue = upload->stream;
	struct window *window = steal(&upload->window);
	struct failure failure = { 0 };

	if (!window)
		return 0;
	failure_keep(&failure, queue_finish(queue));
	if (failure.code)
		queue_abandon(queue, failure.code);
	else
		failure_keep(&failure, transfer_report(upload->transfer, window->sent));
	if (reaper_has_idle_moment(&pools_of(queue->device)->reaper))
		window_free(&window->release);
	else
		pools_release(queue->device, &window->release);
	return failure_raise(&failure);
}

static int leave_to_pipeline(struct upload *upload, const struct segment *segment)
{
	if (upload->rest_count == upload->rest_capacity) {
		void *rest =
			reallocarray(upload->rest, 2 * upload->rest_count + 1, sizeof(*segment));

		if (!rest)
			return error_no_memory();
		upload->rest = rest;
		upload->rest_capacity = 2 * upload->rest_count + 1;
	}
	upload->rest[upload->rest_count++] = *segment;
	return 0;
}

/* The last window is on its way while this one is pinned. Unpinning would wait for both. */
static int send_extent(struct upload *upload, const struct extent *extent)
{
	const uint64_t first_page = extent->offset - extent->offset % page_size();
	struct cursor cursor = extent->start;
	struct window *window = NULL;
	int r;

	if (is_worth_pinning(upload, extent))
		window = window_new(upload, first_page,
				    round_up(extent->end - first_page, page_size()));
	r = finish_window(upload);
	upload->window = window;
	if (window)
		window->sent = extent->size;
	upload->end = max_size(upload->end, window ? extent->end : 0);
	for (size_t at = 0; at < extent->size && r == 0;) {
		struct segment segment =
			transfer_next(upload->transfer, &cursor, extent->size - at);

		at += segment.size;
		if (window)
			segment.from = (struct place){ NULL, window->base,
						       segment.from.offset - first_page };
		r = window ? segment_enqueue(upload->stream, &segment) :
			     leave_to_pipeline(upload, &segment);
	}
	upload->access->file->bytes.read_in_place += window && r == 0 ? extent->size : 0;
	return r;
}

int in_place_run(const struct transfer *transfer, struct segment **rest, size_t *rest_count)
{
	struct upload upload = { transfer, transfer->segments->from.memory };
	struct cursor cursor = transfer_start(transfer);
	struct failure failure = { 0 };
	int r = internal_stream_take(engine_of(transfer->device), &upload.stream);

	*rest_count = 0;
	if (r != 0)
		return r;
	while (cursor.segment < transfer->count && !failure.code) {
		const struct extent extent = next_extent(transfer, &cursor);

		failure_keep(&failure, send_extent(&upload, &extent));
	}
	failure_keep(&failure, finish_window(&upload));
	internal_stream_give_back(engine_of(transfer->device), upload.stream);
	*rest = upload.rest;
	*rest_count = upload.rest_count;
	r = failure_raise(&failure);
	/* A page that was cut short meanwhile reads as zeros. */
	return r < 0 ? r : file_check_end(upload.access, upload.end);
}
