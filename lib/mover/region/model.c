/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/model.h"

#include "lib/base/error.h"

int prefetcher_await(struct prefetcher *prefetcher, struct gputopo_event **obstacle)
{
	int r;

	if (!*obstacle) {
		pthread_cond_wait(&prefetcher->transit_ended, &prefetcher->lock);
		return -EAGAIN;
	}
	pthread_mutex_unlock(&prefetcher->lock);
	r = event_wait(*obstacle);
	event_drop(obstacle);
	pthread_mutex_lock(&prefetcher->lock);
	return r < 0 ? r : -EAGAIN;
}

void prefetcher_excuse(struct prefetcher *prefetcher, int result)
{
	if (result < 0 && result != -EAGAIN && result != -ENOSPC && result != -ENOMEM)
		log_fallback(&prefetcher->environment->log, &prefetcher->warned,
			     "a prefetch failed, so the data will come on demand: %s",
			     error_message());
}
