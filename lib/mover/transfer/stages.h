/* SPDX-License-Identifier: MIT */
/* What is done to a piece: by the CPU, and by a device. */
#pragma once

#include "lib/mover/transfer/transfer.h"

/*
 * Runs those of the plan's stages that are the CPU's. A staging block that is filled for a device
 * may be demoted, which leaves it in the CPUs' shared cache.
 */
int stages_run_on_cpu(const struct transfer *transfer, const struct copy_plan *plan,
		      const struct transfer_piece *piece, bool demotes);

/* A batch moves consecutive pieces between their staging blocks and the device at one end. */
struct device_batch {
	const struct transfer *transfer;
	struct gputopo_queue *queue;
	bool fills; /* the staging blocks */
	size_t block_size;
	struct segment command; /* that may yet grow */
};

int batch_add_piece(struct device_batch *batch, const struct transfer_piece *piece);
int batch_flush(struct device_batch *batch);
