/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/chunk/box-copy.h"

/* Runs the copy for up to BOXES_IN_RANGE boxes. It takes the lock, and gives -EBUSY for a view. */
int region_copy_boxes(struct box_copy *copy, const struct box *boxes, size_t count);
