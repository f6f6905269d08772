/* SPDX-License-Identifier: MIT */
/* Finds what keeps a staged upload from the link's rate on this host. */
#pragma once

#include "tools/bench/trial.h"

/*
 * Times the CPUs' part of the upload alone, the link alone, and both at once, and says in the
 * trial's note which is the limit. The bytes come from the descriptor, or with -1 from trial->host.
 */
int host_limit_find(struct trial *trial, int fd);
