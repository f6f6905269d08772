/* SPDX-License-Identifier: MIT */
/* The CPU's streams: a thread that works through a list. Each function is a back-end operation. */
#pragma once

#include "backends/backend.h"

int host_stream_new(void *device, void **handle);
void host_stream_free(void *device, void *handle);
int host_stream_idle(void *device, void *handle);
int host_stream_finish(void *device, void *handle);
int host_stream_wait(void *device, void *handle, void *event);
int host_stream_call(void *device, void *handle, void (*function)(void *), void *data);
int host_stream_copy(void *device, void *handle, const struct copy *copy);

int host_event_record(void *device, void *handle, void **event);
int host_event_poll(void *device, void *event);
int host_event_wait(void *device, void *event);
void host_event_free(void *device, void *event);
