/* SPDX-License-Identifier: MIT */
/* The key=value settings, and the public config object that carries them. */
#pragma once

#include <limits.h>

#include "lib/base/log.h"

#define SETTINGS_VARIABLE "GPUTOPO_CONFIG"

enum backend_choice { BACKEND_AUTO, BACKEND_HOST, BACKEND_CUDA };

/* Every number and choice is a size_t, so that one table can describe them. */
struct settings {
	size_t backend;
	size_t log_level;
	size_t threads;
	size_t staging_chunk;
	size_t region_budget; /* 0 is automatic */
	size_t region_chunk; /* likewise */
	size_t prefetch;
	size_t prefetch_distance;
	char topology[PATH_MAX]; /* empty for this machine */
	char hint[PATH_MAX];
};

struct gputopo_config {
	struct settings settings;
	gputopo_log_fn log_hook;
	void *log_data;
};

void settings_init(struct settings *settings);
int settings_set(struct settings *settings, const char *key, const char *value);

/* Applies "key=value,key=value". */
int settings_set_list(struct settings *settings, const char *list);
