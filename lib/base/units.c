/* SPDX-License-Identifier: MIT */
#include "lib/base/units.h"

#include <errno.h>
#include <strings.h>

#define DIGITS "0123456789"

bool text_parse_size(const char *text, size_t *size)
{
	static const char *const units[][3] = {
		{ "", "b", "bytes" }, { "k", "kb", "kib" }, { "m", "mb", "mib" },
		{ "g", "gb", "gib" }, { "t", "tb", "tib" },
	};
	unsigned long long number;
	char *unit;

	if (*text < '0' || *text > '9')
		return false;
	errno = 0;
	number = strtoull(text, &unit, 10);
	if (errno)
		return false;
	unit += strspn(unit, " \t");
	for (size_t power = 0; power < ARRAY_SIZE(units); power++)
		for (size_t i = 0; i < ARRAY_SIZE(units[0]); i++)
			if (strcasecmp(unit, units[power][i]) == 0)
				return !__builtin_mul_overflow(number, 1ULL << (10 * power), size);
	return false;
}

int64_t text_parse_thousandths(const char *text)
{
	size_t digits = strspn(text, DIGITS);
	int64_t number;

	if (digits == 0 || digits > 9)
		return -1;
	number = strtoll(text, NULL, 10) * 1000;
	text += digits;
	if (*text++ == '.')
		for (int64_t place = 100; place && *text >= '0' && *text <= '9'; place /= 10)
			number += place * (*text++ - '0');
	return number;
}

int64_t text_parse_milliseconds(const char *text)
{
	static const struct {
		const char *name;
		int64_t milliseconds;
	} units[] = { { "ms", 1 },	{ "", 1000 },	  { "s", 1000 },    { "m", 60000 },
		      { "min", 60000 }, { "h", 3600000 }, { "d", 86400000 } };
	const size_t whole = strspn(text, DIGITS);
	const size_t length =
		whole + (text[whole] == '.' ? 1 + strspn(text + whole + 1, DIGITS) : 0);

	for (size_t i = 0; whole && whole < 8 && i < ARRAY_SIZE(units); i++)
		if (strcasecmp(text + length + strspn(text + length, " "), units[i].name) == 0)
			return text_parse_thousandths(text) * units[i].milliseconds / 1000;
	return 0;
}
