/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/sleep/model.h"

struct gputopo_sleep_group {
	struct gputopo *context;
	struct hash_key key;

	/* It guards all the rest, and is held throughout a sleep or a wake. */
	pthread_mutex_t lock;
	bool is_asleep;
	struct vector pools;
	void *reservations; /* a tree, by address */
	struct storage storage;
};

/* Fails for NULL, and in a child of fork(). */
int sleep_group_check(const struct gputopo_sleep_group *group);

/* Returns the group's pool on that device, or NULL. The group may be NULL too. */
struct sleep_pool *sleep_group_find_pool(const struct gputopo_sleep_group *group,
					 const struct gputopo_device *device);
