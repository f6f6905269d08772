/* SPDX-License-Identifier: MIT */
#pragma once

#include <gputopo.h>
#include <stdatomic.h>

#include "lib/base/util.h"

struct log {
	gputopo_log_fn hook; /* NULL writes to stderr */
	void *data;
	enum gputopo_log_level level;
};

PRINTF(3, 4)
void log_message(const struct log *log, enum gputopo_log_level level, const char *format, ...);

#define log_warning(log, ...) log_message(log, GPUTOPO_LOG_WARNING, __VA_ARGS__)
#define log_info(log, ...) log_message(log, GPUTOPO_LOG_INFO, __VA_ARGS__)

/* A warning the first time, and information after that. warned is an atomic_bool *. */
#define log_fallback(log, warned, ...)                                                           \
	log_message(log, atomic_exchange(warned, true) ? GPUTOPO_LOG_INFO : GPUTOPO_LOG_WARNING, \
		    __VA_ARGS__)
