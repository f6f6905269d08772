/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/chunk/model.h"

/* Frees the checkpoints that the application has left. The lock must not be held. */
void checkpoints_free_all(struct region_manager *manager);

/*
 * Logs each checkpoint that has failed with nobody told, and returns the first such failure. With a
 * reason, it logs those that are still running too. The caller holds the lock.
 */
int checkpoints_report(struct region_manager *manager, const char *reason);
