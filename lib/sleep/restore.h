/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/sleep/pass.h"

/* Returns the device memory that waking the pool would take. */
size_t sleep_pool_unmapped(struct sleep_pool *pool);

/* Maps the spans that are asleep, and fills them from the saved copy. They stay marked as asleep.
 */
int pass_restore(struct pass *pass);
