/* SPDX-License-Identifier: MIT */
/* What the reader and the writer of NCCL's XML share. */
#pragma once

#include <stdint.h>

#define NCCL_TARGET_SWITCH 0x068000
#define NCCL_TARGET_CPU 0x068001

/* Attributes for what the format cannot say. NCCL passes over them. */
#define NCCL_OWN_ROOT "gputopo_root"
#define NCCL_OWN_HIDDEN "gputopo_tree_hidden"
#define NCCL_OWN_RATE "gputopo_bytes_per_second"
#define NCCL_OWN_PARTITIONS "gputopo_partitions"

/* NCCL shifts a CPU's extended family up by 4 bits, where Linux adds it to the base, 15. */
static inline int64_t family_from_nccl(int64_t family)
{
	return family < 0 ? family : family / 16 + family % 16;
}

static inline int64_t family_to_nccl(int64_t family)
{
	return family <= 15 ? family : (family - 15) * 16 + 15;
}
