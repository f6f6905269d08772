/* SPDX-License-Identifier: MIT */
/* Releases the contexts by the driver's checkpoint calls. A failure sets the reason. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The program has shared memory or an event with another process. Any thread may say so. */
void checkpoint_note_sharing(void);

/* Finds the driver's calls and starts NVML, which needs the dynamic linker's lock. */
void checkpoint_load(void);

/* Whether the driver can do it safely. The devices that have a context are given as bits. */
bool checkpoint_prepare(uint64_t devices);

/* After a failure the contexts are still there, unless the channel says otherwise. */
bool checkpoint_release(void);

/* It does nothing until there is room for them, and for the sleeping memory as well. */
bool checkpoint_restore(void);
