/* SPDX-License-Identifier: MIT */
#pragma once

#include "lib/sleep/pass.h"

/*
 * Brings the saved copy of a pool that is awake up to date. With a handover, each span falls asleep
 * and is unmapped as soon as it is saved. After a failure, the copy of those that are awake is
 * invalid.
 */
int pass_save(struct pass *pass);
