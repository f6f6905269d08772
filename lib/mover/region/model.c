/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/model.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"

#define PAUSE_SECONDS 200e-6

int prefetcher_await(struct prefetcher *prefetcher, struct gputopo_event **blocking_event)
{
	int r;

	if (!*blocking_event) {
		const struct timespec deadline = deadline_in(PAUSE_SECONDS);

		pthread_cond_timedwait(&prefetcher->transit_ended, &prefetcher->lock, &deadline);
		return -EAGAIN;
	}
	pthread_mutex_unlock(&prefetcher->lock);
	r = event_wait(*blocking_event);
	event_drop(blocking_event);
	pthread_mutex_lock(&prefetcher->lock);
	return r < 0 ? r : -EAGAIN;
}

void prefetcher_log_failed_guess(struct prefetcher *prefetcher, int result)
{
	if (result < 0 && result != -EAGAIN && result != -ENOSPC && result != -ENOMEM)
		log_fallback(&prefetcher->environment->log, &prefetcher->warned,
			     "a prefetch failed, so the data will come on demand: %s",
			     error_message());
}

void replica_write_off(struct replica *replica)
{
	COUNT(replica, prefetches_unused, replica->is_prefetched);
	COUNT(replica, prefetches_pending, -(uint64_t)replica->is_prefetched);
	replica->is_prefetched = false;
}
