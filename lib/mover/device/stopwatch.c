/* SPDX-License-Identifier: MIT */
#include "lib/mover/device/stopwatch.h"

void stopwatch_start(struct stopwatch *stopwatch, struct gputopo_queue *queue)
{
	stopwatch->device = queue->device;
	if (BACKEND(queue->device, stamp_record, queue->stream, &stopwatch->start) < 0)
		stopwatch->start = NULL;
}

void stopwatch_stop(struct stopwatch *stopwatch, struct gputopo_queue *queue)
{
	void *end;

	if (stopwatch->start && BACKEND(queue->device, stamp_record, queue->stream, &end) == 0)
		stopwatch->end = end;
	else
		stopwatch_clear(stopwatch);
}

bool stopwatch_read(struct stopwatch *stopwatch, double *seconds)
{
	int r = stopwatch->end ? BACKEND(stopwatch->device, stamp_elapsed, stopwatch->start,
					 stopwatch->end, seconds) :
				 0;

	if (r != 0)
		stopwatch_clear(stopwatch);
	return r > 0 && *seconds > 0;
}

void stopwatch_clear(struct stopwatch *stopwatch)
{
	if (stopwatch->start)
		BACKEND(stopwatch->device, stamp_free, steal(&stopwatch->start));
	if (stopwatch->end)
		BACKEND(stopwatch->device, stamp_free, steal(&stopwatch->end));
}
