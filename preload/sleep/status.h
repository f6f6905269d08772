/* SPDX-License-Identifier: MIT */
/* The process's end of the channel. */
#pragma once

#include "preload/process.h"
#include "preload/sleep/channel.h"

/* A private page, until status_publish() has succeeded. */
extern _Atomic(struct channel *) channel;

/* Makes the memfd. Nothing may have been counted in the private page yet. */
bool status_publish(void);

/* Whether a command that asks for a hold or a sleep is alive. */
bool status_has_requester(void);

/* Sets the channel's reason, and returns false. Only the control thread may. */
bool refuse(const char *format, ...) PRINTF(1, 2);
