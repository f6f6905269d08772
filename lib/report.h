/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/device/device.h"

/* Logs what the device was used for, whatever the log level. */
void report_device(struct gputopo_device *device);
