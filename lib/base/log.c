/* SPDX-License-Identifier: MIT */
#include "lib/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/printable.h"

void log_message(const struct log *log, enum gputopo_log_level level, const char *format, ...)
{
	char text[2 * ERROR_MAX];
	va_list arguments;

	if (level > log->level)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_printable(text);

	if (log->hook)
		log->hook(log->data, level, text);
	else
		fprintf(stderr, "gputopo: %s%s\n", level == GPUTOPO_LOG_WARNING ? "warning: " : "",
			text);
}
