/* SPDX-License-Identifier: MIT */
/* Standard output, which may stand for a file that is replaced only by a whole new one. */
#pragma once

#include <stdbool.h>

/* In the name, %h is this node's. */
int output_begin(const char *name);

/* Fails if anything could not be written. Unless it is to be kept, an earlier file stays. */
int output_end(bool keep);

/* Up to its first dot, as Slurm has it. */
const char *node_name(void);
