/* SPDX-License-Identifier: MIT */
/* A process that was started with --allow-sleep and has started CUDA, seen through its channel. */
#pragma once

#include "lib/base/vector.h"
#include "preload/sleep/channel.h"
#include "tools/json.h"

struct sleeper {
	pid_t pid;
	int its_file, file; /* the channel's descriptor there, and here */
	struct channel *channel; /* which the process can write anything into */
	unsigned int request; /* the last that was posted from here */
	bool was_asleep;
};

/* Adds the process to the vector, if it is one and this user may see it. */
int sleepers_add(struct vector *sleepers, pid_t pid);
void sleepers_clear(struct vector *sleepers);

/* False once it has ended, or has become another program. */
bool sleeper_is_there(const struct sleeper *sleeper);

struct sleeper_reason {
	char text[sizeof(((struct channel *)NULL)->reason)];
};

/* Why its last request failed, or what it waits for. It is printable, and may be empty. */
struct sleeper_reason sleeper_reason(const struct sleeper *sleeper);

/* The object "sleep" of ps. */
json_t *sleeper_json(const struct sleeper *sleeper);
