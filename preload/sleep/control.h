/* SPDX-License-Identifier: MIT */
/* The thread that puts the process to sleep and wakes it, when it is asked to or is idle. */
#pragma once

#include <stdbool.h>

/* Starts it, once in each process. False if the process cannot sleep, which it has then said. */
bool control_start(void);
