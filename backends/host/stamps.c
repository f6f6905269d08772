/* SPDX-License-Identifier: MIT */
#include "backends/host/stamps.h"

#include <stdatomic.h>

#include "backends/host/stream.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"

struct stamp {
	atomic_uint references; /* its owner's, and until it is set the stream's */
	double time;
};

void host_stamp_free(void *device, void *stamp)
{
	if (atomic_fetch_sub(&((struct stamp *)stamp)->references, 1) == 1)
		free(stamp);
}

static void set(void *stamp)
{
	((struct stamp *)stamp)->time = seconds_now();
	host_stamp_free(NULL, stamp);
}

int host_stamp_record(void *device, void *stream, void **stamp)
{
	AUTO_FREE struct stamp *made = malloc(sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	atomic_init(&made->references, 2);
	r = host_stream_call(device, stream, set, made);
	if (r == 0)
		*stamp = steal(&made);
	return r;
}

int host_stamp_elapsed(void *device, void *start, void *end, double *seconds)
{
	const struct stamp *first = start, *last = end;

	if (last->references > 1)
		return 0;
	*seconds = last->time - first->time;
	return 1;
}
