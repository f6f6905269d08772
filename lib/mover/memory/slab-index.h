/* SPDX-License-Identifier: MIT */
/* Slabs by address: the host's, or a device's where that is an address. All zeros is empty. */
#pragma once

#include "lib/mover/memory/slab.h"

struct slab_index {
	struct indexed_slab {
		char *base;
		struct slab *slab;
	} * entries; /* in order */
	size_t count, capacity;
};

int slab_index_add(struct slab_index *index, struct slab *slab);
void slab_index_remove(struct slab_index *index, const struct slab *slab);

/* The one that holds the address; or NULL. */
const struct indexed_slab *slab_index_find(const struct slab_index *index, const void *address);
