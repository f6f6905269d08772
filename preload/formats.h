/* SPDX-License-Identifier: MIT */
/* The report in its two forms. */
#pragma once

#include <stdio.h>

#include "preload/summary.h"

void format_text(FILE *stream, const struct summary *summary);

/* One object, on one line. */
void format_json(FILE *stream, const struct summary *summary);
