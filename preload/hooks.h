/* SPDX-License-Identifier: MIT */
/* The functions that stand in for the driver's, and how a program comes by them. */
#pragma once

#include <stdbool.h>

/* Whether the driver's export of that name has a hook, as all have in a process that may sleep. */
bool hooks_cover(const char *export);

/*
 * What to give a program that has looked a name up and found that function: its hook, or else the
 * function. The name is an export's, or as cuGetProcAddress() takes it.
 */
void *hooks_swap(const char *name, void *function);
