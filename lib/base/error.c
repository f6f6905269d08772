/* SPDX-License-Identifier: MIT */
#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/printable.h"

static _Thread_local char message[ERROR_MAX];

void error_describe(const char *format, ...)
{
	char text[ERROR_MAX] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	make_printable(text);
	memcpy(message, text, sizeof(message));
}

const char *error_message(void)
{
	return message;
}

void failure_keep(struct failure *failure, int result)
{
	if (result >= 0 || failure->code)
		return;
	failure->code = result;
	memcpy(failure->message, message, sizeof(message));
}

int failure_raise(const struct failure *failure)
{
	if (failure->code)
		memcpy(message, failure->message, sizeof(message));
	return failure->code;
}
