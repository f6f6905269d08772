/* SPDX-License-Identifier: MIT */
/* Where one device's saved bytes are kept: slabs of pinned host memory, and a private file. */
#pragma once

#include "lib/mover/device/device.h"
#include "lib/sleep/suballocator.h"

/* While one thread registers its slab with the driver, the others have the next ones cleared. */
#define STORE_SLABS_AHEAD 4

/* What the stores of a group's devices share. */
struct storage {
	size_t host_limit;
	atomic_size_t host_bytes;
	char *folder; /* or NULL */
};

struct store {
	struct gputopo_device *device;
	struct storage *storage;
	struct suballocator on_host, in_file;
	struct list slabs;
	size_t host_bytes;
	struct gputopo_file *file;
	struct block_map file_map;
	bool has_retired; /* slabs, for which the reaper is still to be started */

	/* The rest is used only during a sleep. */
	struct host_slab *ahead[STORE_SLABS_AHEAD]; /* a ring of those that are being pinned */
	size_t started, arrived, bytes_ahead;
	bool stops_pinning_ahead, is_full;
};

void store_init(struct store *store, struct gputopo_device *device, struct storage *storage);

/* Every block must have been given back. */
void store_clear(struct store *store);

/* Fails with -ENOMEM, naming the limit, unless that much more could be stored. */
int store_check_room(struct store *store, size_t size);

/*
 * Takes a block of host memory. It gives NULL if there is no room and the bytes are to go to the
 * file. About `expected` bytes are still to come, with these, and memory is pinned ahead for them.
 */
int store_take(struct store *store, size_t size, size_t expected, struct block **block);
int store_take_in_file(struct store *store, size_t size, struct block **block);
void store_give_back(struct store *store, struct block *block);

/* Ends a series of those calls, and frees the slabs and the file if they are empty. */
void store_trim(struct store *store);

static inline bool store_is_in_file(const struct store *store, const struct block *block)
{
	return block->map == &store->file_map;
}

size_t store_file_bytes(const struct store *store);

/* These two are for a block of host memory. */
char *store_address(const struct block *block);
bool store_is_pinned(const struct block *block);
