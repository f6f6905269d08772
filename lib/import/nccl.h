/* SPDX-License-Identifier: MIT */
/* What the reader and the writer of NCCL's XML share. */
#pragma once

#define NCCL_TARGET_SWITCH 0x068000
#define NCCL_TARGET_CPU 0x068001

/* Attributes for what the format cannot say. NCCL passes over them. */
#define NCCL_OWN_ROOT "gputopo_root"
#define NCCL_OWN_HIDDEN "gputopo_tree_hidden"
#define NCCL_OWN_RATE "gputopo_bytes_per_second"
#define NCCL_OWN_PARTITIONS "gputopo_partitions"
