/* SPDX-License-Identifier: MIT */
/* The time at which a stream of the CPU's got to a point. Each function is a back-end operation. */
#pragma once

int host_stamp_record(void *device, void *stream, void **stamp);
int host_stamp_elapsed(void *device, void *start, void *end, double *seconds);
void host_stamp_free(void *device, void *stamp);
