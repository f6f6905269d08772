/* SPDX-License-Identifier: MIT */
/*
 * Which of the driver's calls have hooks for sleeping, and what becomes of the others at an exit.
 */
#pragma once

#include <stdbool.h>

/*
 * What to give a program in place of the function, which leads to the driver's that was found. The
 * name is an export's, or as cuGetProcAddress() takes it. A call of an unknown one ends all
 * sleeping.
 */
void *route_through_gate(const char *name, const void *found, void *function, bool is_unknown);
