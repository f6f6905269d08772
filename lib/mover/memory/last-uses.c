/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/last-uses.h"

#include "lib/base/error.h"
#include "lib/mover/device/deferred.h"

/* Without memory for an event it waits instead, so that freeing never fails for want of any. */
int last_uses_add_event(const struct gputopo_device *device, struct gputopo_queue *queue,
			struct last_uses *uses)
{
	struct gputopo_event *event;
	int r = queue_check(queue);

	if (r != 0)
		return r;
	/* The event would outlive that context. */
	if (queue->device->environment != device->environment)
		return error_set(-EINVAL, "the last use is on another context's queue; "
					  "finish that queue, and free with no last use");
	if (queue_record_all(queue, &event) < 0) {
		queue_catch_up(queue);
		return queue_finish(queue);
	}
	event->next = uses->events;
	uses->events = event;
	return 0;
}
