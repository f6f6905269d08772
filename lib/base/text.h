/* SPDX-License-Identifier: MIT */
/* Text from outside, and sizes as people write them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIST_SEPARATORS ", \t"

/* Reads to the end, and drops a byte-order mark. The caller frees the text, which ends in a 0. */
int text_read(int fd, size_t limit, char **text, size_t *size);

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* Replaces *field with a printable copy of the text. */
int text_assign(char **field, const char *text);

bool text_starts_with(const char *text, const char *prefix);

/* Whether a list, with commas or spaces in it, has the name in any letter case. NULL is in none. */
bool text_lists(const char *list, const char *name);

/* The value in a "key: value" or "key value" line of the text, up to the text's end; or NULL. */
const char *text_find_value(const char *text, const char *key);

/* Reads decimal digits, and nothing else. */
bool text_parse_count(const char *text, size_t *count);

struct size_text {
	char text[16];
};

struct size_text size_text(size_t bytes);

/* "1.5 GiB", valid to the end of the statement. */
#define SIZE_TEXT(bytes) (size_text(bytes).text)
