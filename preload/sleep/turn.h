/* SPDX-License-Identifier: MIT */
/*
 * The processes of a node take turns at waking on a GPU. Two that both saw room for one would both
 * take some, and the driver loses a process that runs out while its context is being restored.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Notes the devices, which are given as bits, while the driver can still be asked about them. */
void turn_prepare(uint64_t devices);

/* False, with the reason set, while another process has its turn on one of them. */
bool turn_take(void);
void turn_end(void);
