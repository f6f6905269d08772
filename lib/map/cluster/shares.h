/* SPDX-License-Identifier: MIT */
/* Shares the visible GPUs among the ranks. */
#pragma once

#include "lib/map/cluster/model.h"

/*
 * Cores and NICs are divided into shares, usually one per rank. A rank whose launcher bound its
 * GPUs cannot see the other ranks' GPUs, so then there is one share per GPU of the job.
 */
struct shares {
	struct vector gpus; /* accelerators, in the order in which shares take them */
	size_t count;
	size_t each; /* GPUs for a share; 0 for an even share */
	bool by_own_index, all_to_each;
	struct vector own; /* with one share per GPU, this rank's GPUs */
};

int shares_new(const struct plan_inputs *inputs, struct shares *shares);
void shares_clear(struct shares *shares);

/* A share has the GPUs from first up to end. */
struct gpu_range {
	size_t first, end;
};

struct gpu_range share_gpus(const struct shares *shares, size_t share);
bool share_belongs_to(const struct shares *shares, size_t share, size_t rank);
