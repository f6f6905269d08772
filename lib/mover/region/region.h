/* SPDX-License-Identifier: MIT */
/* Making and freeing regions, and the region manager that a context's regions share. */
#pragma once

#include "lib/mover/chunk/model.h"

int manager_new(const struct environment *environment, struct region_manager **manager);

/* Frees the regions, whatever is held. The application's queues must have finished. */
void manager_empty(struct region_manager *manager);
void manager_free(struct region_manager *manager);

/* Frees what is left of a region that is empty, and of its retired views. It takes the lock. */
void region_destroy(struct gputopo_region *region);

/* Given no memory, the region has pages of the library's. */
int region_new(struct region_manager *manager, void *memory, size_t size, unsigned int flags,
	       struct gputopo_region **region);

/* This is gputopo_region_open(), for a file and flags that have been checked. */
int region_open(struct region_manager *manager, struct gputopo_file *file, uint64_t offset,
		size_t size, unsigned int flags, struct gputopo_region **region);
