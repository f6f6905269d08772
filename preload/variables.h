/* SPDX-License-Identifier: MIT */
/* The environment variables by which gpu-topo run, or a container, steers the preloaded library. */
#pragma once

#define PRELOAD_NAME "libgputopo-preload.so"

#define ACCELERATE_VARIABLE "GPUTOPO_ACCELERATE"
#define REPORT_VARIABLE "GPUTOPO_REPORT"
#define REPORT_FILE_VARIABLE "GPUTOPO_REPORT_FILE"

#define ALLOW_SLEEP_VARIABLE "GPUTOPO_ALLOW_SLEEP"
#define SLEEP_AFTER_VARIABLE "GPUTOPO_SLEEP_AFTER"
#define SLEEP_FOLDER_VARIABLE "GPUTOPO_SLEEP_FOLDER"
#define SLEEP_MEMORY_VARIABLE "GPUTOPO_SLEEP_MEMORY"
