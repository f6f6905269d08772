/* SPDX-License-Identifier: MIT */
/*
 * Takes the program's memory off the GPUs and puts it back. A sleep group of libgputopo's saves the
 * bytes. Only the control thread does that, with the gate closed and quiet. A failure sets the
 * reason.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Any thread may call this first, also with the gate open. It does the part of saving_prepare()
 * that loads libraries, and leaves it to that to report a failure.
 */
void saving_start(uint64_t active);

/*
 * Starts libgputopo and hands it the memory that can sleep; after a failure it has none. The
 * devices that have a context are given as bits. Saving from any other would bring its context
 * back.
 */
bool saving_prepare(uint64_t active);

/* Copies that to the host, where it stays until saving_restore(). */
bool saving_save(void);
void saving_unmap(void);

/* Maps the memory again, unless it still is, and fills it. After a failure it holds no more. */
bool saving_restore(void);

/* Ends libgputopo's context, unless memory is asleep. Any thread may call it. */
void saving_stop(void);
