/* SPDX-License-Identifier: MIT */
/* Getting new pages onto a NUMA node, and saying when they are not there. */
#pragma once

#include "lib/mover/memory/registry.h"

/* Touches the pages from threads near their node, and sets their placement. */
int placement_touch(struct pages *pages, bool is_shared);

/* Sets placement for pages that are there already. */
void placement_locate(struct pages *pages);

/* The same, after trying to move those that are elsewhere. */
void placement_move(struct pages *pages);

/* What it means that pages are on that node, when they were meant for another, or the same. */
enum gputopo_placement placement_of(const struct gputopo_device *device, int wanted, int found);

/* Fails, saying why the pages are not known to be near. */
int placement_explain(const struct pages *pages);
