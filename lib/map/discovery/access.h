/* SPDX-License-Identifier: MIT */
/* Whether this process may use each accelerator. It is the last of the late sources. */
#pragma once

#include "lib/map/cluster/visible-gpus.h"

/* By its driver and its device files, whatever the masks say. */
void access_check(const struct gputopo_accel *accel, char why[REASON_MAX]);

/* A file of the GPU that is absent, where this may be a container and not a fresh boot; or NULL. */
const char *access_doubtful_file(const struct gputopo_accel *accel);

int access_describe(struct gputopo_topology *topology);
