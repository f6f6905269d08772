/* SPDX-License-Identifier: MIT */
/* Whether this process may use each accelerator. It is the last of the late sources. */
#pragma once

#include "lib/map/cluster/visible-gpus.h"

/* By its driver and its device files, whatever the masks say. */
void access_check(const struct gputopo_accel *accel, char why[REASON_MAX]);

int access_describe(struct gputopo_topology *topology);
