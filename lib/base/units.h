/* SPDX-License-Identifier: MIT */
/* Numbers with units, as people type them. The preloaded library has these too. */
#pragma once

#include "lib/base/util.h"

/* Reads "4096", "2G", "2GiB" or "2 g", in powers of 1024. */
bool text_parse_size(const char *text, size_t *size);

/* Reads "2.5", "16.0 GT/s" or "8" in thousandths, whatever the locale; -1 if it is no number. */
int64_t text_parse_thousandths(const char *text);

/* Reads "90", "1.5s", "500ms", "10m", "10 min", "2h" or "1d". Returns 0 for anything else. */
int64_t text_parse_milliseconds(const char *text);
