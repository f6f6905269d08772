/* SPDX-License-Identifier: MIT */
/*
 * The GPU memory that a sleeper needs to get its context back. The driver cannot repeat a restore
 * that has run out, and a process without its context can ask neither CUDA nor NVML. So the command
 * does.
 */
#pragma once

#include "tools/live/sleeper.h"

/* Notes in the channel what the contexts hold. It fails if NVML does not say what is free. */
int room_note_before_release(struct sleeper *sleeper);
void room_note_after_release(struct sleeper *sleeper);

/* Whether there is enough now. If not, it says why. */
bool room_is_there(const struct sleeper *sleeper, struct sleeper_reason *why);
