/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/prefetch/model.h"

/* As gputopo_reanalyse(). */
void prefetcher_reanalyse(struct prefetcher *prefetcher);
