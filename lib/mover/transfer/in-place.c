/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/in-place.h"

#include <sys/mman.h>

#include "lib/mover/file/file-io.h"
#include "lib/mover/memory/pools.h"

#define BYTES_FOR_EACH_COMMAND (128 * KIB)
#define GAP_MOST (64 * KIB)
#define SAMPLE_STEP MIB

/* A pinned mapping of a piece's part of the file. */
struct file_window {
	struct gputopo_device *device;
	char *base;
	size_t size;
	void *pinning;
	struct release release;
};

static struct place source_of(const struct transfer *transfer, const struct transfer_piece *piece)
{
	struct cursor cursor = piece->start;

	return transfer_next(transfer, &cursor, 0).from;
}

/* Takes the next segments that lie close together in the file, and in order. */
static void cut_extent(const struct transfer *transfer, struct cursor *cursor, size_t most,
		       struct transfer_piece *piece)
{
	*piece = (struct transfer_piece){ *cursor };
	while (cursor->segment < transfer->count && piece->size < most) {
		struct cursor ahead = *cursor;
		const struct segment next = transfer_next(transfer, &ahead, most - piece->size);

		if (piece->parts && (next.from.memory != source_of(transfer, piece).memory ||
				     next.from.offset - piece->file_end > GAP_MOST))
			break;
		*cursor = ahead;
		piece->file_end = next.from.offset + next.size;
		piece->size += next.size;
		piece->parts++;
	}
}

static bool may_unpin_now(struct gputopo_device *device)
{
	return reaper_has_idle_moment(&pools_of(device)->reaper);
}

/*
 * Nothing is pinned for a busy device, since unpinning waits for its kernels. What is cached is
 * sampled: a few pages that are missed are read in by the pinning.
 */
static bool is_worth_pinning(const struct transfer *transfer, const struct transfer_piece *piece)
{
	const struct place source = source_of(transfer, piece);
	const struct file_access *access = source.memory;

	if (piece->size < max_size(PINNED_WINDOW_LEAST, piece->parts * BYTES_FOR_EACH_COMMAND) ||
	    access->rows.width || access->file->cannot_be_pinned ||
	    !may_unpin_now(transfer->device))
		return false;
	for (uint64_t at = source.offset; at < piece->file_end; at += SAMPLE_STEP)
		if (!file_is_cached(access, at, 1))
			return false;
	return true;
}

static void leave_over(const struct transfer *transfer, struct transfer_piece *piece)
{
	struct leftovers *leftovers = transfer->leftovers;

	for (struct cursor cursor = piece->start; piece->size;) {
		const struct segment segment = transfer_next(transfer, &cursor, piece->size);

		leftovers->segments[leftovers->count++] = segment;
		piece->size -= segment.size;
	}
}

void in_place_cut(const struct transfer *transfer, struct cursor *cursor, size_t block_size,
		  struct transfer_piece *piece)
{
	do {
		cut_extent(transfer, cursor, block_size, piece);
		if (!is_worth_pinning(transfer, piece))
			leave_over(transfer, piece);
	} while (!piece->size && cursor->segment < transfer->count);
}

static void window_free(struct release *release)
{
	AUTO_FREE struct file_window *window = container_of(release, struct file_window, release);
	struct gputopo_device *device = window->device;
	int r = BACKEND(device, unpin, window->base, window->pinning, false);

	device_report(device, r);
	if (r == 0)
		munmap(window->base, window->size);
}

/* Returns NULL if the pages cannot be mapped or pinned. */
static struct file_window *window_new(struct gputopo_device *device, struct gputopo_file *file,
				      uint64_t offset, size_t size)
{
	AUTO_FREE struct file_window *window = malloc(sizeof(*window));

	if (!window)
		return NULL;
	*window = (struct file_window){
		device, mmap(NULL, size, PROT_READ, MAP_SHARED, file->fd, (off_t)offset), size
	};
	if (window->base == MAP_FAILED)
		return NULL;
	madvise(window->base, size, MADV_DONTFORK);
	if (BACKEND(device, pin, window->base, size, PIN_READ_ONLY, &window->pinning) < 0) {
		log_info(&device->environment->log, "%.400s is copied for %s, and not pinned: %s",
			 file->name, device->id, error_message());
		file->cannot_be_pinned = true;
		munmap(window->base, size);
		return NULL;
	}
	window->release.run = window_free;
	return steal(&window);
}

void in_place_pin(const struct transfer *transfer, struct transfer_piece *piece)
{
	const struct place source = source_of(transfer, piece);
	const uint64_t first_page = source.offset - source.offset % page_size();

	if (piece->size)
		piece->window =
			window_new(transfer->device, ((struct file_access *)source.memory)->file,
				   first_page, round_up(piece->file_end - first_page, page_size()));
	if (piece->window)
		piece->block = (struct place){ NULL, piece->window->base, -first_page };
	else
		leave_over(transfer, piece);
}

int in_place_unpin(const struct transfer *transfer, struct transfer_piece *piece, bool has_arrived)
{
	struct file_window *window = steal(&piece->window);
	struct file_access *access;

	if (!window)
		return 0;
	if (may_unpin_now(transfer->device))
		window_free(&window->release);
	else
		pools_release(transfer->device, &window->release);
	if (!has_arrived)
		return 0;
	access = source_of(transfer, piece).memory;
	access->file->bytes.read_in_place += piece->size;
	/* A page that was cut short meanwhile has read as zeros. */
	return file_check_end(access, piece->file_end);
}
