/* SPDX-License-Identifier: MIT */
#pragma once

#include "tools/bench/measure.h"
#include "tools/json.h"

int report_table(const struct result *results, size_t count);
int report_json(const struct result *results, size_t count, json_t *links);
