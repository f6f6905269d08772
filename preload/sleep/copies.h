/* SPDX-License-Identifier: MIT */
/*
 * Hooks for the plain copies that can go from one GPU to another. Without peer access, the driver
 * stages such a copy of mapped memory only if it is told both contexts.
 */
#pragma once

#include "preload/driver.h"

__typeof__(cuMemcpy) copy_now, copy_now_per_thread;
__typeof__(cuMemcpyAsync) copy_in_order, copy_in_order_per_thread;
