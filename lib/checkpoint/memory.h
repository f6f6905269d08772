/* SPDX-License-Identifier: MIT */
/* The memory that a checkpoint's bytes pass through, on the host and on a device. */
#pragma once

#include "lib/checkpoint/record.h"
#include "lib/mover/chunk/model.h"

#define WINDOW_SIZE (32 * MIB)

/* A window is host memory for a range of a file, which the disk can reach directly. */
struct window {
	char *bytes;
	size_t capacity;
	struct gputopo_device *device; /* whose pool it is from; or NULL if it is not pinned */
	void *allocation;
	struct range range;
	struct gputopo_event *filled; /* or NULL */
	struct list entry;
};

/* Gives a window that the context has kept for the device, or a new one. The device may be NULL. */
int window_take(struct region_manager *manager, struct gputopo_device *device, size_t capacity,
		struct window **window);

/* Gives back a window that no device is using. It takes NULL. */
void window_free(struct window *window);

/*
 * Empties a list of windows. Pinning and unpinning hold up the application, so the context keeps
 * the pinned ones for its next checkpoint, up to that many bytes in all.
 */
void windows_keep(struct region_manager *manager, struct list *windows, size_t most);
size_t windows_kept_size(struct region_manager *manager);

/*
 * Computes the checksums of the window's blocks, on up to that many threads, into a table for the
 * whole file. With a table of flags, it passes over the blocks that have none.
 */
int window_compute_checksums(const struct environment *environment, const struct window *window,
			     size_t block_size, size_t threads, const bool *is_wanted,
			     uint64_t *checksums);

/* A scratch is device memory that goes back to the driver without a wait for the device's work. */
struct scratch {
	struct gputopo_device *device; /* NULL if there is none */
	struct span span;
};

/* Returns this rank's share of half of the device's free memory. */
size_t scratch_default_size(struct gputopo_device *device);

/* Returns the size that it got, which is 0 if the device has no such memory to spare. */
size_t scratch_take(struct gputopo_device *device, size_t wanted, size_t budget,
		    struct scratch *scratch);

/* No work may be using it. A second call does nothing. */
void scratch_free(struct scratch *scratch);

static inline struct place scratch_place(const struct scratch *scratch)
{
	return (struct place){ scratch->device, scratch->span.address, 0, scratch->span.size };
}
