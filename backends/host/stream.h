/* SPDX-License-Identifier: MIT */
/* The CPU's streams: a thread that works through a list. Its functions are back-end operations. */
#pragma once

#include "backends/backend.h"

int host_stream_new(void *device, void **handle);
void host_stream_free(void *device, void *handle);
int host_stream_idle(void *device, void *handle);
int host_stream_finish(void *device, void *handle);
int host_stream_wait(void *device, void *handle, void *event);
int host_stream_call(void *device, void *handle, void (*function)(void *), void *data);

/* Not an operation: the function is given a duplicate of the data. */
int host_stream_call_with(void *handle, void (*function)(void *), const void *data, size_t size);

int host_event_record(void *device, void *handle, void **event);
int host_event_poll(void *device, void *event);
int host_event_wait(void *device, void *event);
void host_event_free(void *device, void *event);
