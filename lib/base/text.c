/* SPDX-License-Identifier: MIT */
#include "lib/base/text.h"
#include "lib/base/units.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/error.h"
#include "lib/base/printable.h"

#define BOM "\xef\xbb\xbf"
#define WHITE_SPACE " \t\r\n"

int text_read(int fd, size_t limit, char **text, size_t *size)
{
	/* Pages that are never reached cost nothing. */
	AUTO_FREE char *buffer = malloc(limit + 2);
	ssize_t got = 1;

	if (!buffer)
		return error_no_memory();
	for (*size = 0; got && *size <= limit; *size += got > 0 ? (size_t)got : 0) {
		got = read(fd, buffer + *size, limit + 1 - *size);
		if (got < 0 && errno != EINTR)
			return error_set(-EINVAL, "%s", strerror(errno));
	}
	if (*size > limit)
		return error_set(-EINVAL, "it is over %s, which is the limit", SIZE_TEXT(limit));
	buffer[*size] = '\0';
	if (text_starts_with(buffer, BOM)) {
		*size -= strlen(BOM);
		memmove(buffer, buffer + strlen(BOM), *size + 1);
	}
	*text = steal(&buffer);
	return 0;
}

char *text_trim(char *text)
{
	size_t length;

	text += strspn(text, WHITE_SPACE);
	length = strlen(text);
	while (length && strchr(WHITE_SPACE, text[length - 1]))
		text[--length] = '\0';
	return text;
}

int text_assign(char **field, const char *text)
{
	char *copy = strdup(text);

	if (!copy)
		return error_no_memory();
	make_printable(copy);
	free(*field);
	*field = copy;
	return 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *text_find_value(const char *text, const char *key)
{
	for (const char *at = strstr(text, key); at; at = strstr(at + 1, key)) {
		const char *after = at + strlen(key);
		size_t gap = strspn(after, ": \t");

		if (gap && (at == text || strchr(WHITE_SPACE, at[-1])))
			return after + gap;
	}
	return NULL;
}

bool text_parse_count(const char *text, size_t *count)
{
	return !text[strspn(text, "0123456789")] && text_parse_size(text, count);
}

struct size_text size_text(size_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct size_text size;
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1024; unit++)
		value /= 1024;
	snprintf(size.text, sizeof(size.text), "%.4g %s", value, units[unit]);
	return size;
}

bool text_lists(const char *list, const char *name)
{
	for (size_t length; name && *(list += strspn(list, LIST_SEPARATORS)); list += length) {
		length = strcspn(list, LIST_SEPARATORS);
		if (length == strlen(name) && strncasecmp(list, name, length) == 0)
			return true;
	}
	return false;
}
