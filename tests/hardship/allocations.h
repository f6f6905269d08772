/* SPDX-License-Identifier: MIT */
/* The linker sends the library's requests for memory and threads here, to refuse one of them. */
#pragma once

#include <stdbool.h>

/* Refuses the nth from now; none with 0. */
void allocations_fail(long nth);
/* The same, but only the calls of mmap() are counted. */
void allocations_fail_mapping(long nth);
bool allocations_failure_is_pending(void);
