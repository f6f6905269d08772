/* SPDX-License-Identifier: MIT */
/* Getting new pages onto a NUMA node, and saying when they are not there. */
#pragma once

#include "lib/mover/memory/registry.h"

/* Touches the pages from threads near their node, and sets their placement. */
int placement_touch(struct pages *pages, bool is_shared);

/* Sets placement for pages that are there already. */
void placement_locate(struct pages *pages);

/* Tries to move the pages that are elsewhere, and then sets their placement. */
void placement_move(struct pages *pages);

/* Returns the placement of pages, from the node that was wanted and the one that was found. */
enum gputopo_placement placement_of(const struct gputopo_device *device, int wanted, int found);

/* Fails, saying why the pages are not known to be near. */
int placement_explain(const struct pages *pages);
