/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/mover/device/device.h"

/* Logs the summary that the setting report asks for. */
void report_context(const struct environment *environment);
