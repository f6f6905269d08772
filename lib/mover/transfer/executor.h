/* SPDX-License-Identifier: MIT */
/*
 * The context's executor. Every copy that needs a CPU or staging memory comes here: the executor
 * gathers the facts, has them planned, and runs the plan with the context's workers and staging
 * pool.
 */
#pragma once

#include "lib/mover/transfer/transfer.h"

/*
 * Makes the context's workers and staging pool, which the caller frees even after a failure. The
 * share is the rank's part of the CPUs that other ranks have too. No thread starts yet.
 */
int executor_start(struct environment *environment, size_t cpu_share);

/*
 * Runs a transfer, with the calling thread as its leader. When it returns, even with an error,
 * nothing is in flight; but a staged route's queues are the caller's to wait for, if the route is
 * chained or has failed.
 */
int executor_run(const struct transfer *transfer);
