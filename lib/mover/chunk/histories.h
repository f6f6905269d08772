/* SPDX-License-Identifier: MIT */
/*
 * Keeps threads' accesses apart, so that none confuses another's prediction. The caller holds the
 * lock.
 */
#pragma once

#include "lib/mover/chunk/model.h"

/* Notes an access by the calling thread. */
void histories_observe(struct region_manager *manager, const struct access *access);

/* Returns the calling thread's predictor, or NULL while it is alone or shows no pattern. */
const struct predictor *histories_predictor(const struct region_manager *manager);

void histories_forget(struct region_manager *manager, const struct gputopo_region *region);
void histories_reconsider(struct region_manager *manager);
void histories_free(struct region_manager *manager);

/* Returns a protection that lasts for that many of the calling thread's accesses. */
struct protection protection_for(const struct region_manager *manager, uint64_t accesses);

/* Returns whether a protection has run out only because other threads were quicker. */
bool protection_is_owed(const struct region_manager *manager, const struct protection *protection);
