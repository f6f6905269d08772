/* SPDX-License-Identifier: MIT */
#include "backends/host/stream.h"

#include <stdatomic.h>

#include "lib/base/error.h"
#include "lib/base/list.h"
#include "lib/base/thread.h"

struct task {
	struct list entry;
	void (*function)(void *data);
	void *data;
	uint64_t own[]; /* its duplicate of the data, if it has one */
};

/* Its events keep the counters alive after the thread has gone. */
struct stream {
	atomic_uint references;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t work, progress;
	struct list tasks;
	uint64_t submitted, completed;
	bool stopping;
};

/* Completes when its stream has completed this many tasks. */
struct mark {
	struct stream *stream;
	uint64_t position;
};

static void stream_unref(struct stream *stream)
{
	if (atomic_fetch_sub(&stream->references, 1) == 1)
		free(stream);
}

static void *work(void *data)
{
	struct stream *stream = data;
	LOCKED(&stream->lock);

	while (!stream->stopping || !list_empty(&stream->tasks)) {
		struct task *task;

		if (list_empty(&stream->tasks)) {
			pthread_cond_wait(&stream->work, &stream->lock);
			continue;
		}
		task = container_of(list_pop(&stream->tasks), struct task, entry);
		pthread_mutex_unlock(&stream->lock);
		task->function(task->data);
		free(task);
		pthread_mutex_lock(&stream->lock);
		stream->completed++;
		pthread_cond_broadcast(&stream->progress);
	}
	return NULL;
}

int host_stream_new(void *device, void **handle)
{
	AUTO_FREE struct stream *stream = calloc(1, sizeof(*stream));
	int r;

	if (!stream)
		return error_no_memory();
	atomic_init(&stream->references, 1);
	pthread_mutex_init(&stream->lock, NULL);
	pthread_cond_init(&stream->work, NULL);
	pthread_cond_init(&stream->progress, NULL);
	list_init(&stream->tasks);
	r = thread_start(&stream->thread, "gputopo-queue", work, stream);
	if (r == 0)
		*handle = steal(&stream);
	return r;
}

void host_stream_free(void *device, void *handle)
{
	struct stream *stream = handle;

	pthread_mutex_lock(&stream->lock);
	stream->stopping = true;
	pthread_cond_signal(&stream->work);
	pthread_mutex_unlock(&stream->lock);
	pthread_join(stream->thread, NULL);
	stream_unref(stream);
}

/* With a size, the function is given a duplicate of the data. */
static int submit(struct stream *stream, void (*function)(void *), const void *data, size_t size)
{
	struct task *task = malloc(sizeof(*task) + size);
	LOCKED(&stream->lock);

	if (!task)
		return error_no_memory();
	task->function = function;
	task->data = size ? memcpy(task->own, data, size) : (void *)(uintptr_t)data;
	list_append(&stream->tasks, &task->entry);
	stream->submitted++;
	pthread_cond_signal(&stream->work);
	return 0;
}

static struct mark mark_now(struct stream *stream)
{
	LOCKED(&stream->lock);

	return (struct mark){ stream, stream->submitted };
}

static int mark_keep(struct mark mark, void **event)
{
	struct mark *kept = malloc(sizeof(*kept));

	if (!kept)
		return error_no_memory();
	atomic_fetch_add(&mark.stream->references, 1);
	*kept = mark;
	*event = kept;
	return 0;
}

int host_event_record(void *device, void *handle, void **event)
{
	return mark_keep(mark_now(handle), event);
}

int host_event_poll(void *device, void *event)
{
	const struct mark *mark = event;
	LOCKED(&mark->stream->lock);

	return mark->stream->completed >= mark->position;
}

int host_event_wait(void *device, void *event)
{
	const struct mark *mark = event;
	LOCKED(&mark->stream->lock);

	while (mark->stream->completed < mark->position)
		pthread_cond_wait(&mark->stream->progress, &mark->stream->lock);
	return 0;
}

void host_event_free(void *device, void *event)
{
	struct mark *mark = event;

	stream_unref(mark->stream);
	free(mark);
}

int host_stream_idle(void *device, void *handle)
{
	struct mark mark = mark_now(handle);

	return host_event_poll(device, &mark);
}

int host_stream_finish(void *device, void *handle)
{
	struct mark mark = mark_now(handle);

	return host_event_wait(device, &mark);
}

static void wait_and_free(void *event)
{
	host_event_wait(NULL, event);
	host_event_free(NULL, event);
}

int host_stream_wait(void *device, void *handle, void *event)
{
	void *kept;
	int r = mark_keep(*(struct mark *)event, &kept);

	if (r < 0)
		return r;
	r = submit(handle, wait_and_free, kept, 0);
	if (r < 0)
		host_event_free(device, kept);
	return r;
}

int host_stream_call(void *device, void *handle, void (*function)(void *), void *data)
{
	return submit(handle, function, data, 0);
}

int host_stream_call_with(void *handle, void (*function)(void *), const void *data, size_t size)
{
	return submit(handle, function, data, size);
}
