/* SPDX-License-Identifier: MIT */
/*
 * The processes of a node take turns at waking on a GPU. Two that both saw room for one would both
 * take some, and the driver loses a process that runs out while its context is being restored.
 *
 * A turn is a lock on one byte of the driver's device file, which all users and containers share.
 * The command takes it for a process that has released its context.
 */
#pragma once

#include <errno.h>

#include "lib/base/util.h"
#include "preload/sleep/channel.h"

/* A process that still has its context wakes out of turn after this many seconds. */
#define TURN_PATIENCE 30
#define TURN_IS_TAKEN "another process is waking on its GPU"

/* Closing would not be enough if a child had been forked meanwhile. */
static inline void turn_end(const int *file)
{
	if (*file >= 0)
		fcntl(*file, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	close_at(file);
}

/* Declares the variable for turn_take(). The turn lasts to the end of the block. */
#define TURN(name) CLEANUP(turn_end) int name = -1

/* False while another has a turn. Where there is no such file, as under WSL, nobody can. */
static inline bool turn_take(const struct channel *page, int *file)
{
	*file = open("/dev/nvidiactl", O_RDWR | O_CLOEXEC);
	for (size_t i = 0; *file >= 0 && i < channel_count_gpus(page); i++) {
		struct flock lock = { .l_type = F_WRLCK,
				      .l_start = page->gpus[i].address,
				      .l_len = 1 };

		if (fcntl(*file, F_OFD_SETLK, &lock) < 0 && errno == EAGAIN)
			return false;
	}
	return true;
}
