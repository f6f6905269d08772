/* SPDX-License-Identifier: MIT */
/*
 * A Hold is a view of a region, from its acquire to its release. Its with block begins and ends in
 * C, where no Ctrl-C can come between the end of the block and the release.
 */
#pragma once

#include "python/extension/core.h"

PyObject *hold_type_new(void);

/* A Range is an argument of call_with_views(), which holds a view of it for one call. */
PyObject *range_type_new(void);

/* Tries again to end the views whose release has failed or had to wait, and frees what had to wait.
 */
void holds_catch_up(void);

/* Part of a region: a box if the region has a shape, and otherwise a range of bytes. */
struct part {
	bool is_box;
	struct gputopo_box box;
	size_t offset, length;
};

/* Converts (offset, length) or (starts, counts, halos), for "O&". */
int to_part(PyObject *tuple, void *part);
