/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/transfer/place.h"

/* As gputopo_copy(), for a leg that has been checked and is not empty. */
int copy_leg(struct gputopo_queue *queue, const struct leg *leg, unsigned int flags);
