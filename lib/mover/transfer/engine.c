/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/engine.h"

#define BUFFERS_FOR_EACH_THREAD 2

void engine_start(struct engine *engine)
{
	pthread_mutex_init(&engine->lock, NULL);
	list_init(&engine->idle_streams);
}

void engine_stop(struct engine *engine)
{
	list_foreach (entry, &engine->idle_streams)
		queue_free(container_of(entry, struct gputopo_queue, entry));
}

int engine_take_buffer(struct engine *engine, bool is_first, struct staging_buffer **buffer)
{
	struct gputopo_device *device = &engine->pools.device;
	const struct environment *environment = device->environment;
	const struct staging_need need = { device, device, device->node,
					   environment->settings.staging_chunk };
	const size_t taken = engine->buffers_taken++;
	int r = 0;

	*buffer = NULL;
	if (is_first || taken < BUFFERS_FOR_EACH_THREAD * environment->disk_threads)
		r = staging_take(&need, buffer);
	if (!*buffer)
		engine->buffers_taken--;
	return r;
}

void engine_give_back(struct engine *engine, struct staging_buffer *buffer)
{
	staging_give_back(buffer);
	engine->buffers_taken--;
}

static struct list *pop_stream(struct engine *engine)
{
	LOCKED(&engine->lock);

	return list_pop(&engine->idle_streams);
}

int internal_stream_take(struct engine *engine, struct gputopo_queue **stream)
{
	struct list *idle = pop_stream(engine);

	if (!idle)
		return queue_new(&engine->pools.device, stream);
	*stream = container_of(idle, struct gputopo_queue, entry);
	return 0;
}

void internal_stream_give_back(struct engine *engine, struct gputopo_queue *stream)
{
	LOCKED(&engine->lock);

	list_prepend(&engine->idle_streams, &stream->entry);
}
