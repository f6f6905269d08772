/* SPDX-License-Identifier: MIT */
/* Groups of regions, and the budgets that each group has on the devices and on the host. */
#pragma once

#include "lib/mover/chunk/model.h"

/* The group must be zeroed. */
void group_init(struct gputopo_group *group, struct region_manager *manager);

/* The groups' regions must be gone. */
void groups_free_all(struct region_manager *manager);

int group_new(struct region_manager *manager, struct gputopo_group **group);

/* Gives up a reference. The caller holds the lock. */
void group_drop(struct gputopo_group *group);

/* Evicts about that much, for an allocation that failed. Returns whether it freed any. */
bool groups_give_way(struct gputopo_device *device, size_t bytes);
