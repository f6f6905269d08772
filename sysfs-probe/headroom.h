/* SPDX-License-Identifier: MIT */
/* How much host memory this process can still touch without meeting the OOM killer. */
#pragma once

#include <stddef.h>

struct headroom {
	size_t bytes; /* SIZE_MAX if nothing could be read */
	const char *limit; /* what binds, for a message */
};

struct headroom headroom_read(int root);
struct headroom headroom_now(void);

/* Fails with -ENOMEM, naming the limit, if this much cannot be had. */
int headroom_check(size_t size);
