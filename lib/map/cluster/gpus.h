/* SPDX-License-Identifier: MIT */
/* Shares the visible GPUs among the ranks. */
#pragma once

#include "lib/map/cluster/model.h"

/*
 * Cores and NICs are divided among seats. Mostly a seat is a rank. But a rank that its launcher has
 * given GPUs of its own cannot see the others', and then each GPU of the job is a seat.
 */
struct seating {
	struct vector gpus; /* accelerators, in the order in which seats take them */
	size_t seats;
	size_t each; /* GPUs for a seat; 0 for an even share */
	bool by_own_index, all_to_each;
	struct vector own; /* where seats are GPUs, those of this rank */
};

int seating_new(const struct situation *situation, struct seating *seating);
void seating_clear(struct seating *seating);

/* A seat has the GPUs from first up to end. */
struct gpu_range {
	size_t first, end;
};

struct gpu_range seating_gpus(const struct seating *seating, size_t seat);
bool seating_is_ranks(const struct seating *seating, size_t seat, size_t rank);
