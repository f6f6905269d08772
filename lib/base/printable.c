/* SPDX-License-Identifier: MIT */
#include "lib/base/printable.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No control, surrogate or non-character, and nothing that breaks a line or reverses it. */
static bool is_printable(uint32_t code)
{
	return code >= ' ' && !(code >= 0x7f && code < 0xa0) &&
	       !(code >= 0x2028 && code <= 0x202e) && !(code >= 0x2066 && code <= 0x2069) &&
	       !(code >= 0xd800 && code < 0xe000) && (code & 0xfffe) != 0xfffe && code < 0x110000;
}

/* Not mbrtowc(), which follows the application's locale. 0 if the character will not do. */
static size_t character_length(const unsigned char *bytes)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = *bytes < 0x80 ? 1 : (size_t)__builtin_clz(~((unsigned int)*bytes << 24));
	uint32_t code = *bytes < 0x80 ? *bytes : *bytes & 0x7fU >> length;

	if (*bytes >= 0x80 && (length < 2 || length > 4))
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	return code >= least[length] && is_printable(code) ? length : 0;
}

void make_printable(char *text)
{
	while (*text) {
		size_t length = character_length((unsigned char *)text);

		if (!length)
			*text++ = '?';
		text += length;
	}
}
