/* SPDX-License-Identifier: MIT */
/* Reading rows that lie apart in a file, such as some columns of a matrix. */
#pragma once

#include "lib/mover/file/file-io.h"

/*
 * Checks a block, and gives its bytes and the offset just past its last one. The rows are left
 * empty if the block is one range of the file.
 */
int gather_describe(const struct gputopo_file_block *block, struct file_rows *rows, size_t *size,
		    uint64_t *end);

/* Reads a part of the access's rows, which count as lying side by side from 0 on. */
int gather_read(const struct file_access *access, size_t at, size_t size, char *to);
