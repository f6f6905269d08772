/* SPDX-License-Identifier: MIT */
/*
 * The engine's one pipeline. Each piece of a transfer passes through a cell of a slot: the first
 * stage fills that, and the second drains it. A stage is the CPU's or a device's.
 */
#pragma once

#include "lib/mover/transfer/transfer.h"

/*
 * Starts at once, in no queue's order. When it returns, even with an error, nothing is in flight;
 * but a detour's queues are the caller's to wait for, if it is chained or has failed.
 */
int pipeline_run(const struct transfer *transfer);
