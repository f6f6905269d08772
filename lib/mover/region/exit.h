/* SPDX-License-Identifier: MIT */
/* Keeps an exit handler in place for as long as there is something for it to save. */
#pragma once

#include "lib/mover/chunk/model.h"

/* The handler calls the function once for each round of saving. Rounds count from 1. */
void exit_set_handler(void (*save)(void));
unsigned int exit_round(void);

/* Call this after a write to a region in a file has ended, and after a checkpoint has begun. */
void exit_note_unsaved(struct region_manager *manager);

/* Call this after a driver has started, so that the saving comes before that driver's own end. */
void exit_note_driver(void);

/* While an exit saves, new writers wait, and no prefetch starts: wrapped memory may be gone. */
bool exit_is_saving(void);
