/* SPDX-License-Identifier: MIT */
/* The environment variables by which gpu-topo run, or a container, steers the preloaded library. */
#pragma once

#define PRELOAD_NAME "libgputopo-preload.so"

#define ACCELERATE_VARIABLE "GPUTOPO_ACCELERATE"
#define REPORT_VARIABLE "GPUTOPO_REPORT"
#define REPORT_FILE_VARIABLE "GPUTOPO_REPORT_FILE"
