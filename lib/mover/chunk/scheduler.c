/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/scheduler.h"

/* This much keeps a link busy between two looks at it. */
#define FLIGHTS_LEAST 2
#define FLIGHT_BYTES (96 * MIB)

void scheduler_init(struct scheduler *scheduler, struct region_manager *manager)
{
	scheduler->manager = manager;
	scheduler->device = &scheduler->engine.pools.device;
	for (size_t i = 0; i < PRIORITIES; i++)
		list_init(&scheduler->waiting[i]);
}

void scheduler_stop(struct scheduler *scheduler)
{
	queue_free(scheduler->demands);
	queue_free(scheduler->prefetches);
	queue_free(scheduler->saves);
	for (size_t i = 0; i < scheduler->flight_count; i++)
		event_drop(&scheduler->flights[i].arrival);
	stopwatch_clear(&scheduler->copy_time);
	stopwatch_clear(&scheduler->compute_time);
	free(scheduler->predictor);
}

int scheduler_start(struct scheduler *scheduler)
{
	struct gputopo_queue **queues[] = { &scheduler->demands, &scheduler->prefetches,
					    &scheduler->saves };
	struct gputopo_device *device = scheduler->device;
	int r;

	if (scheduler->predictor)
		return 0;
	r = BACKEND(device, space_granule, &scheduler->granule);
	for (size_t i = 0; i < ARRAY_SIZE(queues) && r == 0; i++)
		r = *queues[i] ? 0 : queue_new(device, queues[i]);
	if (r < 0)
		return r;
	scheduler->predictor = calloc(1, sizeof(*scheduler->predictor));
	if (!scheduler->predictor)
		return error_no_memory();
	predictor_reconsider(scheduler->predictor);
	return 0;
}

static void drop_flight(struct scheduler *scheduler, size_t index)
{
	event_drop(&scheduler->flights[index].arrival);
	memmove(&scheduler->flights[index], &scheduler->flights[index + 1],
		(--scheduler->flight_count - index) * sizeof(struct flight));
}

bool flights_have_room(struct scheduler *scheduler)
{
	size_t bytes = 0;

	while (scheduler->flight_count && event_poll(scheduler->flights[0].arrival) != 0)
		drop_flight(scheduler, 0);
	for (size_t i = 0; i < scheduler->flight_count; i++)
		bytes += scheduler->flights[i].bytes;
	return scheduler->flight_count < FLIGHTS_LEAST ||
	       (scheduler->flight_count < FLIGHTS_MAX / 2 && bytes < FLIGHT_BYTES);
}

void flights_add(struct scheduler *scheduler, struct gputopo_event *arrival, size_t bytes)
{
	if (scheduler->flight_count == FLIGHTS_MAX)
		drop_flight(scheduler, 0);
	scheduler->flights[scheduler->flight_count++] =
		(struct flight){ event_ref(arrival), bytes };
}
