/* SPDX-License-Identifier: MIT */
/* Releases the contexts by the driver's checkpoint calls. A failure sets the reason. */
#pragma once

#include <stdbool.h>

/* The program has shared memory or an event with another process. Any thread may say so. */
void checkpoint_note_sharing(void);

/* Finds the driver's calls, which needs the dynamic linker's lock. */
void checkpoint_load(void);

/* After a failure the contexts are still there, unless the channel says otherwise. */
bool checkpoint_release(void);
bool checkpoint_restore(void);
